# SPDX-License-Identifier: MIT
"""Runs the tests of this folder, and prints a verdict for each."""

import logging
import sys
import unittest


class Verdicts(unittest.TestResult):
    def stopTest(self, test: unittest.TestCase) -> None:
        traces = [trace for case, trace in self.errors + self.failures if case is test]
        name = test.id().rpartition(".test_")[2].replace("_", " ")
        print("not ok" if traces else "ok", name, *(f"\n{trace}" for trace in traces))


logging.disable()
result = Verdicts()
unittest.defaultTestLoader.discover(sys.path[0]).run(result)
sys.exit(not result.wasSuccessful())
