"""Choosing a change for each conflicted tensor, and proving it by simulating the launch again."""

from __future__ import annotations

import io
import threading
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from gpusim.cuda.image import Image
from gpusim.driver.job import BlockTensor, Job
from gpusim.errors import CompileError, KernelError, LaunchError
from gpusim.ir.nodes import Function
from gpusim.launch import recording
from gpusim.launch.kernel import Launcher
from gpusim.launch.run import Run
from gpusim.launch.traced import TracedKernel
from gpusim.launch.watchers import Prepare
from gpusim.tools.advise import candidates, sites
from gpusim.tools.advise.predictions import predictions
from gpusim.tools.advise.result import Advice, Figures, TensorAdvice
from gpusim.tools.advise.sites import Allocation, Change, Site
from gpusim.tools.advise.traffic import Traffic
from gpusim.tools.digests import digest

_SAMPLES = (4, 64, 4096)  # blocks to record: more, while those recorded show too few conflicts
_MOST_RECORDED = 1 << 17  # warp instructions
_TRIES = 3  # of each kind of change, until one passes
_SAME_SPEED = 1.01  # cycles within this ratio are not told apart
_REDIRECTING = threading.Lock()  # All threads have one sys.stdout.


@dataclass(frozen=True)
class _Version:
    """The launch under some changes, simulated on a copy of its arrays."""

    changes: Mapping[Site, Change]
    function: Function
    allocations: list[Allocation]
    tensors: tuple[BlockTensor, ...]
    run: Run
    results: tuple[str, str]  # a digest of its outputs, and what it printed

    @property
    def figures(self) -> Figures:
        return Figures.of(self.run)

    def traffic(self, family: list[Allocation]) -> Traffic:
        wanted = {each.site for each in family}
        assert self.run.trace is not None
        return Traffic(self.run.trace, [a.tensor for a in self.allocations if a.site in wanted])


