"""`gpusim run`: a report on each launch, and the files of `--save-arrays` and `--save-trace`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpusim.cli import subjects
from gpusim.cli.output import FINDING, print_json, prints_aside, remark, require_writable
from gpusim.cli.targets import Target
from gpusim.driver.job import Job
from gpusim.errors import KernelError
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.testing.arrays import Arrays

_FINDING_KEYS = ("kind", "file", "line", "message", "count")


class _Saver:
    """The first launch gets the name that was given, and the n-th has -n added."""

    def __init__(self, arrays: Path | None, trace: Path | None) -> None:
        self.arrays, self.trace, self.count = arrays, trace, 0

    def _numbered(self, path: Path) -> Path:
        path = path.with_stem(f"{path.stem}-{self.count}") if self.count > 1 else path
        remark(f"gpusim: writing {path}")
        return path

    def before(self, _: Any, job: Job, *rest: Any) -> None:
        self.count += 1
        self.job, self.inputs = job, Arrays.before(job) if self.arrays else None

    def after(self, run: Run) -> None:
        if self.arrays and self.inputs:
            self.inputs.after(self.job).save(self._numbered(self.arrays))
        self.save_trace(run)

    def save_trace(self, run: Run) -> None:
        if self.trace and run.trace is not None:
            save = run.trace.to_perfetto if self.trace.suffix == ".json" else run.trace.save
            save(self._numbered(self.trace))

    def watcher(self) -> Watcher:
        return Watcher(
            self.after,
            on_launch=self.before,
            record=lambda job: subjects.sample(job) if self.trace else None,
            on_fault=lambda error: self.save_trace(error.run),
        )


def report_launches(
    target: Target, arrays: Path | None, trace: Path | None, listing: bool, as_json: bool
) -> int:
    """Gives the exit status."""
    require_writable(arrays, trace)
    saver, launches = _Saver(arrays, trace), list[dict[str, Any]]()
    result: dict[str, Any] = {"launches": launches, "findings": [], "mismatch": None}

    def report(run: Run) -> None:
        if as_json:
            launches.append(run.as_dict())
        else:
            print(f"{run.program}\n\n{run}\n" if listing else f"{run}\n")

    try:
        with prints_aside(as_json), watching(saver.watcher()):
            verdict = target.run(report)
        status, result["mismatch"] = verdict.status, verdict.mismatch
        if verdict.words and not as_json:
            print(verdict.words)
        if not saver.count and not status:
            remark(f"gpusim: {target.name} launched no kernel")
    except KernelError as error:
        status = FINDING
        result["findings"] = [{k: getattr(f, k) for k in _FINDING_KEYS} for f in error.findings]
        remark(str(error))
    if as_json:
        print_json(result)
    return status
