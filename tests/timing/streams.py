"""Hand-built programs and event streams, for testing the timing model without the engine."""

import dataclasses

import numpy as np

from gpusim.engine import events
from gpusim.ir.costs import Cost
from gpusim.ir.details import Access, Element
from gpusim.lower.program import Instruction, Operand, Program
from gpusim.machines import load_machine
from gpusim.machines.parts import Compiler
from gpusim.timing.model import TimingModel

# These programs are as the machine issues them, so no compiler adds to them.
H100 = dataclasses.replace(load_machine("h100"), compiler=Compiler(0, 0, 0, 0, 0, 1))


def registers(numbers):
    return tuple(Operand("register", number) for number in numbers)


def compute(cost, writes=(), reads=(), **more):
    return Instruction("compute", cost, tuple(writes), registers(reads), **more)


def access(op, space, writes=(), reads=(), size=4):
    detail = Access(space, size, Element((), ()), frozenset())
    operands = tuple(writes), registers(reads)
    return Instruction(op, Cost.MEMORY, *operands, space=space, size=size, detail=detail)


def jump():
    return Instruction("jump", Cost.BRANCH, counted=False)


def barrier():
    return Instruction("barrier", Cost.BARRIER)


def leave():
    return Instruction("exit", Cost.BRANCH)


def program(*instructions, registers=16, shared_bytes=0):
    return Program(list(instructions), 64, registers, shared_bytes, 0)


def begin(block, slot=0):
    return [events.block_header.py_func(slot), block]


def run(pc, warps=1):
    """The warps whose bits are set execute the run at `pc`."""
    return [events.run_header.py_func(pc, warps)]


def touch(pc, warp=0, lines=(), cost=1, sectors=0b1111, partial=0):
    words = [events.line_word.py_func(int(line), sectors, partial, 0) for line in lines]
    return [events.access_header.py_func(warp, len(words), cost, pc), *words]


def end():
    return [events.END]


def as_array(words):
    return words if isinstance(words, np.ndarray) else np.array(words, np.uint64).view(np.int64)


def time_events(code, *buffers, threads=32, blocks=1, machine=H100, **options):
    model = TimingModel(code, machine, threads, blocks, **options)
    for words in buffers:
        model.consume(model.routed(as_array(words)))
    return model.finish()


def stalled(timing, reason):
    return sum(timing.stalls.get(reason, [0]))


def chase_cycles(kib, laps, machine=H100):
    """For each line of a ring in random order, over all the laps."""
    ring = np.random.default_rng(0).permutation(int(kib * 8)) + 12288  # starts on a page
    lap = np.tile(as_array(run(0) + touch(0, lines=[0], sectors=1)), (len(ring), 1))
    lap[:, 2] += ring << 24
    code = program(access("load", "global", [0], [0]), jump(), compute(Cost.INTEGER, [], [0]))
    timing = time_events(code, begin(0), *[lap.ravel()] * laps, run(2), end(), machine=machine)
    return (timing.cycles - timing.launch_cycles) / len(ring)


def warm_chase_cycles(kib, machine=H100):
    return chase_cycles(kib, 2, machine) - chase_cycles(kib, 1, machine)
