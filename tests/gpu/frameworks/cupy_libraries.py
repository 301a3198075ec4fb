# SPDX-License-Identifier: MIT
"""cuFFT, cuSOLVER and cuSPARSE, through CuPy."""

from typing import Any

import _common
import cupy
import cupyx.scipy.sparse
import numpy


def check(name: str, found: Any, expected: Any) -> None:
    numpy.testing.assert_allclose(found.get(), expected, rtol=1e-9, atol=1e-8)
    _common.result(name, found.get())


host = _common.small_integers(0, 256, 256).astype("float64")
device = cupy.asarray(host)
check("fft", cupy.fft.fft2(device), numpy.fft.fft2(host))
check("svd", cupy.linalg.svd(device)[1], numpy.linalg.svd(host)[1])

rows, columns = numpy.nonzero(host == 2)
starts = numpy.searchsorted(rows, numpy.arange(257))
parts = (host[rows, columns], columns.astype("int32"), starts.astype("int32"))
sparse = cupyx.scipy.sparse.csr_matrix(
    tuple(cupy.asarray(part) for part in parts), shape=host.shape
)
check("sparse", sparse @ device, numpy.where(host == 2, host, 0) @ host)
