"""Loads, stores, atomics and fences. What an address points to is worked out afterwards."""

from __future__ import annotations

from collections.abc import Sequence

from gpusim.ir import ops
from gpusim.ir.build import defined_by
from gpusim.ir.nodes import TRUE, Constant, Value, constant
from gpusim.ir.types import BOOL, I32, I64, U8, U16, U32, UNSIGNED, DType
from gpusim.ptx.emitter import Emitter, Request
from gpusim.ptx.instructions.bits import defined_or_zero
from gpusim.ptx.instructions.table import BITS, BYTES, HALVES, INTEGERS, REALS, instruction
from gpusim.ptx.pointers import GENERIC_BASES, is_in_window
from gpusim.ptx.statements import Address, Operand, Pointer, Register, Slot
from gpusim.ptx.symbols import TYPES, VECTORS

_PARAMETER_SPACES = ("param", "param::entry", "param::func")
_SPACES = ("global", "shared", "shared::cta", "local", "const", *_PARAMETER_SPACES)
_BLOCK_SCOPES = ("cta", "cluster")  # without clusters, each block is one
_SCOPES = (*_BLOCK_SCOPES, "gpu", "sys")
_CACHING = ("ca", "cs", "lu", "wb", "wt")
_MOVED = (*BYTES, *BITS, *INTEGERS, *REALS)
_ATOMICS = {"exch": "exchange", "inc": "increment", "dec": "decrement"}


def _skips_l1(e: Emitter) -> bool:
    return bool(e.take("cg", "cv"))


def _space(e: Emitter) -> str:
    """Empty for a generic address. Advice to the caches is taken too."""
    if e.take("L2::cache_hint") and e.operands:
        e.operands.pop()
    e.modifiers[:] = [m for m in e.modifiers if m[:4] not in ("L1::", "L2::") and m not in _CACHING]
    return e.take(*_SPACES).partition("::")[0]


def _bracketed(e: Emitter, operand: Operand) -> Address:
    if not isinstance(operand, Address):
        raise e.refuse("needs an address in square brackets")
    return operand


def _to_generic(e: Emitter, address: Value, space: str) -> Value:
    return e.op("add", e.convert(address, I64), GENERIC_BASES.get(space, 0))


def _address(e: Emitter, operand: Operand, space: str) -> Value:
    place = _bracketed(e, operand)
    base = place.base
    if isinstance(base, Pointer):
        if space not in ("", base.variable.space):
            raise e.refuse(f"names {base.variable.name}, which is in {base.variable.space} memory")
        address = e.address_of(base)
        address = address if space else _to_generic(e, address, base.variable.space)
    else:
        address = e.read(base, I32 if space in GENERIC_BASES else I64)
    return e.op("add", address, place.offset) if place.offset else address


def _fence(e: Emitter, needed: bool, block_scope: bool) -> None:
    if needed:
        with e.into(e.nodes if e.guard is TRUE else e.branch(e.guard).then):
            e.emit("fence", detail="block" if block_scope else None)


def _transfer(e: Emitter) -> tuple[Request, str, DType, int]:
    """A load's or store's request, ordering, type and number of elements."""
    skips_l1 = _skips_l1(e)
    space, order = _space(e), e.take("weak", "volatile", "relaxed", "acquire", "release")
    narrow, _ = e.take(*_SCOPES) in _BLOCK_SCOPES, e.take("mmio")
    count, dtype = VECTORS.get(e.take("v2", "v4", "v8"), 1), e.dtype(*_MOVED)
    if count * dtype.itemsize > 16:
        raise e.refuse("moves more than 16 bytes, which is not supported")
    mode = "volatile" if order not in ("", "weak") else ""
    if e.take("nc") or e.statement.name == "ldu":
        mode = "invariant"
    e.expect(2)
    hints = {"block_scope": narrow, "skips_l1": skips_l1, "may_unroll": not e.statement.rolled}
    request = Request(space, count * dtype.itemsize, dtype, mode, **hints)
    return request, order, dtype, count


