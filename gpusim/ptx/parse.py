"""From PTX text to its syntax."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from gpusim.errors import CompileError, Frame
from gpusim.ir.types import to_bits
from gpusim.ptx import syntax
from gpusim.ptx.syntax import Declaration, Group, Name, Real, Routine, Term, Unit

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "&": operator.and_,
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> (b & 63),
}
_EXPECTED = {"SEMICOLON": "';'", "COMMA": "','", "RPAR": "')'", "RSQB": "']'", "RBRACE": "'}'"}
_DEBUG_STRING = re.compile(r"([\w$]+):((?:\s*\.b8[ \t]+\d{1,3}(?:,\d{1,3})*)+)")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")


class _MalformedError(Exception):
    """Its arguments are the token at fault and the cause."""


def _integer(token: str) -> int:
    digits = token.removesuffix("U")
    return int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)


def _unescape(quoted: str) -> str:
    """Compilers spell a path's bytes beyond ASCII in octal."""

    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8)]) if found[1][1:] else found[1]

    return os.fsdecode(_ESCAPE.sub(byte, quoted[1:-1].encode()))


def _line(token: Token) -> int:
    return token.line or 0


@v_args(inline=True)
class _Syntax(Transformer[Token, Any]):
    """A method for each rule of the grammar."""

    def start(self, _: Any, *items: Any) -> tuple[Any, ...]:
        return items

    def address_size(self, bits: Token) -> None:
        if bits != "64":
            raise _MalformedError(bits, "only 64-bit addresses are supported")

    def source(self, number: Token, path: Token, *_: Token) -> dict[int, str]:
        return {_integer(number): _unescape(path)}

    def alias(self, name: Token, original: Token) -> tuple[str, str]:
        return str(name), str(original)

    def routine(self, *parts: Any) -> Routine:
        body = parts[-1] if isinstance(parts[-1], list) else None
        *linkage, kind, results, name, parameters, tuning = parts if body is None else parts[:-1]
        attributes, signature = dict(linkage) | tuning, (results or [], parameters or [])
        return Routine(str(name), kind == ".entry", attributes, *signature, body, name.line)

    def parameters(self, *parameters: Declaration) -> list[Declaration]:
        return list(parameters)

    def parameter(self, *parts: Any) -> Declaration:
        return self.variables(*parts)[0]

    def tuning(self, *attributes: Any) -> dict[str, tuple[int, ...]]:
        return dict(attributes)

    def variables(self, *parts: Any) -> list[Declaration]:
        attributes: dict[str, tuple[int, ...]] = dict(
            part for part in parts if isinstance(part, tuple)
        )
        if "ptr" in attributes:  # what follows describes the memory that it points to
            attributes = dict(list(attributes.items())[: list(attributes).index("ptr") + 1])
        named = (part for part in parts if isinstance(part, Declaration))
        return _Declarations(replace(each, attributes=attributes) for each in named)

    def attribute(self, word: Token, *numbers: Token) -> tuple[str, tuple[int, ...]]:
        return word[1:], tuple(map(_integer, numbers))

    def declarator(self, name: Token, count: Token | None, *rest: Any) -> Declaration:
        *extents, initial = rest
        if not all(isinstance(extent, int) and extent >= 0 for extent in extents):
            raise _MalformedError(name, f"the size of {name} is not a whole number")
        registers = None if count is None else _integer(count)
        return Declaration(str(name), {}, tuple(extents), registers, initial, _line(name))

    def extent(self, size: Term | None) -> Term:
        return 0 if size is None else size

    def block(self, *statements: Any) -> syntax.Body:
        body: syntax.Body = []
        for statement in statements:
            if isinstance(statement, _Declarations):
                body += statement
            else:
                body.append(statement)
        return body

    def label(self, name: Token) -> syntax.Label:
        return syntax.Label(str(name), _line(name))

    def location(self, text: Token) -> syntax.Location:
        here, *inlining = (part.split() for part in text.split(","))
        file, line, column = map(int, here[1:])
        if not inlining:
            return syntax.Location((file, line, column), "", None)
        outer_file, outer_line, outer_column = map(int, inlining[1][1:])
        outer = (outer_file, outer_line, outer_column)
        return syntax.Location((file, line, column), inlining[0][1], outer)

    def targets(self, *names: Token) -> syntax.BranchTargets:
        return syntax.BranchTargets(tuple(map(str, names)))

    def instruction(self, guard: Any, name: Token, rest: str, *operands: Term) -> Any:
        return syntax.Instruction(f"{name}{rest}", operands, guard, _line(name))

    def modifiers(self, *words: Token) -> str:
        return "".join(words)

    def either(self, first: Term, second: Term) -> Term:
        if isinstance(first, int) and isinstance(second, int):
            return first | second
        return Group("|", (first, second))

    def vector(self, *items: Term) -> Group:
        return Group("{", items)

    def address(self, *items: Term) -> Group:
        return Group("[", items)

    def parenthesised(self, *items: Term) -> Term:
        return items[0] if len(items) == 1 and isinstance(items[0], int) else Group("(", items)

    def binary(self, left: Term, sign: Token, right: Term) -> Term:
        if isinstance(right, int) and isinstance(left, int) and (right or sign != "/"):
            result = _OPERATORS[sign](left, right)
            return result if abs(result) >> 64 == 0 else result % (1 << 64)
        if isinstance(right, int) and isinstance(left, Name) and sign in "+-":
            return Name(left.text, _OPERATORS[sign](left.offset, right))
        raise _MalformedError(sign, f"'{sign}' does not give a constant here")

    def signed(self, sign: Token, term: Term) -> Term:
        if isinstance(term, int):
            return {"+": term, "-": -term, "~": ~term, "!": int(not term)}[sign]
        if isinstance(term, Real) and sign in "+-":
            return Real(term.bits ^ (sign == "-") << 8 * term.size - 1, term.size)
        if isinstance(term, Name) and sign == "!":
            return Group("!", (term,))
        raise _MalformedError(sign, f"'{sign}' cannot be applied to this operand")

    def name(self, name: Token) -> Term:
        return 32 if name == "WARP_SZ" else Name(str(name))

    def generic(self, function: Token, name: Token) -> Name:
        if function != "generic":
            raise _MalformedError(function, f"{function}(...) is not an operand")
        return Name(str(name))

    def integer(self, token: Token) -> int:
        return _integer(token)

    def real(self, token: Token) -> Real:
        if token.type == "BITS":
            return Real(int(token[2:], 16), len(token) // 2 - 1)
        return Real(to_bits(np.float64(token)), 8)


class _Declarations(list[Declaration]):
    """Those of one statement, as against a nested block."""


@cache
def _parser() -> Lark:
    return Lark.open(
        "grammar.lark", __file__, parser="lalr", transformer=_Syntax(), g_regex_flags=re.ASCII
    )


def _describe(error: UnexpectedInput, text: str) -> str:
    if not isinstance(error, UnexpectedToken):
        return f"unexpected {text[error.pos_in_stream or 0]!r}"
    if set(error.accepts) == {"_VERSION"}:
        return "PTX starts with a .version directive"
    found = "end of the text" if error.token.type == "$END" else repr(error.token[:40])
    wanted = [spelling for name, spelling in _EXPECTED.items() if name in error.accepts]
    return f"unexpected {found}" + (f"; expected {' or '.join(wanted)}" if wanted else "")


def _add(unit: Unit, symbol: Routine | Declaration) -> None:
    """A definition wins over a declaration."""
    is_defined = symbol.body is not None if isinstance(symbol, Routine) else True
    if (is_defined and "extern" not in symbol.attributes) or symbol.name not in unit.symbols:
        unit.symbols[symbol.name] = symbol


def _rolled_lines(text: str) -> set[int]:
    """Those from each "nounroll" pragma to the next label."""
    lines, inside = set(), False
    for number, line in enumerate(text.split("\n"), 1):
        inside = '"nounroll"' in line or (inside and not line.rstrip().endswith(":"))
        if inside:
            lines.add(number)
    return lines


def parse(text: str, file: str) -> Unit:
    """The items of a text are routines, lists of variables, source files, aliases and sections."""
    try:
        items: Any = _parser().parse(text)
    except (UnexpectedInput, _MalformedError) as error:
        is_grammar = isinstance(error, UnexpectedInput)
        place: Any = error if is_grammar else error.args[0]
        cause = _describe(place, text) if is_grammar else error.args[1]
        message = f"malformed PTX at line {place.line}, column {place.column}: {cause}"
        raise CompileError(message, (Frame(file, place.line, ""),)) from None
    unit = Unit(file, rolled=_rolled_lines(text))
    for item in items:
        if isinstance(item, Routine | list):
            for symbol in item if isinstance(item, list) else [item]:
                _add(unit, symbol)
        elif isinstance(item, dict):
            unit.sources |= item
        elif isinstance(item, tuple) and item[1] in unit.symbols:
            unit.symbols[item[0]] = unit.symbols[item[1]]
        elif isinstance(item, Token) and ".debug_str" in item[:32]:
            for label, data in _DEBUG_STRING.findall(item):
                codes = re.findall(r"\b\d+", data)
                unit.strings[label] = "".join(map(chr, map(int, codes))).rstrip("\0")
    return unit
