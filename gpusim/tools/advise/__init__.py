"""`gs.advise`: the padding or swizzle that removes a launch's bank conflicts."""

from __future__ import annotations

import functools
from typing import Any

from gpusim.errors import LaunchError
from gpusim.launch.kernel import MAX_STEPS, Kernel
from gpusim.launch.watchers import MachineSpec, machine_for
from gpusim.tools.advise.result import Advice
from gpusim.tools.advise.search import Search

__all__ = ["Advice", "Search", "advise"]


def advise(
    kernel: Kernel,
    grid: Any,
    block: Any,
    /,
    *args: Any,
    machine: MachineSpec | None = None,
    max_steps: int = MAX_STEPS,
    **keywords: Any,
) -> Advice:
    """Search the layouts of each conflicted shared tensor. The arrays are left as they are."""
    if not isinstance(kernel, Kernel):
        raise LaunchError(f"advise takes a kernel, its grid, block and arguments, not {kernel!r}")
    launcher = kernel[grid, block]
    prepare = functools.partial(launcher.prepare, args, keywords, machine_for(machine), max_steps)
    return Search(launcher, prepare).advice()
