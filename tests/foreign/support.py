"""What these tests need beyond gpusim itself."""

from importlib import metadata
from pathlib import Path

import pytest

from gpusim.foreign.compilers import find_nvcc

HERE = Path(__file__).parent


def installed(package):
    try:
        return metadata.distribution(package)
    except metadata.PackageNotFoundError:
        return None


needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="nvcc is not installed")
needs_numba_cuda = pytest.mark.skipif(not installed("numba-cuda"), reason="needs the cuda extra")
