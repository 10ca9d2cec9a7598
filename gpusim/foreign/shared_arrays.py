"""The shapes and types of `__shared__` arrays, which PTX declares as bytes, from their C++."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable

from gpusim.foreign.signatures import NUMBERS, source_around
from gpusim.ir.types import DType
from gpusim.ptx import names
from gpusim.ptx.symbols import Variable
from gpusim.ptx.translate import Entry

_MOST_LOOKUPS = 64  # of names, for one extent
_LONGEST = 200  # characters of an expression
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: lambda a, b: a << min(b, 32),
    ast.RShift: operator.rshift,
}


def _template_arguments(entry: Entry, before: str, after: str) -> dict[str, str]:
    """By the names in the last `template <...>` ahead of the kernel's name."""
    name = names.plain(entry.routine.name)
    heading = before + after.partition(name)[0]
    declared = re.split(r"\btemplate\s*<", heading)[-1]
    given = names.qualified(entry.routine.name).partition(f"{name}<")[2]
    parameters, arguments = (
        names.split_outside_brackets(names.split_outside_brackets(text, ">")[0], ",")
        for text in (declared, given)
    )
    if not given or len(parameters) != len(arguments):
        return {}
    own = (re.split(r"\W+", each.partition("=")[0].strip())[-1] for each in parameters)
    return dict(zip(own, map(str.strip, arguments), strict=True))


class _Constants:
    """Evaluates extents. `text` is the source up to their declaration."""

    def __init__(self, text: str, arguments: dict[str, str]) -> None:
        self.text, self.arguments, self.lookups = text, arguments, 0

    def extent(self, expression: str) -> int:
        """0 if it is not known."""
        self.lookups = 0
        try:
            return max(self._evaluate(expression), 0)
        except (ArithmeticError, LookupError, RecursionError, SyntaxError, ValueError):
            return 0

    def _evaluate(self, expression: str) -> int:
        self.lookups += 1
        if self.lookups > _MOST_LOOKUPS or len(expression) > _LONGEST:
            raise ValueError(expression)
        plain = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", expression)
        return self._value(ast.parse(plain.strip(), mode="eval").body)

    def _value(self, node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](self._value(node.left), self._value(node.right))
        if isinstance(node, ast.Name):
            definition = rf"#define[ \t]+{node.id}[ \t]+(.+)|\b{node.id}\s*=([^=;,][^;,]*)"
            known = self.arguments.get(node.id) or "".join(re.findall(definition, self.text)[-1])
            return self._evaluate(known)
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        raise ValueError(node)


def _fitted(extents: list[int], itemsize: int, array: Variable) -> tuple[int, ...]:
    """Nothing unless they make up the array's size. That settles one that is unknown."""
    if extents.count(0) == 1:
        extents[extents.index(0)] = array.size // itemsize // math.prod(filter(None, extents))
    return tuple(extents) if math.prod(extents) * itemsize == array.size > 0 else ()


def describe(entry: Entry) -> None:
    """Take the first declaration that fits, from the kernel's own line onwards and round."""
    arrays = [v for v in entry.code.variables if v.space == "shared" and v.type_name == "b8"]
    if not arrays:
        return
    before, after = source_around(entry)
    text, arguments = before + after, _template_arguments(entry, before, after)
    for array in arrays:
        pattern = rf"__shared__([^;]*?)\b{re.escape(array.name)}\s*((?:\[[^\];]+\]\s*)+)"
        for found in sorted(re.finditer(pattern, text), key=lambda m: m.start() < len(before)):
            words = (arguments.get(word, word) for word in found[1].split())
            dtype: DType | None = next((NUMBERS[w] for w in words if w in NUMBERS), None)
            constants = _Constants(text[: found.start()], arguments)
            extents = list(map(constants.extent, re.findall(r"\[(.*?)\]", found[2])))
            if not array.extents and (dtype or all(extents)):
                array.extents = _fitted(
                    extents, dtype.itemsize if dtype else array.alignment, array
                )
                array.element = dtype if array.extents else None
