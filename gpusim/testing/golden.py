"""Pinning a launch's outputs, counters and order of access in a small JSON file."""

from __future__ import annotations

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.driver.job import Job, Selection
from gpusim.errors import TraceError, printable
from gpusim.ir import types
from gpusim.ir.nodes import Function
from gpusim.launch import recording
from gpusim.launch.kernel import Launcher
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.testing import order, outputs
from gpusim.tools.digests import digest
from gpusim.tools.kept_launch import KeptLaunch
from gpusim.trace.archive import check_format, writing
from gpusim.trace.log import MOST_INSTRUCTIONS
from gpusim.trace.steps import AtLine
from gpusim.trace.trace import host_key

KIND, VERSION = "gpusim golden", 1
_RECORDED_WARPS = 1 << 12
_RECORDED_WORK = 1 << 20  # warp instructions, if each ran once
_INSTRUCTIONS = ("instructions", "thread_instructions")
_UPDATE = "if the change is meant, run pytest with --update-golden"


def _first_blocks(job: Job) -> Selection | None:
    warps = min(_RECORDED_WARPS, _RECORDED_WORK // len(job.program.instructions))
    count = min(max(warps * job.machine.warp_size // job.threads, 1), job.blocks)
    return recording.selection(range(count), job, MOST_INSTRUCTIONS)


class _Recorder(threading.local):
    """Where long loops fill the trace before its first block ends, that one is run again alone."""

    def before(self, launcher: Launcher, job: Job, function: Function, *_: bool) -> None:
        self.launch = KeptLaunch(launcher, job, function, check=False, timing=False)
        if job.blocks > 1:
            self.launch.keep_inputs()

    def after(self, run: Run) -> None:
        if run.trace is not None and run.trace.header.full and len(run.trace.blocks) > 1:
            summary, run.trace = run.trace.header.summary, self.launch.again(run.trace, 0)
            run.trace.header.summary = summary
        del self.launch


def _file_name(name: str) -> str:
    """One that any file system takes, and that no other name gives."""
    safe = re.sub(r"[^A-Za-z0-9_.\[\]-]", "_", name)[:100].lstrip(".")
    mark = digest(np.frombuffer(ascii(name).encode(), np.uint8))[:8]
    return safe if safe == name else f"{safe}-{mark}"


def _at(place: AtLine) -> str:
    return f"\n  {place.file}:{place.line}\n    {place.source}"


def _writer(run: Run, name: str, array: NDArray[Any], index: tuple[int, ...]) -> str:
    trace = run.trace
    if trace is None:
        return ""
    buffer = trace.hosts.get(host_key(array))
    alike = (b for b in trace.hosts.values() if (b.name, b.shape) == (name, array.shape))
    if (buffer := buffer or next(alike, None)) is None:
        return ""
    if write := trace.last_writer(buffer.name, index):
        return f"; thread {write.thread} of block {write.block} wrote it at{_at(write)}"
    if len(trace.blocks) == np.prod(run.grid) and trace.header.complete:
        return "; no thread wrote it"
    return "; no recorded block wrote it, so launch with record= for the one that should"


def _output_change(run: Run, name: str, array: NDArray[Any], pinned: dict[str, Any]) -> str | None:
    if (array.dtype.name, str(array.shape)) != (pinned["dtype"], pinned["shape"]):
        return f"{name} is {array.dtype} {array.shape}, and was {pinned['dtype']} {pinned['shape']}"
    difference = outputs.first_difference(array, pinned)
    if difference is None:
        return None
    index, last = (
        tuple(map(int, np.unravel_index(flat, array.shape)))
        for flat in (difference.index, max(difference.stop - 1, 0))
    )
    element, writer = f"{name}{list(index)}", _writer(run, name, array, index)
    if difference.expected is None:
        return f"several of {element} to {name}{list(last)} differ; take {element}{writer}"
    value = outputs.spell(np.array([array[index]], array.dtype))[0]
    return f"{element} is {value}, and was {difference.expected}{writer}"


def _counter_changes(run: Run, now: dict[str, int], pinned: dict[str, int]) -> Iterator[str]:
    for name in {**pinned, **now}:
        if now.get(name, 0) != pinned.get(name, 0):
            lines = [line for line in run.lines.values() if getattr(line, name, 0)]
            most = max(lines, key=lambda line: getattr(line, name), default=None)
            where = (
                f" ({getattr(most, name):,} at {Path(most.file).name}:{most.line})" if most else ""
            )
            yield f"{name} is {now.get(name, 0):,}{where}, and was {pinned.get(name, 0):,}"


class Golden:
    """`golden(run, **arrays)` compares with `folder/name.MACHINE.json`, or rewrites that file.

    A second call for one machine has a file of its own.
    """

    def __init__(self, folder: Path, name: str, update: bool = False) -> None:
        self.folder, self.name, self.update = folder, name, update
        self._calls: Counter[str] = Counter()

    @staticmethod
    def recording() -> AbstractContextManager[None]:
        """Within this, launches record their first blocks, which the order of access needs."""
        recorder = _Recorder()
        return watching(Watcher(recorder.after, on_launch=recorder.before, record=_first_blocks))

    def __call__(
        self,
        run: Run,
        /,
        *unnamed: Any,
        cycles: bool = False,
        instructions: bool = False,
        **arrays: Any,
    ) -> None:
        """`cycles` and `instructions` pin those too, though a new gpusim may change them."""
        __tracebackhide__ = True
        if not isinstance(run, Run):
            raise TypeError(f"golden takes the gs.Run of a launch, not {type(run).__name__}")
        if unnamed:
            raise TypeError("give each array a name, as in golden(run, y=y)")
        if not isinstance(cycles, bool) or not isinstance(instructions, bool):
            raise TypeError("cycles and instructions are True or False; name the array otherwise")
        if cycles and run.cycles is None:
            raise TraceError("this launch has no cycles to pin; leave out timing=False")
        arrays = {name: np.asarray(array) for name, array in arrays.items()}
        for name, array in arrays.items():
            if array.dtype not in types.ALL:
                raise TraceError(f"{name} holds {array.dtype}, which is not a type of a GPU's")
        counters = {
            name: count
            for name, count in run.counters.as_dict().items()
            if count and (instructions or name not in _INSTRUCTIONS)
        }
        counters |= {"cycles": run.cycles} if cycles and run.cycles else {}
        path = self._path(run)
        if self.update:
            self._write(path, run, arrays, counters)
        elif changes := self._compare(path, run, arrays, counters):
            heading = f"{run.name} differs from {path}; {_UPDATE}"
            raise AssertionError(printable("\n- ".join([heading, *changes])))

    def _path(self, run: Run) -> Path:
        machine = run.machine.name
        self._calls[machine] += 1
        number = f".{self._calls[machine]}" * (self._calls[machine] > 1)
        return self.folder / f"{_file_name(f'{self.name}.{machine}')}{number}.json"

    @staticmethod
    def _write(path: Path, run: Run, arrays: dict[str, Any], counters: dict[str, int]) -> None:
        trace = run.trace
        data = {
            "format": KIND,
            "version": VERSION,
            "launch": f"{run.grid} blocks of {run.block} threads",
            "counters": counters,
            "outputs": {name: outputs.describe(array) for name, array in arrays.items()},
            "accesses": order.describe(trace, trace.blocks[0])
            if trace and not trace.header.full
            else None,
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        with writing(path) as file:
            file.write(f"{json.dumps(data, indent=1)}\n".encode())

    def _compare(
        self, path: Path, run: Run, arrays: dict[str, Any], counters: dict[str, int]
    ) -> list[str]:
        __tracebackhide__ = True
        if not path.is_file():
            raise AssertionError(f"there is no golden file {path}; write it with --update-golden")
        try:
            pinned = json.loads(path.read_bytes())
            check_format(path, pinned, KIND, VERSION)
            return list(filter(None, self._changes(pinned, run, arrays, counters)))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise TraceError(
                f"{path} is not a {KIND} file, or is truncated or damaged ({error}); "
                "restore it, or write it again with --update-golden"
            ) from None

    @staticmethod
    def _changes(
        pinned: dict[str, Any], run: Run, arrays: dict[str, Any], counters: dict[str, int]
    ) -> Iterator[str | None]:
        if (launch := f"{run.grid} blocks of {run.block} threads") != pinned["launch"]:
            yield f"the launch is {launch}, and was {pinned['launch']}"
        if arrays.keys() != pinned["outputs"].keys():
            yield f"the arrays are {sorted(arrays)}, and were {sorted(pinned['outputs'])}"
        for name in filter(pinned["outputs"].__contains__, arrays):
            yield _output_change(run, name, arrays[name], pinned["outputs"][name])
        if accesses := pinned["accesses"]:
            trace, block = run.trace, accesses["block"]
            if trace is None or block not in trace.blocks or trace.header.full:
                yield f"the accesses of block {block} are pinned; launch with record=[{block}]"
            elif found := order.first_divergence(trace, accesses):
                place = f", at{_at(found.step)}" if found.step else ""
                yield f"thread {found.thread} of block {block} diverges first: {found.words}{place}"
        yield from _counter_changes(run, counters, pinned["counters"])