class Search:
    def __init__(self, launcher: Launcher, prepare: Prepare) -> None:
        self.launcher, self.prepare = launcher, prepare
        for samples in _SAMPLES:
            self.samples = samples
            self.first = self.best = self._simulated({})
            self.families = sites.families(self.first.allocations, self.first.function)
            if self._shows_conflicts(self.first):
                break

    def _shows_conflicts(self, version: _Version) -> bool:
        """Whether the blocks that were recorded have at least half of their share."""
        trace, total = version.run.trace, version.figures.bank_conflicts
        if not total or trace is None or not trace.header.complete:
            return True
        batches = trace.batches(trace.select(lambda op: op.space == "shared" and op.counted))
        seen = sum(int((batch.costs[0] - batch.costs[1]).sum()) for batch in batches)
        return 2 * seen * int(np.prod(version.run.grid)) >= total * len(trace.blocks)

    def _request(self, job: Job) -> recording.Request:
        blocks = np.linspace(0, job.blocks - 1, min(job.blocks, self.samples)).astype(np.int64)
        return recording.Request(recording.selection(blocks, job, _MOST_RECORDED))

    def _simulated(self, changes: Mapping[Site, Change]) -> _Version:
        with _REDIRECTING, redirect_stdout(io.StringIO()) as printed:
            job, function, allocations = sites.compiled(self.prepare, changes)
            image = Image(job)
            job = image.job_on(image.data)
            run = self.launcher.simulate(job, function, True, True, self._request(job))
        outputs = digest(*(each.array for each in job.arrays if each.written))
        results = (outputs, printed.getvalue())
        return _Version(changes, function, allocations, job.tensors, run, results)

    def _proven(self, family: list[Allocation], change: Change) -> _Version | str:
        """The launch with one more change, or why that will not do."""
        try:
            tried = self._simulated({**self.best.changes, **{a.site: change for a in family}})
        except KernelError as error:
            hint = ", as when a view keeps the old strides" if change.layout else ""
            return f"it faults ({error.findings[0].kind}){hint}"
        except (CompileError, LaunchError) as error:
            return f"it is refused ({getattr(error, 'message', error)})"
        if tried.results != self.first.results:
            return "it changes the results"
        # Equal results say little of inputs that are all zero, so the accesses must follow too.
        if change.layout and not self.best.traffic(family).becomes(tried.traffic(family), change):
            return "a view of the tensor has a layout of its own, which would not follow"
        if tried.figures.bank_conflicts >= self.best.figures.bank_conflicts:
            return f"it has no fewer conflicts ({tried.figures.bank_conflicts:,})"
        return tried

    def _improve(self, family: list[Allocation], traffic: Traffic) -> tuple[str | None, list[str]]:
        kinds, count = candidates.ranked(family, traffic, self.first.run.machine.shared.banks)
        if not any(kinds):
            vectors = f" that keep its {traffic.widest}-byte accesses whole" * (traffic.widest > 4)
            return None, [f"none of the {count} paddings and swizzles{vectors} has fewer conflicts"]
        proven: dict[str, _Version] = {}
        refusals: dict[str, str] = {}
        for changes in kinds:
            for change in changes[:_TRIES]:
                outcome = self._proven(family, change)
                if isinstance(outcome, _Version):
                    proven[change.words] = outcome
                    break
                refusals.setdefault(outcome.partition(" (")[0], f"not {change.words}: {outcome}")
        fastest = min(each.figures.cycles for each in (self.best, *proven.values()))
        ranks = [
            (v.figures.bank_conflicts, v.figures.shared_bytes, v.figures.cycles, words)
            for words, v in proven.items()
            if v.figures.cycles <= fastest * _SAME_SPEED
        ]
        chosen = min(ranks)[-1] if ranks else None
        if chosen:
            self.best = proven.pop(chosen)
        others = [
            f"{'or' if chosen else 'slower with'} {words}: {version.figures}"
            for words, version in proven.items()
        ]
        return chosen, [*others, *refusals.values()]

    def _advise(self, family: list[Allocation]) -> TensorAdvice | None:
        traffic = self.best.traffic(family)
        if not traffic.conflicts:
            return None
        obstacles = [*dict.fromkeys(filter(None, (each.site.obstacle for each in family)))]
        change, notes = (None, obstacles) if obstacles else self._improve(family, traffic)
        names, frame = dict.fromkeys(each.tensor.name for each in family), family[0].site.frame
        return TensorAdvice(", ".join(names), frame.file, frame.line, change, tuple(notes))

    def advice(self) -> Advice:
        run, before = self.first.run, self.first.figures
        families = self.families if before.bank_conflicts else []
        tensors = tuple(filter(None, map(self._advise, families)))
        changes, after = self.best.changes, self.best.figures
        calls = {
            each.site: sites.rewritten_call(each, changes[each.site])
            for each in self.first.allocations
            if each.site in changes
        }
        notes = [f"{site.file} needs `import gpusim as gs`." for site in calls if not site.module]
        if any(fixes for _, fixes in calls.values()):
            notes.append("A layout in numbers is for this launch's sizes; keep it in step.")
        if calls and after.bank_conflicts:
            left = [line for line in self.best.run.lines.values() if line.bank_conflicts]
            places = ", ".join(f"{n.bank_conflicts:,} at {n.file}:{n.line}" for n in left)
            notes.append(f"Nothing that was tried does better. Conflicts left: {places}.")
        if calls and after.cycles * _SAME_SPEED > before.cycles:
            notes.append(
                "The launch takes about as long as before: these conflicts are not what bounds it."
            )
        if before.bank_conflicts and not isinstance(self.launcher.kernel, TracedKernel):
            assert run.trace is not None
            notes += predictions(run.trace, self.first.tensors)
            notes.append(
                "Only a kernel in the kernel language can be given another layout here, so these "
                "are predictions: change the source, and run it again."
            )
        elif before.bank_conflicts and not tensors:
            notes.append("The conflicts are in no part of the launch that could be recorded.")
        edits = tuple(sites.edits((site, text) for site, (text, _) in calls.items()))
        return Advice(
            run.name, run.machine.name, before, after, tensors, edits, (*dict.fromkeys(notes),)
        )
