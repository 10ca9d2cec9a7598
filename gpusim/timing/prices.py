"""What each instruction of a program costs on a machine: its pipe, latency and issue slots."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import NamedTuple

from gpusim.ir.costs import Cost
from gpusim.ir.types import FLOATS
from gpusim.lower.idioms import DIVISIONS
from gpusim.lower.issue_slots import is_aggregated, is_swap_loop, issue_slots, may_exit, rare_path
from gpusim.lower.program import RUN_ENDERS, Instruction, Operand, Program
from gpusim.machines import Machine
from gpusim.timing import state
from gpusim.timing.slack import exposed_shares, producers

_SHARED_PIPES = {"load/store": state.LOAD_STORE_PIPE, "barrier": state.BARRIER_PIPE}
_GLOBAL_KINDS = {"load": state.LOAD, "store": state.STORE, "atomic": state.ATOMIC}
_PLAIN_ATOMICS = {"load": state.L2_LOAD, "store": state.STORE}
_HOLDING_KINDS = {Cost.BARRIER: state.BARRIER, Cost.FENCE: state.FENCE}
_INTEGER_COSTS = (Cost.INTEGER, Cost.MULTIPLY)
_UNROLLING_TESTS = 3  # branches that choose among the copies of an unrolled loop
_ONE, _FLOAT_ONE = Operand("constant", 1), Operand("constant", 0x3F800000)


class Price(NamedTuple):
    """Fields of `state.Op`."""

    kind: int
    pipe: int
    interval: int
    latency: int
    slots: int
    gap: int
    words: int = 0
    meeting: int = state.IN_TURN
    detour: int = 0
    idle_accesses: int = 0
    parting: int = 0
    rare_slots: int = 0
    rare_latency: int = 0


_FREE = Price(state.ARITHMETIC, state.ISSUE_SLOTS, 0, 0, 0, 0)


def _suits_either_pipe(each: Instruction) -> bool:
    """A sum is a multiply-add by 1, and a product with a power of two is a shift."""
    if each.op in ("mul", "mad"):
        return each.reads[1].kind == "constant" and each.reads[1].index.bit_count() == 1
    return each.op in ("add", "sub", "neg")


def _is_repeated_division(each: Instruction) -> bool:
    """With the reciprocal at hand, it is a product and two corrections under predicates."""
    return each.op in DIVISIONS and each.cost == Cost.MULTIPLY


def _wide_products(each: Instruction) -> int:
    if each.op in DIVISIONS:
        return 1 if _is_repeated_division(each) else 2
    return _is_wide_product(each)


def _is_wide_product(each: Instruction) -> bool:
    """Its two halves take a pass each."""
    is_wide = each.cost == Cost.MULTIPLY and each.slots == 1 and len(each.writes) == 2
    return is_wide or each.op == "mul_high"


class Pricer:
    """`unread` are the atomics whose results nothing reads."""

    def __init__(self, program: Program, machine: Machine, unread: set[int]) -> None:
        self.code, self.machine, self.unread = program.instructions, machine, unread
        self.plan = issue_slots(program, machine)
        self.pipes: dict[str, int] = {}  # the calendar of each that a scheduler has to itself
        self.paid: Counter[int] = Counter()
        for payer, slots in zip(self.plan.payers, self.plan.slots, strict=True):
            self.paid[payer] += slots
        self.load = Counter(each.cost for each in self.code if each.counted and each.slots)

    def prices(self) -> dict[int, Price]:
        """By pc, for each counted instruction."""
        code, unit, sources = self.code, self.machine.multiprocessor, producers(self.code)
        prices = {pc: self._access(pc) if code[pc].space else self._operation(pc) for pc in sources}
        latencies = {pc: price.latency for pc, price in prices.items()}
        for pc, read in sources.items():
            if code[pc].space or code[pc].op == "branch":
                extra = unit.address_latency if code[pc].space else unit.condition_latency
                latencies.update({at: prices[at].latency + extra for at in read})
            elif code[pc].op == "select" and code[pc].cost == Cost.MOVE:
                tests = (at for at in read if code[pc].reads[0].index in code[at].writes)
                latencies.update(dict.fromkeys(tests, unit.condition_latency))
        shares = exposed_shares(code, sources, latencies, unit.issue_interval)
        for pc, price in prices.items():
            if price.kind == state.ARITHMETIC:
                price = price._replace(latency=round(latencies[pc] * shares[pc]))
            gap = max(price.gap, unit.issue_interval * self.plan.slots[pc])
            if pc in self.plan.unrolling:
                gap += _UNROLLING_TESTS * self._turn()
            slots = self.paid[pc] + unit.wide_product_slots * _wide_products(code[pc])
            rare_slots, rare_latency = rare_path(code[pc], self.machine)
            prices[pc] = price._replace(
                slots=slots, gap=gap, rare_slots=rare_slots, rare_latency=rare_latency
            )
        return prices

    def _cost(self, each: Instruction) -> Cost:
        """A compiler evens out the work of the two integer pipes."""
        if each.cost not in _INTEGER_COSTS or not _suits_either_pipe(each):
            return each.cost
        self.load[each.cost] -= 1
        cost = min(_INTEGER_COSTS, key=self.load.__getitem__)
        self.load[cost] += 1
        return cost

    def _operation(self, pc: int) -> Price:
        each, unit = self.code[pc], self.machine.multiprocessor
        if pc in self.plan.predicated:
            price = self._skip([self.code[at] for at in self.plan.predicated[pc]])
            reading = self.plan.slots[pc] * self.machine.operations.identity.interval
            if reading:  # the arms read their arguments afresh, as they would a thread's index
                return price._replace(kind=state.QUEUED, pipe=state.BARRIER_PIPE, interval=reading)
            return price
        if not each.slots:
            falls_in = each.op == "jump" and self._follows_branch(pc)
            return _FREE._replace(detour=unit.taken_latency * falls_in)
        cost = getattr(self.machine.operations, self._cost(each))
        interval, latency = cost.interval * each.slots, cost.latency * each.slots
        interval *= 1 + _is_wide_product(each)
        if each.op in DIVISIONS:
            interval += each.helpers
            latency += 2 * unit.condition_latency * _is_repeated_division(each)
        latency += each.helpers * self.machine.operations.integer.latency
        if each.cost == Cost.DIVIDE_FLOAT and (each.op == "sqrt" or each.reads[0] == _FLOAT_ONE):
            interval //= 2  # it lacks a division's second trip to the pipe
        if each.op == "async_commit":
            return Price(state.COMMIT, state.LOAD_STORE_PIPE, 1, 1, 0, 0)
        if cost.pipe in _SHARED_PIPES or each.cost in _HOLDING_KINDS:
            kind = _HOLDING_KINDS.get(each.cost, state.QUEUED)
            pipe = _SHARED_PIPES.get(cost.pipe, state.BARRIER_PIPE)
            if each.cost == Cost.IDENTITY:
                kind = state.QUEUED if each.uniform else state.THREAD_ID
            return Price(kind, pipe, interval, latency, 0, 0)
        is_scalar = unit.scalar_unit and each.uniform and each.cost in _INTEGER_COSTS
        name = "scalar" if is_scalar else cost.pipe
        pipe = self.pipes.setdefault(name, state.ISSUE_SLOTS + 1 + len(self.pipes))
        if each.cost == Cost.BRANCH:
            return self._branch(pc, Price(state.ARITHMETIC, pipe, interval, 0, 0, latency))
        return Price(state.ARITHMETIC, pipe, interval, latency, 0, latency * cost.holds_warp)

    def _branch(self, pc: int, price: Price) -> Price:
        """Of the instructions that gather its lanes again, the last takes as long as a branch."""
        unit, gap = self.machine.multiprocessor, price.gap
        gathering = self.machine.compiler.reconverge_instructions
        if gathering and pc in self.plan.gathering:
            gap += price.gap + (gathering - 1) * unit.issue_interval
        parting = 0 if may_exit(self.code, self.code[pc]) else unit.parting_latency
        return price._replace(gap=gap, detour=unit.taken_latency, parting=parting)

    def _follows_branch(self, pc: int) -> bool:
        """Whether a warp reaches this run by not taking the branch before it."""
        before = (self.code[at] for at in reversed(range(pc)) if self.code[at].op in RUN_ENDERS)
        return any(each.op == "branch" for each in islice(before, 1))

    def _skip(self, arm: list[Instruction]) -> Price:
        """A warp goes through a predicated arm even if it has no lanes there."""
        arm = [each for each in arm if each.counted]
        cycles = self.machine.multiprocessor.issue_interval * len(arm)
        cycles += self.machine.shared.latency * any(each.op == "load" for each in arm[:-1])
        return _FREE._replace(detour=cycles, idle_accesses=sum(bool(each.space) for each in arm))

    def _meeting(self, pc: int) -> int:
        each, shared = self.code[pc], self.machine.shared
        if each.op != "atomic" or not each.types:
            return state.IN_TURN
        if is_swap_loop(each, self.machine):
            return state.SWAPPING
        if each.types[-1] in FLOATS:
            return state.FLOATING if each.detail.mode.startswith("add") else state.IN_TURN
        counts = each.detail.mode == "add" and each.reads[-1] == _ONE and pc in self.unread
        joint = counts and each.space == "shared" and shared.joint_increments
        return state.AS_ONE if joint or is_aggregated(each) else state.IN_TURN

    def _turn(self) -> int:
        """The cycles from a test to the instruction that its branch goes to."""
        unit, operations = self.machine.multiprocessor, self.machine.operations
        testing = operations.integer.latency + unit.condition_latency
        return testing + operations.branch.latency + unit.taken_latency

    def _swap_try(self) -> int:
        """The cycles to load, add, swap, see whether that worked, part, and branch back."""
        adding = self.machine.operations.float32.latency
        adding += self.machine.multiprocessor.parting_latency
        return 2 * self.machine.shared.latency + adding + self._turn()

    def _access(self, pc: int) -> Price:
        each, shared, meeting = self.code[pc], self.machine.shared, self._meeting(pc)
        latency = shared.latency if each.space == "shared" else self.machine.l1.latency
        kind, interval, words = state.BANKED, 1, max(each.size // 4, 1)
        if each.space == "global":
            kind, interval = _GLOBAL_KINDS[each.op], words
            mode = each.detail.mode
            if kind == state.ATOMIC:
                kind = _PLAIN_ATOMICS.get(mode, kind)
            elif kind == state.LOAD and (mode == "volatile" or each.detail.skips_l1):
                kind = state.L2_LOAD
        elif meeting == state.SWAPPING:
            interval, latency = shared.swap_passes, self._swap_try()
        elif each.op == "atomic":
            interval = shared.atomic_passes
        return Price(kind, state.LOAD_STORE_PIPE, interval, latency, 0, 0, words, meeting)
