"""How the command and the tools learn of the launches that a user's code makes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from gpusim.driver.job import Job, Selection
from gpusim.errors import KernelError
from gpusim.ir.nodes import Function
from gpusim.launch.run import Run
from gpusim.machines import Machine, load_machine

if TYPE_CHECKING:
    from gpusim.launch.kernel import Launcher

MachineSpec = str | PathLike[str] | Machine
Prepare = Callable[[], tuple[Job, Function]]


@dataclass(eq=False)
class Watcher:
    """Told of every launch, and able to change the machine of those that name none."""

    on_run: Callable[[Run], None] = lambda run: None
    machine: MachineSpec | None = None
    # Before it runs, with its `check` and `timing`.
    on_launch: Callable[[Launcher, Job, Function, bool, bool], None] = lambda *launch: None
    # The blocks to record in a launch that asks for none.
    record: Callable[[Job], Selection | None] = lambda job: None
    on_fault: Callable[[KernelError], None] = lambda error: None
    # Before it runs, with a function that compiles it anew.
    on_call: Callable[[Launcher, Prepare], None] = lambda launcher, prepare: None
    thread: int | None = None  # the only one whose launches it is told of


_WATCHERS: list[Watcher] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _WATCHERS.append(watcher)
    try:
        yield
    finally:
        _WATCHERS.remove(watcher)


def watchers() -> list[Watcher]:
    return [each for each in _WATCHERS.copy() if each.thread in (None, threading.get_ident())]


def machine_for(named: MachineSpec | None) -> Machine:
    if named is None:
        named = next((w.machine for w in reversed(watchers()) if w.machine), "h100")
    return load_machine(named)
