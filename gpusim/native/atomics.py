"""A 64-bit word, by its address, through which threads of compiled code take turns."""

from __future__ import annotations

from typing import Any

from gpusim.native.jit import emitted


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, address.type.as_pointer())


@emitted
def load_acquired(builder: Any, address: Any) -> Any:
    return builder.load_atomic(_pointer(builder, address), "acquire", 8, typ=address.type)


@emitted
def store_released(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, _pointer(builder, address), "release", 8)


@emitted
def swap_if(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the word holds `expected`, and return whether it did."""
    result = builder.cmpxchg(_pointer(builder, address), expected, value, "acq_rel", "acquire")
    return builder.zext(builder.extract_value(result, 1), address.type)
