"""A launch's arrays as one run of bytes, laid out as the simulator lays out device memory.

Alignment and aliasing are therefore the same on both machines.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.driver import memory
from gpusim.driver.job import GlobalArray, Job
from gpusim.lower.program import ON_DEVICE
from gpusim.machines.occupancy import round_up

Bytes = NDArray[np.uint8]


def unrepeated(array: NDArray[Any]) -> NDArray[Any]:
    """Without the copies that broadcasting makes, which can be far more than memory holds."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


class Image:
    """`data` is a copy of the job's arrays. Its first bytes belong to none of them."""

    def __init__(self, job: Job) -> None:
        self.job = job
        places = memory.place([a.array for a in job.arrays], [a.name for a in job.arrays])
        self.offsets = {
            a.parameter: p.first & ON_DEVICE for a, p in zip(job.arrays, places, strict=True)
        }
        end = max((place.end & ON_DEVICE for place in places), default=1)
        self.data: Bytes = np.zeros(round_up(end, memory.ALIGNMENT), np.uint8)
        for each in job.arrays:
            unrepeated(self.view(each, self.data))[...] = unrepeated(each.array)

    def view(self, of: GlobalArray, data: Bytes) -> NDArray[Any]:
        """An array's elements in `data`, which is this image at some moment."""
        array = of.array
        return np.ndarray(array.shape, array.dtype, data, self.offsets[of.parameter], array.strides)

    def job_on(self, data: Bytes) -> Job:
        """The same launch, working on `data` and not on the caller's arrays."""
        return replace(
            self.job, arrays=[replace(a, array=self.view(a, data)) for a in self.job.arrays]
        )

    def deliver(self, data: Bytes) -> None:
        """Give the caller's arrays the results in `data`."""
        for each in self.job.arrays:
            if each.written:
                unrepeated(each.array)[...] = unrepeated(self.view(each, data))
