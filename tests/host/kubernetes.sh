#!/bin/bash
# SPDX-License-Identifier: MIT
# The Kubernetes driver without a cluster. "make test-kubernetes" has one.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/pool/lib.sh"

for host in 1 2; do
	configure "$host" 'delegate = yes'
	TNR_SIM_GPUS=0,1 start_host "$host"
done

check "the chart is of this release" prints \
	"^appVersion: $("$CLI" version | grep -om 1 '[0-9]*\.[0-9.]*')\$" cat "$TEST_TOP/kubernetes/chart/Chart.yaml"

# Debian's Python is the one that has Debian's libraries.
SERVERS=${HOST[1]},${HOST[2]} PYTHONPATH=$TEST_TOP/kubernetes \
	/usr/bin/python3 -B "$TEST_TOP/tests/kubernetes/quick"
