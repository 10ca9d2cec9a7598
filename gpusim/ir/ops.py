"""The table of operations.

An arithmetic row gives an operation's types, its cost class and its meaning. The verifier, the
constant folder and the engine all work from that row. The other operations are listed with their
operands; the engine has a function for each.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.ir import conversions, directed, meanings
from gpusim.ir.conversions import Array
from gpusim.ir.costs import Cost
from gpusim.ir.types import (
    ALL,
    BOOL,
    F32,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    DType,
)

Signature = tuple[DType, ...]
"""The types of the operands, then that of the result."""


@dataclass(frozen=True)
class Op:
    meaning: Callable[..., Array]
    signatures: tuple[Signature, ...]
    cost: Cost | None = None  # None: by the type of the first operand
    commutative: bool = False
    signless: bool = False  # gives the same bits for signed and unsigned operands
    moves_bits: bool = False  # never looks at the values, so a NaN keeps its payload
    folds: bool = True  # NumPy can compute the meaning too
    approximate: bool = False  # a GPU's result may differ in the last places


def _same(operands: int, dtypes: Iterable[DType]) -> tuple[Signature, ...]:
    return tuple((dtype,) * (operands + 1) for dtype in dtypes)


def _tests(dtypes: Iterable[DType]) -> tuple[Signature, ...]:
    return tuple((dtype, dtype, BOOL) for dtype in dtypes)


def _library(name: str, operands: int = 1, cost: Cost = Cost.LIBRARY) -> Op:
    signatures = _same(operands, WIDE_FLOATS)
    return Op(meanings.library(name), signatures, cost, folds=False, approximate=name != "fmod")


def _flushing(meaning: Callable[..., Array], operands: int, **traits: Any) -> Op:
    return Op(meanings.flushing(meaning), _same(operands, (F32,)), **traits)


_REALS = HALVES + WIDE_FLOATS
_NUMBERS = WIDE_INTEGERS + _REALS
_LOGICAL = (*WIDE_INTEGERS, BOOL)
_EVERY = sorted(ALL, key=str)
_HALVINGS = ((U16, U8), (U32, U16), (U64, U32))

LIBRARY_FUNCTIONS = (
    *("exp", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc", "lgamma", "tgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh"),
)

ESTIMATES: dict[str, Callable[..., Array]] = {
    **{name: meanings.library(name) for name in ("exp2", "log2", "sin", "cos")},
    "reciprocal": lambda x: 1.0 / x,
    "sqrt": np.sqrt,
    "rsqrt": meanings.reciprocal_square_root,
}
"""What the special-function unit computes in one trip, in float32 and with no subnormals."""

ARITHMETIC: dict[str, Op] = {
    "add": Op(operator.add, _same(2, _NUMBERS), commutative=True, signless=True),
    "sub": Op(operator.sub, _same(2, _NUMBERS), signless=True),
    "mul": Op(operator.mul, _same(2, _NUMBERS), commutative=True, signless=True),
    "neg": Op(operator.neg, _same(1, _NUMBERS), signless=True),
    "abs": Op(meanings.absolute, _same(1, (I32, I64, *_REALS))),
    "min": Op(meanings.minimum, _same(2, _NUMBERS), commutative=True),
    "max": Op(meanings.maximum, _same(2, _NUMBERS), commutative=True),
    "lt": Op(operator.lt, _tests(_NUMBERS)),
    "le": Op(operator.le, _tests(_NUMBERS)),
    "eq": Op(operator.eq, _tests(_NUMBERS), commutative=True, signless=True),
    "ne": Op(operator.ne, _tests(_NUMBERS), commutative=True, signless=True),
    # Integers
    "mad": Op(lambda a, b, c: a * b + c, _same(3, WIDE_INTEGERS), Cost.MULTIPLY, signless=True),
    "mul_high": Op(meanings.multiply_high, _same(2, (I32, U32)), Cost.MULTIPLY, commutative=True),
    "mul_high_64": Op(meanings.multiply_high_64, _same(2, (I64, U64)), Cost.MULTIPLY),
    "quotient": Op(meanings.quotient, _same(2, WIDE_INTEGERS), Cost.DIVIDE_INTEGER),
    "remainder": Op(meanings.remainder, _same(2, WIDE_INTEGERS), Cost.DIVIDE_INTEGER),
    "floor_div": Op(meanings.floor_divide, _same(2, WIDE_INTEGERS), Cost.DIVIDE_INTEGER),
    "floor_mod": Op(meanings.floor_modulo, _same(2, WIDE_INTEGERS), Cost.DIVIDE_INTEGER),
    "and": Op(operator.and_, _same(2, _LOGICAL), commutative=True, signless=True),
    "or": Op(operator.or_, _same(2, _LOGICAL), commutative=True, signless=True),
    "xor": Op(operator.xor, _same(2, _LOGICAL), commutative=True, signless=True),
    "shl": Op(meanings.shift_left, _same(2, WIDE_INTEGERS), signless=True),
    "shr": Op(meanings.shift_right, _same(2, WIDE_INTEGERS)),
    "popcount": Op(meanings.population_count, _same(1, WIDE_INTEGERS), Cost.SPECIAL, signless=True),
    "leading_zeros": Op(meanings.leading_zeros, _same(1, (U32,)), Cost.SPECIAL),
    "reverse_bits": Op(meanings.reverse_bits, _same(1, (U32,)), Cost.SPECIAL),
    "increment": Op(meanings.wrapping_increment, _same(2, (U32,))),
    "decrement": Op(meanings.wrapping_decrement, _same(2, (U32,))),
    "prmt": Op(meanings.permute_bytes, _same(3, (U32,))),
    "perm": Op(meanings.permute_bytes_amd, _same(3, (U32,))),
    # base + index * scale. Wherever the address is used, a 32-bit index is within 2**30 of zero.
    "address": Op(
        lambda base, index, scale: base + (index.astype(I64) * scale.astype(I64)).view(U64),
        ((U64, I32, I32, U64), (U64, I64, I64, U64)),
        Cost.MULTIPLY,
    ),
    # Floats
    "div": Op(operator.truediv, _same(2, WIDE_FLOATS), Cost.DIVIDE_FLOAT),
    "sqrt": Op(np.sqrt, _same(1, WIDE_FLOATS), Cost.DIVIDE_FLOAT),
    "fma": Op(meanings.fused_multiply_add, _same(3, WIDE_FLOATS), folds=False),
    "half_fma": Op(meanings.half_multiply_add, _same(3, HALVES)),
    "fma_up": Op(directed.up, _same(3, WIDE_FLOATS), folds=False),
    "fma_down": Op(directed.down, _same(3, WIDE_FLOATS), folds=False),
    "fma_toward_zero": Op(directed.toward_zero, _same(3, WIDE_FLOATS), folds=False),
    "add_flushing": _flushing(operator.add, 2, commutative=True),  # global atomics add so
    "sub_flushing": _flushing(operator.sub, 2),
    "mul_flushing": _flushing(operator.mul, 2, commutative=True),
    "fma_flushing": _flushing(meanings.fused_multiply_add, 3, folds=False),
    **{
        f"fast_{name}": _flushing(meaning, 1, cost=Cost.SPECIAL, folds=False, approximate=True)
        for name, meaning in ESTIMATES.items()
    },
    "floor": Op(np.floor, _same(1, WIDE_FLOATS), Cost.CONVERT),
    "ceil": Op(np.ceil, _same(1, WIDE_FLOATS), Cost.CONVERT),
    "trunc": Op(np.trunc, _same(1, WIDE_FLOATS), Cost.CONVERT),
    "rint": Op(np.rint, _same(1, WIDE_FLOATS), Cost.CONVERT),
    "rsqrt": Op(
        meanings.reciprocal_square_root, _same(1, WIDE_FLOATS), Cost.SPECIAL, approximate=True
    ),
    "exp2": _library("exp2", cost=Cost.SPECIAL),
    **{name: _library(name) for name in LIBRARY_FUNCTIONS},
    **{name: _library(name, 2) for name in ("pow", "atan2", "hypot", "fmod")},
    # Types and bits
    "convert": Op(conversions.convert, conversions.DIRECT, Cost.CONVERT),
    "move": Op(
        lambda x: x,
        tuple(
            (source, target)
            for source in _EVERY
            for target in _EVERY
            if source.itemsize == target.itemsize and (source == BOOL) == (target == BOOL)
        ),
        Cost.MOVE,
        moves_bits=True,
    ),
    "select": Op(np.where, tuple((BOOL, t, t, t) for t in _EVERY), Cost.INTEGER, moves_bits=True),
    "pack": Op(meanings.pack, tuple((half, half, whole) for whole, half in _HALVINGS)),
    "low_half": Op(meanings.low_half, _HALVINGS),
    "high_half": Op(meanings.high_half, _HALVINGS),
}

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
SIGNATURES = {name: frozenset(op.signatures) for name, op in ARITHMETIC.items()}


@dataclass(frozen=True)
class Action:
    """An operation that is not a function of its operands alone."""

    cost: Cost
    removable: bool = False  # may go when nothing uses its results
    convergent: bool = False  # involves the other lanes of the warp


ACTIONS: dict[str, Action] = {
    # () -> value. The detail names it: "thread.x", "block.z", "lane", "warp".
    "identity": Action(Cost.IDENTITY, removable=True),
    # () -> int32. The detail is a tuple with each lane's value.
    "lane_table": Action(Cost.MOVE, removable=True),
    # () -> int32. The detail is its value, which a GPU's compiler would not know.
    "launch_constant": Action(Cost.MOVE, removable=True),
    # () -> value: a register that nothing has written.
    "undefined": Action(Cost.MOVE, removable=True),
    # The memory operations take (address, guard, data...), and their detail is an `Access`.
    # A global address is a uint64 and any other a uint32. Data is one narrow value or up to four
    # uint32 words. A lane whose guard is false touches nothing, and loads zero.
    "load": Action(Cost.MEMORY),
    "store": Action(Cost.MEMORY),
    "atomic": Action(Cost.MEMORY),  # typed data: (address, guard, value[, expected]) -> old
    "load_matrix": Action(Cost.MEMORY, convergent=True),
    "store_matrix": Action(Cost.MEMORY, convergent=True),
    # (global address, guard, shared address), with a pair of `Access` for the load and the store.
    "copy_async": Action(Cost.MEMORY),
    "async_commit": Action(Cost.MOVE),
    "async_wait": Action(Cost.MOVE),  # the detail is the number of groups that may stay pending
    # (uint32, int32 operand, int32 width) -> uint32. Detail: "index", "up", "down" or "xor".
    # From PTX, it and sync_warp may have a last operand: the mask of the lanes that take part.
    "shuffle": Action(Cost.SHUFFLE, removable=True, convergent=True),
    # (uint32, int32 source lane, uint32 fallback) -> uint32: the fallback stands in for a lane
    # that is negative or inactive. The second is the same, done by the arithmetic unit.
    "permute": Action(Cost.SHUFFLE, removable=True, convergent=True),
    "dpp": Action(Cost.INTEGER, removable=True, convergent=True),
    # (bool) -> a mask as wide as the warp, or a bool. Detail: "ballot", "any" or "all".
    "vote": Action(Cost.VOTE, removable=True, convergent=True),
    # (uint32, uint32 mask of lanes) -> uint32, over the active lanes in the mask. Detail: "add",
    # "min", "max", "and", "or", "xor", or "match" for the mask of those with this lane's value.
    # "count", just after a barrier, gives the block's threads whose value is not zero.
    # "roll_call" gives the active lanes that one since the last barrier named and found absent.
    "combine": Action(Cost.SHUFFLE, removable=True, convergent=True),
    "barrier": Action(Cost.BARRIER, convergent=True),
    "sync_warp": Action(Cost.BRANCH, convergent=True),
    "fence": Action(Cost.FENCE),  # with the detail "block", for the threads of its block alone
    "check": Action(Cost.MOVE),  # (bool): a fault where it is false. The detail is a `Report`.
    "print": Action(Cost.MOVE),  # the detail is a `Text`
    "note": Action(Cost.MOVE),  # for the recorder, which reads its operands and sets its results
}

ACCESSES = frozenset(name for name, action in ACTIONS.items() if action.cost == Cost.MEMORY)
CONVERGENT = frozenset(name for name, action in ACTIONS.items() if action.convergent)

ATOMIC_UPDATES: dict[str, tuple[DType, ...]] = {
    "add": _NUMBERS,
    "add_flushing": (F32,),
    **dict.fromkeys(("increment", "decrement"), (U32,)),
    "min": WIDE_INTEGERS + WIDE_FLOATS,
    "max": WIDE_INTEGERS + WIDE_FLOATS,
    **dict.fromkeys(("and", "or", "xor"), WIDE_INTEGERS),
}
"""The arithmetic that an atomic can apply. Its other modes are exchange, cas, load and store."""

_FLOAT_COSTS = {F32: Cost.FLOAT32, F64: Cost.FLOAT64, **dict.fromkeys(HALVES, Cost.FLOAT16)}
_COMPARING = COMPARISONS | {"min", "max"}
_SIMPLE_CONVERSIONS = {
    (I32, F32),
    (U32, F32),
    *((F32, h) for h in HALVES),
    *((h, F32) for h in HALVES),
}


def cost_of(name: str, signature: Signature) -> Cost:
    if name in ACTIONS:
        return ACTIONS[name].cost
    if name == "convert" and (signature in _SIMPLE_CONVERSIONS or FLOATS.isdisjoint(signature)):
        return Cost.INTEGER
    if name in _COMPARING and signature[0] == F32:
        return Cost.INTEGER
    integer = Cost.MULTIPLY if name == "mul" else Cost.INTEGER
    return ARITHMETIC[name].cost or _FLOAT_COSTS.get(signature[0], integer)


def evaluate(name: str, signature: Signature, operands: list[Array]) -> Array:
    """Apply an arithmetic operation to arrays of its types' carriers."""
    op, target = ARITHMETIC[name], signature[-1]
    if name == "convert":
        return op.meaning(operands[0], *signature)
    if op.moves_bits:
        return op.meaning(*operands).view(conversions.carrier(target))
    if signature[0] in HALVES:
        operands = [conversions.widen(operand, signature[0]) for operand in operands]
    result = op.meaning(*operands)
    if target in HALVES:
        return conversions.narrow(result, target)
    if target == F64:
        ranked = operands if name == "div" else [*operands[1:], operands[0]]
        return conversions.pass_nan(result, ranked)
    return conversions.canonical(result)
