"""The simulator against a real GPU, or against a recording of one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpusim.errors import LaunchError
from gpusim.launch.kernel import MAX_STEPS, Kernel
from gpusim.launch.watchers import MachineSpec, machine_for

if TYPE_CHECKING:
    from gpusim.tools.crosscheck.result import Crosscheck


def crosscheck(
    kernel: Kernel,
    grid: Any,
    block: Any,
    /,
    *args: Any,
    machine: MachineSpec | None = None,
    counters: bool = False,
    check: bool = True,
    max_steps: int = MAX_STEPS,
    **keywords: Any,
) -> Crosscheck:
    """Run a launch in the simulator and then on a real GPU, and compare. No array changes.

    Raises `KernelError` if the simulator finds a fault, and `NoDeviceError` if there is no GPU.
    With `counters`, Nsight Compute reads the card's counters too.
    """
    from gpusim.tools.crosscheck.trial import Trial, compare  # not paid for by `import gpusim`

    if not isinstance(kernel, Kernel):
        raise LaunchError(f"write crosscheck(kernel, grid, block, ...); {kernel!r} is no kernel")
    launcher = kernel[grid, block]
    job, function = launcher.prepare(args, keywords, machine_for(machine), max_steps)
    return compare(Trial(launcher, job, function, check, timing=True), counters)
