"""`gpusim advise`: each distinct launch of a catalog entry or a script."""

from __future__ import annotations

import sys
from collections.abc import Hashable

from gpusim.cli import targets
from gpusim.cli.subjects import Wish
from gpusim.driver.job import Job
from gpusim.errors import KernelError, LaunchError
from gpusim.ir.listing import fingerprint
from gpusim.ir.nodes import Function
from gpusim.launch.kernel import Launcher
from gpusim.launch.watchers import Prepare, Watcher, watching
from gpusim.tools.advise import Advice, Search


class _Adviser:
    """Searches before each launch, while the arrays and globals are as it will see them."""

    def __init__(self, wanted: int | None) -> None:
        self.wanted, self.count = wanted, 0
        self.seen: set[Hashable] = set()
        self.found: dict[int, Advice] = {}

    def on_call(self, _: Launcher, prepare: Prepare) -> None:
        self.count, self.prepare = self.count + 1, prepare

    def on_launch(self, launcher: Launcher, job: Job, function: Function, *_: bool) -> None:
        key = (fingerprint(function), job.machine.name, job.grid, job.block)
        if self.wanted in (None, self.count) and key not in self.seen:
            self.seen.add(key)
            self.found[self.count] = Search(launcher, self.prepare).advice()


def advise_on(wish: Wish) -> tuple[dict[int, Advice], int]:
    """The advice by launch, and the exit status. A launch that repeats another gets none."""
    adviser = _Adviser(wish.launch)
    try:
        with watching(Watcher(on_launch=adviser.on_launch, on_call=adviser.on_call)):
            arguments = (wish.target, wish.script_args, wish.settings, wish.machine)
            verdict = targets.run(*arguments, lambda run: None)
    except KernelError as error:
        print(f"{error}\ngpusim: advice needs a launch without findings", file=sys.stderr)
        return adviser.found, 1
    if verdict.mismatch:
        print(verdict.words, file=sys.stderr)
    if not adviser.found and not verdict.status:
        made = f"{adviser.count} launch{'es' * (adviser.count != 1)}"
        raise LaunchError(f"{wish.target} made {made}, so there is no launch {wish.launch or 1}")
    return adviser.found, verdict.status
