"""A launch's inputs and expected outputs as `.npz`, for testing a kernel in another language."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.driver.job import GlobalArray, Job
from gpusim.ir import types
from gpusim.trace.archive import reading, write_archive
from gpusim.trace.header import DTYPES

KIND, VERSION = "gpusim arrays", 1
_MOST_BYTES = 1 << 40
_NOT_NUMPYS = (types.BF16, *types.QUARTERS)

Named = dict[str, NDArray[Any]]


def _named(arrays: list[GlobalArray]) -> dict[str, GlobalArray]:
    named: dict[str, GlobalArray] = {}
    for number, each in enumerate(arrays):
        named[f"{each.name}#{number}" if each.name in named else each.name] = each
    return named


@dataclass(frozen=True)
class Arrays:
    """`inputs` has every array as the launch found it, and `expected` those that it writes."""

    launch: dict[str, Any]  # the kernel, machine, grid and block
    inputs: Named
    expected: Named

    @classmethod
    def before(cls, job: Job) -> Arrays:
        launch = {"kernel": job.name, "machine": job.machine.name}
        inputs = {name: each.array.copy() for name, each in _named(job.arrays).items()}
        return cls(launch | {"grid": list(job.grid), "block": list(job.block)}, inputs, {})

    def after(self, job: Job) -> Arrays:
        named = _named(job.arrays).items()
        return replace(self, expected={name: e.array.copy() for name, e in named if e.written})

    def save(self, path: str | PathLike[str]) -> None:
        """As `input_NAME` and `expected_NAME`. Types that NumPy lacks are stored as their bits."""
        members = {
            f"{role}_{name}": a.view(types.UNSIGNED[a.itemsize]) if a.dtype in _NOT_NUMPYS else a
            for role, arrays in (("input", self.inputs), ("expected", self.expected))
            for name, a in arrays.items()
        }
        dtypes = {name: array.dtype.name for name, array in self.inputs.items()}
        write_archive(path, KIND, VERSION, {"launch": self.launch, "dtypes": dtypes}, members)


def load_arrays(path: str | PathLike[str]) -> Arrays:
    """Open a file that `gpusim run --save-arrays` wrote."""
    with reading(path, KIND, VERSION, _MOST_BYTES) as (header, members):
        inputs, expected = (
            {
                name: np.asarray(members[f"{role}_{name}"]).view(DTYPES[dtype])
                for name, dtype in header["dtypes"].items()
                if role == "input" or f"{role}_{name}" in members
            }
            for role in ("input", "expected")
        )
        return Arrays(header["launch"], inputs, expected)
