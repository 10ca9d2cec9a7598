"""`gpusim advise`: each distinct launch of a catalog entry or a script."""

from __future__ import annotations

from collections.abc import Hashable

from gpusim.cli.output import FINDING, print_json, prints_aside, remark
from gpusim.cli.targets import Target, Verdict
from gpusim.driver.job import Job
from gpusim.errors import KernelError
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


def print_advice(target: Target, as_json: bool) -> int:
    """Gives the exit status. A launch that repeats another gets no advice."""
    adviser = _Adviser(target.launch)
    watcher = Watcher(on_launch=adviser.on_launch, on_call=adviser.on_call)
    try:
        with prints_aside(), watching(watcher):
            verdict = target.run()
    except KernelError as error:
        remark(f"{error}\ngpusim: advice needs a launch without findings")
        verdict = Verdict(FINDING)
    if verdict.mismatch:
        remark(verdict.words)
    found = adviser.found
    if not found and not verdict.status:
        raise target.missing_launch(adviser.count)
    if as_json:
        print_json({"launches": [{"launch": n} | each.as_dict() for n, each in found.items()]})
    elif found:
        print("\n\n".join(f"Launch {n}: " * (len(found) > 1) + str(a) for n, a in found.items()))
    return verdict.status
