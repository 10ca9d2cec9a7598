"""Asking the host processor for memory ahead of its use.

The state of a whole chip is larger than the host's nearest caches.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        prototype = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(args[0], [args[1]]), pointer)
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


prefetch = cast(Callable[[Any, int], None], intrinsic(_prefetch))
"""Start loading `array[index]`. It never faults."""
