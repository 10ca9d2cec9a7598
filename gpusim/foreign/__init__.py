"""Kernels that were written for a GPU: PTX, CUDA C++ and numba.cuda."""

from gpusim.foreign.module import Module, load_cuda, load_ptx
from gpusim.foreign.numba_support import from_numba, simulated_numba

__all__ = ["Module", "from_numba", "load_cuda", "load_ptx", "simulated_numba"]
