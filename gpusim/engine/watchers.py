"""Watchers: compiled code that sees each lane's addresses and values while the engine runs.

A watcher is an entry point and its state. It is called before the instructions that it asks for,
when the engine's `access_lanes` is 0. It is also called for each warp's part of the accesses that
it asks for, with the addresses checked: before the data moves, but after an atomic. It changes
nothing in the engine but the scratch, and `pause_at` if it needs Python.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpusim.engine.state import Code, Engine
from gpusim.native.jit import EntryPoint, call_entry, inlined, lowest_bit
from gpusim.native.structs import Struct


@dataclass(frozen=True)
class Watcher:
    """Keep it for as long as the engine runs. The arrays have a flag for each instruction."""

    entry: EntryPoint
    state: Struct
    instructions: NDArray[np.bool_]
    accesses: NDArray[np.bool_]

    def attach(self, engine: Engine) -> None:
        number, code = engine.watching.bit_length(), engine.code.rows
        engine.watching |= 1 << number
        engine.watcher_entries[number] = self.entry.address
        engine.watcher_states[number] = self.state.address
        code["watchers"][self.instructions] |= 1 << number
        code["access_watchers"][self.accesses] |= 1 << number


@inlined
def _call(engine: Engine, watchers: int) -> None:
    while watchers:
        number = lowest_bit(watchers)
        call_entry(engine.watcher_entries[number], engine.watcher_states[number])
        watchers &= watchers - 1


@inlined
def before_instruction(engine: Engine, code: Code) -> None:
    engine.access_lanes = 0
    _call(engine, code.watchers & engine.watching)


@inlined
def on_access(engine: Engine, code: Code, warp: int, lanes: int, base: int) -> None:
    engine.access_warp, engine.access_lanes, engine.access_base = warp, lanes, base
    _call(engine, code.access_watchers & engine.watching)
