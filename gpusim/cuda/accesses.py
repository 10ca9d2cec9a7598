"""The PTX of loads, stores and atomics.

The assembler merges and drops plain accesses. Shared ones spelt `volatile` reach the card as
written, and so do global ones spelt `relaxed`, unless they are `mergeable`. A snippet's
operands are the address, the guard if there is one, and the data.
"""

from __future__ import annotations

from gpusim.cuda.assembly import bits_name, type_name
from gpusim.ir.details import Access
from gpusim.ir.types import FLOATS, HALVES, WIDE_FLOATS, DType


class Operands:
    """The names of a snippet's operands."""

    def __init__(self, access: Access, results: int, guarded: bool, data: int) -> None:
        self.results = [f"${index}" for index in range(results)]
        self.base, self.offset = f"${results}", access.offset
        self.address = f"[{self.base}+{self.offset}]"
        self.guard = f"${results + 1}" if guarded else ""
        self.data = [f"${results + 1 + guarded + index}" for index in range(data)]

    def predicated(self, instruction: str, register: str = "") -> str:
        """A lane whose guard is false gets zeros."""
        if not self.guard:
            return instruction
        zeros = "".join(f"mov.{register} {result}, 0; " for result in self.results)
        return f"{zeros}@{self.guard} {instruction}"


def _vector(registers: list[str]) -> str:
    return f"{{{', '.join(registers)}}}"


def transfer(access: Access, operands: Operands, scope: str | None) -> str:
    """A load if there are results, and otherwise a store.

    `scope` is who must see a global one. With none, the access is plain.
    """
    orders = {"global": f"relaxed.{scope}.", "shared": "volatile."} if scope else {}
    place = orders.get(access.space, "") + access.space
    registers = operands.results or operands.data
    bits = 8 * access.size // len(registers)
    shape = f"v{len(registers)}.u{bits}" if registers[1:] else f"u{bits}"
    data = _vector(registers) if registers[1:] else registers[0]
    if operands.results:
        load = f"ld.{place}.{shape} {data}, {operands.address};"
        return operands.predicated(load, f"b{max(bits, 16)}")
    return operands.predicated(f"st.{place}.{shape} {operands.address}, {data};")


def matrices(access: Access, operands: Operands) -> str:
    registers = operands.results or operands.data
    shape = f"sync.aligned.m8n8.x{len(registers)}{'.trans' * bool(access.mode)}.shared.b16"
    if operands.results:
        return f"ldmatrix.{shape} {_vector(registers)}, {operands.address};"
    return f"stmatrix.{shape} {operands.address}, {_vector(registers)};"


def copy_async(load: Access, store: Access, operands: Operands, may_skip: bool) -> str:
    """The data are the shared address and, if `may_skip`, whether to read the source.

    It goes through L1, as the simulator's does. `.cg` is no faster, and is counted differently.
    """
    target = f"[{operands.data[0]}+{store.offset}]"
    copy = f"cp.async.ca.shared.global {target}, {operands.address}, {load.size}"
    if may_skip:
        return f"not.pred p0, {operands.data[1]}; " + operands.predicated(f"{copy}, p0;")
    return operands.predicated(f"{copy};")


def is_routine(access: Access, dtype: DType) -> bool:
    """Whether the card has no instruction for an atomic, which then takes a loop of swaps."""
    if access.mode in ("exchange", "cas"):
        return dtype.itemsize < 4
    return access.mode in ("min", "max") and dtype in WIDE_FLOATS


def is_one_atomic(access: Access, dtype: DType) -> bool:
    """Whether the card counts a global atomic as just that. The assembler loops on 16-bit adds."""
    return not (access.mode in ("load", "store") or dtype in HALVES or is_routine(access, dtype))


def atomic(access: Access, dtype: DType, operands: Operands) -> str:
    """A routine needs a result, even an unused one."""
    mode = access.mode
    if mode in ("load", "store"):
        return transfer(access, operands, "gpu")
    if is_routine(access, dtype):
        return _swap_loop(access, dtype, operands)
    if mode.startswith("add"):
        number = type_name(dtype) if dtype in FLOATS else f"u{8 * dtype.itemsize}"
        operation = f"add{'.noftz' * (dtype in HALVES)}.{number}"
    elif mode in ("min", "max"):
        operation = f"{mode}.{type_name(dtype)}"
    else:
        operation = f"{mode.replace('exchange', 'exch')}.{bits_name(dtype)}"
    listed = ", ".join([*operands.results, operands.address, *reversed(operands.data)])
    name = "atom" if operands.results else "red"
    return operands.predicated(f"{name}.{access.space}.{operation} {listed};", bits_name(dtype))


def _swap_loop(access: Access, dtype: DType, operands: Operands) -> str:
    """Guess the word that holds the element, and swap until the guess was right."""
    r, word = ("x", "b64") if dtype.itemsize == 8 else ("w", "b32")
    at, pointer = ("x9", "64") if access.space == "global" else ("w9", "32")
    guess, new, seen, value = f"{r}0", f"{r}1", f"{r}2", operands.data[0]
    start = f"add.s{pointer} {at}, {operands.base}, {operands.offset}; mov.{word} {guess}, 0; "
    if dtype.itemsize >= 4:
        update = f"{access.mode}.{type_name(dtype)} {new}, {guess}, {value}; "
        end = f"mov.{word} $0, {guess}; "
    else:
        bits = 8 * dtype.itemsize
        start += (
            f"cvt.u32.u{pointer} w3, {at}; and.b32 w3, w3, 3; shl.b32 w3, w3, 3; "
            f"and.b{pointer} {at}, {at}, -4; cvt.u32.u16 w4, {value}; "
        )
        update = f"bfe.u32 w5, w0, w3, {bits}; bfi.b32 w1, w4, w0, w3, {bits}; "
        if access.mode == "cas":
            update += (
                f"cvt.u32.u16 w6, {operands.data[1]}; setp.eq.u32 p0, w5, w6; "
                "selp.b32 w1, w1, w0, p0; "
            )
        end = "cvt.u16.u32 $0, w5; "
    skip = f"mov.{bits_name(dtype)} $0, 0; @!{operands.guard} bra DONE; " * bool(operands.guard)
    return (
        f"{skip}{start}AGAIN: {update}atom.{access.space}.cas.{word} {seen}, [{at}], {guess}, "
        f"{new}; setp.ne.{word} p0, {seen}, {guess}; mov.{word} {guess}, {seen}; @p0 bra AGAIN; "
        f"{end}{'DONE:' * bool(skip)}"
    )
