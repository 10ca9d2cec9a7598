"""The instructions that a machine issues for a program, which counters and timing both go by.

A compiler adds some that set a kernel up and gather lanes again, and it replaces a short branch by
predicates: then every warp that comes to the branch issues both of its arms.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from gpusim.ir.costs import Cost
from gpusim.ir.ops import ATOMIC_UPDATES
from gpusim.ir.types import FLOATS, INTEGERS
from gpusim.lower.idioms import is_branching
from gpusim.lower.program import RUN_ENDERS, Instruction, Program
from gpusim.machines import Machine
from gpusim.machines.parts import Compiler

_NEVER_PREDICATED = frozenset({Cost.BARRIER, Cost.SHUFFLE, Cost.VOTE, Cost.BRANCH})
_SWAP_LOOP = 7  # instructions, if the first try succeeds
_UNROLLING = 9  # instructions that choose among the copies of an unrolled loop
_BEFORE_COPIES = 3  # shared loads with no lanes, which let earlier ones finish first
_RARE_ROOT = 4  # times fewer instructions than a division's routine
_AGGREGATION = 6  # instructions that elect one lane to do a warp's atomic


@dataclass(frozen=True)
class IssueSlots:
    """Each list is by pc."""

    slots: list[int]
    payers: list[int]  # itself, or the branch whose warps all issue it
    predicated: dict[int, range]  # the branches and jumps that are gone, and what each skipped
    gathering: set[int]  # the branches whose slots include those that gather their lanes again
    unrolling: set[int]  # those before a loop that is unrolled for an unknown number of trips


def issue_slots(program: Program, machine: Machine) -> IssueSlots:
    key = (IssueSlots, machine)
    if key not in program.derived:
        program.derived[key] = _plan(program, machine)
    plan: IssueSlots = program.derived[key]
    return plan


def is_copy(each: Instruction) -> bool:
    return each.op == "load" and each.detail.mode == "async"


def is_aggregated(each: Instruction) -> bool:
    """Whether the lanes combine an atomic's operands first, as they all have its address."""
    if each.op != "atomic" or not each.uniform:
        return False
    return each.types[-1] in INTEGERS and each.detail.mode in ATOMIC_UPDATES


def is_swap_loop(each: Instruction, machine: Machine) -> bool:
    """Whether an atomic is a loop that loads, computes and tries to swap the result in."""
    if each.op != "atomic" or each.space != "shared" or not machine.shared.swap_passes:
        return False
    return each.types[-1] in FLOATS and each.detail.mode in ATOMIC_UPDATES


def rare_path(each: Instruction, machine: Machine) -> tuple[int, int]:
    """The slots and cycles that an instruction adds for operands such as zero."""
    is_issued = each.counted and each.slots
    if not is_issued or each.cost != Cost.DIVIDE_FLOAT or each.op not in ("div", "sqrt"):
        return 0, 0
    cost, share = machine.operations.divide_float, _RARE_ROOT if each.op == "sqrt" else 1
    return cost.rare_slots * each.slots // share, cost.rare_latency * each.slots // share


def _own_slots(each: Instruction, machine: Machine) -> int:
    if not each.counted:
        return 0
    if each.space:
        return _SWAP_LOOP if is_swap_loop(each, machine) else 1 + _AGGREGATION * is_aggregated(each)
    return each.slots * int(getattr(machine.operations, each.cost).slots) + each.helpers