def _in_words(e: Emitter, words: Sequence[Value], offset: int, size: int) -> list[Value]:
    """`size` bytes from `offset`, in units of at most four."""
    each, unit = words[0].dtype.itemsize if words else 1, min(size, 4)
    if offset < 0 or offset % unit or offset + size > each * len(words):
        raise e.refuse("reaches outside its parameter, or is misaligned")
    held = words[offset // each : (offset + size - 1) // each + 1]
    return e.regroup(held, UNSIGNED[unit])[offset % each // unit :][: size // unit]


def _known_parameter(e: Emitter, place: Address, size: int) -> list[Value] | None:
    """The bytes at an address in a parameter, unless that is known only at run time."""
    base = place.base
    if isinstance(base, Slot):
        return _in_words(e, [e.held(word) for word in base.words], place.offset, size)
    if isinstance(base, Pointer) and base.variable.space == "param":
        start = e.code.offsets[base.variable]
    elif isinstance(base, Register) and e.held(base) in e.parameter_offsets:
        start = e.parameter_offsets[e.held(base)]
    else:
        return None
    start += place.offset
    if size == 8 and not start % 8 and 0 <= start < e.code.parameter_bytes:
        return [e.regions.words[start // 8]]
    return _in_words(e, e.regions.words, start, size)


def _fetch(e: Emitter, request: Request, address: Value, guard: Value) -> list[Value]:
    words = [Value(UNSIGNED[min(request.size, 4)]) for _ in range(0, request.size, 4)]
    e.emit("load", (address, guard), tuple(words), request)
    return words


@instruction("ld", "ldu")
def _load(e: Emitter) -> None:
    request, order, dtype, count = _transfer(e)
    target, source = e.operands
    words = _known_parameter(e, _bracketed(e, source), request.size)
    words = words or _fetch(e, request, _address(e, source, request.space), e.guard)
    _fence(e, order == "acquire", request.block_scope)
    for register, value in zip(e.parts(target, count), e.regroup(words, dtype), strict=True):
        e.write(register, value)


def _store_in_slot(e: Emitter, slot: Slot, offset: int, data: list[Value], size: int) -> None:
    old = [e.held(word) for word in slot.words]
    _in_words(e, old, offset, size)
    if size < 4:
        parts = e.regroup([old[offset // 4]], data[0].dtype)
        parts[offset % 4 // size] = data[0]
        data = e.regroup(parts, U32)
    for register, word in zip(slot.words[offset // 4 :], data, strict=False):
        e.write(register, word)


@instruction("st")
def _store(e: Emitter) -> None:
    request, order, dtype, count = _transfer(e)
    place, source = _bracketed(e, e.operands[0]), e.operands[1]
    values = [e.read(part, dtype) for part in e.parts(source, count)]
    values = [defined_or_zero(value) for value in values] if count > 1 else values
    data = e.regroup(values, UNSIGNED[min(request.size, 4)])
    if isinstance(place.base, Slot):
        _store_in_slot(e, place.base, place.offset, data, request.size)
    elif request.space in ("const", "param"):
        raise e.refuse("writes to memory that is constant")
    else:
        _fence(e, order == "release", request.block_scope)
        e.emit("store", (_address(e, place, request.space), e.guard, *data), (), request)


@instruction("atom", "red")
def _atomic(e: Emitter) -> None:
    """Each element of a vector or a packed pair is an atomic of its own, as PTX has it."""
    space, order = _space(e), e.take("relaxed", "acquire", "release", "acq_rel")
    narrow, _ = e.take(*_SCOPES) in _BLOCK_SCOPES, e.take("noftz")
    name = e.need("add", "min", "max", "and", "or", "xor", "cas", *_ATOMICS)
    count, type_name = VECTORS.get(e.take("v2", "v4", "v8"), 1), e.need(*BITS, *INTEGERS, *REALS)
    mode, dtype = _ATOMICS.get(name, name), TYPES[type_name.removesuffix("x2")]
    if dtype not in ops.ATOMIC_UPDATES.get(mode, (dtype,)) or space not in ("", "global", "shared"):
        raise e.refuse("is not supported for this type or state space")
    has_result = e.statement.name == "atom"
    operands = e.expect(2 + has_result + (name == "cas"))
    address = _address(e, operands[has_result], space)
    columns = [
        e.regroup([e.read(part, TYPES[type_name]) for part in e.parts(operand, count)], dtype)
        for operand in reversed(operands[has_result + 1 :])
    ]
    _fence(e, order in ("release", "acq_rel"), narrow)
    request = Request(space, dtype.itemsize, dtype, mode, block_scope=narrow)
    olds = [Value(dtype) for _ in columns[0]]
    for index, (old, *data) in enumerate(zip(olds, *columns, strict=True)):
        args = (e.op("add", address, index * dtype.itemsize) if index else address, e.guard, *data)
        e.emit("atomic", args, (old,), request)
    _fence(e, order in ("acquire", "acq_rel"), narrow)
    olds = e.regroup(olds, U32) if type_name in HALVES[2:] else olds
    for register, old in zip(e.parts(operands[0], count) if has_result else (), olds, strict=False):
        e.write(register, old)


@instruction("membar", "fence", takes_guard=False)
def _order(e: Emitter) -> None:
    e.take("sc", "acq_rel", "acquire", "release"), e.expect(0)
    _fence(e, True, e.need("gl", *_SCOPES) in _BLOCK_SCOPES)


@instruction("cvta")
def _convert_address(e: Emitter) -> None:
    to_space, space = e.take("to"), e.need(*_SPACES).partition("::")[0]
    e.need("u64")
    (address,) = e.sources(I64)
    base = GENERIC_BASES.get(space, 0)
    e.result(e.op("add", address, -base if to_space else base) if base else address)


@instruction("isspacep")
def _test_space(e: Emitter) -> None:
    space = e.need("global", "shared", "shared::cta", "local").partition("::")[0]
    (address,) = e.sources(I64)
    inside = {name: is_in_window(e, address, name) for name in GENERIC_BASES}
    e.result(inside.get(space) or e.negate(e.op("or", *inside.values())))


@instruction("createpolicy")
def _cache_policy(e: Emitter) -> None:
    e.modifiers.clear()
    e.write((*e.operands, 0)[0], constant(I64, 0))


@instruction("ldmatrix", "stmatrix", takes_guard=False)
def _matrices(e: Emitter) -> None:
    e.need("sync"), e.need("aligned"), e.need("m8n8"), e.need("b16")
    count, mode = int(e.need("x1", "x2", "x4")[1]), "transposed" * bool(e.take("trans"))
    loads = e.statement.name == "ldmatrix"
    vector, place = e.expect(2)[:: 1 if loads else -1]
    space = e.take("shared", "shared::cta")[:6]
    address = e.convert(_address(e, place, space), I32)
    request, registers = Request("shared", 16, U16, mode, lanes=8 * count), e.parts(vector, count)
    if loads:
        words = [Value(U32) for _ in registers]
        e.emit("load_matrix", (address, TRUE), tuple(words), request)
        for register, word in zip(registers, words, strict=True):
            e.write(register, word)
    else:
        e.emit("store_matrix", (address, TRUE, *(e.read(r, U32) for r in registers)), (), request)


def _constant(e: Emitter, operand: Operand) -> int:
    value = e.read(operand, U32)
    if not isinstance(value, Constant):
        raise e.refuse("needs a constant here")
    return value.bits


def _copy_async(e: Emitter) -> None:
    e.need("shared", "shared::cta")
    skips_l1 = _skips_l1(e)
    if _space(e) != "global" or len(e.operands) not in (3, 4):
        raise e.refuse("takes a shared address, a global one, a size, and perhaps how much to read")
    target, source = _address(e, e.operands[0], "shared"), _address(e, e.operands[1], "global")
    size, limit = _constant(e, e.operands[2]), (*e.operands[3:], e.operands[2])[0]
    if size not in (4, 8, 16):
        raise e.refuse(f"moves 4, 8 or 16 bytes, not {size}")
    read = Request("global", size, U32, "async", skips_l1=skips_l1)
    requests = (read, Request("shared", size, U32, "async"))
    if isinstance(limit, Register) and limit.dtype == BOOL:
        e.emit("copy_async", (source, e.negate(e.held(limit)), target), (), requests)
        return
    wanted = e.read(limit, I32)
    choice = defined_by(wanted, "select")
    amounts = {each.bounds for each in (choice.args[1:] if choice else (wanted,))}
    args = (source, e.op("ne", wanted, 0), target)
    if amounts <= {(0, 0), (size, size)}:
        e.emit("copy_async", args, (), requests)
        return
    # A copy that stops part of the way is done at once, byte by byte.
    fork = e.branch(e.op("and", args[1], e.op("lt", wanted, size)))
    with e.into(fork.otherwise):
        e.emit("copy_async", args, (), requests)
    with e.into(fork.then):
        for at in range(size):
            inside = e.op("lt", at, wanted)
            data = _fetch(e, Request("global", 1, U8), e.op("add", source, at), inside)
            e.emit("store", (e.op("add", target, at), TRUE, *data), (), Request("shared", 1, U8))


@instruction("cp", takes_guard=False)
def _copy(e: Emitter) -> None:
    e.need("async")
    action = e.take("commit_group", "wait_group", "wait_all")
    if not action:
        _copy_async(e)
        return
    e.expect(int(action == "wait_group"))
    if action != "wait_group":
        e.emit("async_commit")
    if action != "commit_group":
        e.emit("async_wait", detail=_constant(e, (*e.operands, 0)[0]))
