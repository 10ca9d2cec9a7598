"""`gpusim run --save-arrays` and `--save-trace`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpusim.cli import subjects
from gpusim.driver.job import Job
from gpusim.errors import LaunchError, printable
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.testing.arrays import Arrays


def require_folder(path: Path) -> None:
    """Before a launch that may take long."""
    if not path.parent.is_dir():
        raise LaunchError(f"there is no folder {path.parent} to write {path.name} in")


class _Saver:
    """The first launch gets the name that was given, and the n-th has -n added."""

    def __init__(self, arrays: Path | None, trace: Path | None) -> None:
        self.arrays, self.trace, self.count = arrays, trace, 0

    def _numbered(self, path: Path) -> Path:
        path = path.with_stem(f"{path.stem}-{self.count}") if self.count > 1 else path
        print(printable(f"gpusim: writing {path}"), file=sys.stderr)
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


@contextmanager
def files(arrays: Path | None, trace: Path | None) -> Iterator[None]:
    for path in filter(None, (arrays, trace)):
        require_folder(path)
    saver = _Saver(arrays, trace)
    watcher = Watcher(
        saver.after,
        on_launch=saver.before,
        record=lambda job: subjects.sample(job) if trace else None,
        on_fault=lambda error: saver.save_trace(error.run),
    )
    with watching(watcher):
        yield