def _arguments_read(code: Iterable[Instruction]) -> int:
    reads = (operand for each in code if each.counted for operand in each.reads)
    return len({operand.index // 2 for operand in reads if operand.kind == "parameter"})


def _setup(program: Program, machine: Machine) -> int:
    code, compiler = program.instructions, machine.compiler
    arguments = _arguments_read(code)
    uses_shared = any(each.space == "shared" for each in code)
    return (
        compiler.entry_instructions
        + compiler.shared_instructions * uses_shared
        + (arguments and arguments + compiler.argument_instructions)
    )


def _arm(code: list[Instruction], first: int) -> tuple[range, int]:
    """The straight code from `first`, with its last instruction, and where that leads or -1."""
    last = first
    while code[last].op not in RUN_ENDERS:
        last += 1
    return range(first, last + 1), code[last].targets[0] if code[last].op == "jump" else -1


def arms_of(code: list[Instruction], pc: int) -> list[range]:
    """The one or two arms of the branch at `pc`, if they are straight and follow it."""
    near, far = sorted(code[pc].targets)
    if near != pc + 1:
        return []
    first, join = _arm(code, near)
    if first.stop != far or join < far:
        return []
    if join == far:
        return [first]
    second, other_join = _arm(code, far)
    return [first, second] if other_join == join else []


def may_exit(code: list[Instruction], branch: Instruction) -> bool:
    """Such a branch is a predicated exit, after which no lanes need to be gathered."""
    return any(code[target].op == "exit" for target in branch.targets)


def _takes_predicate(each: Instruction) -> bool:
    has_branch = each.slots and is_branching(each.op, each.cost, each.types)
    return each.cost not in _NEVER_PREDICATED and each.op != "atomic" and not has_branch


def _before_unrolled_loops(code: list[Instruction]) -> Iterator[int]:
    """Their trips are shared out at run time among copies of several lengths."""
    for first in {target for each in code for target in each.targets}:
        body = [code[at] for at in _arm(code, first)[0]]
        branch = body[-1]
        if branch.op != "branch" or not any(each.overlaps for each in body):
            continue
        tests = [each for each in body if branch.reads[0].index in each.writes][-1:]
        if not any(read.kind == "constant" and read.index for t in tests for read in t.reads):
            yield from islice((at for at in reversed(range(first)) if code[at].counted), 1)


def _forks(code: list[Instruction]) -> set[int]:
    """The branches whose ways both lead ahead, and meet before any loop around them ends."""
    found: set[int] = set()
    around = [(-1, len(code))]  # the bounds of loops, the innermost last
    for pc in reversed(range(len(code))):
        while around[-1][0] > pc:
            around.pop()
        if (start := min(code[pc].targets, default=pc + 1)) <= pc:
            around.append((start, pc))
        elif code[pc].op == "branch" and max(code[pc].targets) <= around[-1][1]:
            found.add(pc)
    return found


def _first_copies(code: list[Instruction]) -> Iterator[int]:
    """The first asynchronous copy of each run."""
    seen = False
    for pc, each in enumerate(code):
        if is_copy(each) and not seen:
            yield pc
        seen = (seen or is_copy(each)) and each.op not in RUN_ENDERS


def _predicate(plan: IssueSlots, code: list[Instruction], pc: int, compiler: Compiler) -> None:
    """Make predicates of it, if its arms are short enough."""
    slots, arms = plan.slots, arms_of(code, pc)
    body = [at for arm in arms for at in arm[:-1]]
    loads = any((code[at].op, code[at].space) == ("load", "global") for at in body)
    longest = compiler.longest_predicated * (2 if loads else 1)
    fits = all(sum(slots[at] for at in arm[:-1]) <= longest for arm in arms)
    if arms and fits and all(_takes_predicate(code[at]) for at in body):
        for at, arm in zip((pc, *(arm[-1] for arm in arms)), (*arms, range(0)), strict=True):
            slots[at], plan.predicated[at] = 0, arm[:-1]
        for at in body:
            plan.payers[at] = pc
        slots[pc] = _arguments_read(code[at] for at in body) * loads


def _plan(program: Program, machine: Machine) -> IssueSlots:
    code = program.instructions
    slots = [_own_slots(each, machine) for each in code]
    unrolling = set(_before_unrolled_loops(code))
    plan = IssueSlots(slots, list(range(len(code))), {}, set(), unrolling)
    forks = _forks(code)
    for pc, each in enumerate(code):
        if each.op == "branch" and not may_exit(code, each):
            _predicate(plan, code, pc, machine.compiler)
            if pc in forks and pc not in plan.predicated and not each.uniform:
                plan.gathering.add(pc)
                slots[pc] += machine.compiler.reconverge_instructions
    for pc in _first_copies(code):
        slots[pc] += _BEFORE_COPIES
    for pc in plan.unrolling:
        slots[pc] += _UNROLLING
    counted = [pc for pc, each in enumerate(code) if each.counted]
    repeats = any(target <= counted[0] for each in code[counted[0] :] for target in each.targets)
    slots[counted[-1] if repeats else counted[0]] += _setup(program, machine)
    return plan
