"""The cost classes of operations. A machine file gives each a pipe, a latency and a rate."""

from dataclasses import dataclass
from enum import StrEnum


class Cost(StrEnum):
    INTEGER = "integer"  # add, logic, shift, compare, select, byte permute
    MULTIPLY = "multiply"  # integer multiply and multiply-add, wide addresses
    MOVE = "move"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    SPECIAL = "special"  # one trip through the special-function unit: exp2, rsqrt, popcount
    CONVERT = "convert"
    DIVIDE_INTEGER = "divide_integer"  # this and the next two are short routines on a GPU
    DIVIDE_FLOAT = "divide_float"  # rounded division and square root
    LIBRARY = "library"  # exp, log, sin, pow, ...
    IDENTITY = "identity"  # reading a thread or block index
    SHUFFLE = "shuffle"
    VOTE = "vote"
    BRANCH = "branch"  # also a warp's exit and sync_warp
    BARRIER = "barrier"
    FENCE = "fence"
    MEMORY = "memory"  # timed by the memory system, from the instruction's event


@dataclass(frozen=True, eq=False)
class Native:
    """One machine instruction. The operations of the IR that share one cost just that."""

    cost: Cost
    helpers: int  # simple instructions that come before or after it
