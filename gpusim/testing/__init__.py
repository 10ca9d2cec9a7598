"""Helpers for testing kernels. The `golden` fixture comes with the package's pytest plugin."""

from gpusim.testing.arrays import Arrays, load_arrays
from gpusim.testing.assertions import assert_coalesced, assert_no_bank_conflicts
from gpusim.testing.golden import Golden

__all__ = ["Arrays", "Golden", "assert_coalesced", "assert_no_bank_conflicts", "load_arrays"]
