"""Running a launch again, from its own inputs, to record another block of it."""

from __future__ import annotations

import io
from contextlib import redirect_stdout
from typing import Any

from numpy.typing import NDArray

from gpusim.driver import memory
from gpusim.driver.job import Job
from gpusim.errors import KernelError
from gpusim.ir.nodes import Function
from gpusim.launch import recording
from gpusim.launch.kernel import Launcher
from gpusim.trace.log import MOST_INSTRUCTIONS
from gpusim.trace.trace import Trace


class KeptLaunch:
    """It is made of what `Watcher.on_launch` is given."""

    def __init__(
        self, launcher: Launcher, job: Job, function: Function, check: bool, timing: bool
    ) -> None:
        self.launcher, self.job, self.function = launcher, job, function
        self.check, self.timing = check, timing
        self.inputs: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def keep_inputs(self) -> None:
        """Before the launch, or after one that failed."""
        arrays = (each.array for each in self.job.arrays if each.array.flags.writeable)
        self.inputs = [(array, array.copy()) for array in arrays]

    def again(self, first: Trace, block: Any) -> Trace:
        """It changes no array and prints nothing. The variables are described as in `first`."""
        blocks = recording.selection([block], self.job, MOST_INSTRUCTIONS)
        request = recording.Request(blocks, lambda: getattr(first.replayer, "noted", None))
        with (
            memory.undoing([array for array, _ in self.inputs], True),
            redirect_stdout(io.StringIO()),
        ):
            for array, values in self.inputs:
                array[...] = values
            try:
                run = self.launcher.simulate(
                    self.job, self.function, self.check, self.timing, request
                )
            except KernelError as error:
                run = error.run
        assert run.trace is not None
        return run.trace
