"""The structured IR as text, and as a key that identifies it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator

from gpusim.errors import user_frame
from gpusim.ir.details import Access, Report
from gpusim.ir.nodes import Constant, Function, If, Instr, Jump, Loop, Node, Parameter, Value, walk
from gpusim.ir.types import BOOL


class Names:
    """Numbers values and jump targets in the order in which they are met."""

    def __init__(self) -> None:
        self.numbers: dict[object, int] = {}

    def number(self, thing: object) -> int:
        return self.numbers.setdefault(thing, len(self.numbers))

    def use(self, *values: Value) -> str:
        return ", ".join(map(self._name, values))

    def define(self, *values: Value) -> str:
        return ", ".join(f"{self._name(value)}: {value.dtype.name}" for value in values)

    def _name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return str(bool(value.bits) if value.dtype == BOOL else value.number)
        return f"arg{value.index}" if isinstance(value, Parameter) else f"%{self.number(value)}"


def _instruction(instr: Instr, names: Names) -> str:
    detail = instr.detail
    if isinstance(detail, Access):
        detail = ".".join(filter(None, [detail.space, str(detail.size), detail.mode]))
    elif isinstance(detail, Report):
        detail = detail.kind
    op = f"{instr.op}.{detail}" if isinstance(detail, str | int) else instr.op
    text = f"{op} {names.use(*instr.args)}".rstrip()
    if instr.results:
        text = f"{names.define(*instr.results)} = {text}"
    return f"{text:<56}  # line {user_frame(instr.stack).line}"


def _lines(nodes: list[Node], names: Names, indent: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Instr):
            yield indent + _instruction(node, names)
        elif isinstance(node, Jump):
            if node.target is None:
                yield f"{indent}exit"
            else:
                verb = "repeat" if isinstance(node.target, Loop) else "leave"
                yield f"{indent}{verb} @{names.number(node.target)}({names.use(*node.args)})"
        elif isinstance(node, If):
            yield f"{indent}if {names.use(node.condition)}:"
            yield from _lines(node.then, names, indent + "  ")
            if node.otherwise:
                yield f"{indent}else:"
                yield from _lines(node.otherwise, names, indent + "  ")
        else:
            label = f"@{names.number(node)}({names.define(*node.values)})"
            if isinstance(node, Loop):
                yield f"{indent}loop {label} from ({names.use(*node.initial)}):"
            else:
                yield f"{indent}scope {label}:"
            yield from _lines(node.body, names, indent + "  ")


def listing(function: Function) -> str:
    names = Names()
    header = f"kernel {function.name}({names.define(*function.parameters)}):"
    return "\n".join([header, *_lines(function.body, names, "  ")])


def fingerprint(function: Function) -> Hashable:
    """Equal for two functions only if they lower to the same program."""
    numbers: dict[object, int] = defaultdict(itertools.count().__next__)
    number = numbers.__getitem__

    def uses(values: tuple[Value, ...]) -> Hashable:
        return tuple([(v.dtype, v.bits) if type(v) is Constant else numbers[v] for v in values])

    def defines(values: tuple[Value, ...]) -> Hashable:
        return tuple([(numbers[value], value.dtype, value.bounds) for value in values])

    parts: list[Hashable] = [function.shared_bytes, function.local_bytes]
    parts.append(defines(tuple(function.parameters)))
    for node in walk(function.body):
        if isinstance(node, Instr):
            operands = uses(node.args + node.witnesses)
            parts.append((node.op, operands, defines(node.results), node.detail, node.stack))
        elif isinstance(node, Jump):
            parts.append((node.target and number(node.target), uses(node.args), node.stack))
        elif isinstance(node, If):
            shape = (len(node.then), len(node.otherwise))
            parts.append((uses((node.condition,)), shape, node.stack))
        else:
            start = (uses(node.initial), node.stack) if isinstance(node, Loop) else None
            parts.append((number(node), defines(node.values), len(node.body), start))
    return tuple(parts)
