"""Which routines call which, before any is inlined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from gpusim.ptx import symbols, syntax
from gpusim.ptx.symbols import Linked
from gpusim.ptx.syntax import Declaration, Group, Instruction, Name, Routine, Term, Unit

Sizes = tuple[tuple[int, ...], ...]
"""The words of a call's results, and of its arguments."""


def _items(body: syntax.Body) -> Iterator[Instruction | Declaration]:
    for item in body:
        if isinstance(item, list):
            yield from _items(item)
        elif isinstance(item, Instruction | Declaration):
            yield item


def _names(terms: Iterable[Term | None]) -> Iterator[str]:
    for term in terms:
        if isinstance(term, Name):
            yield term.text
        elif isinstance(term, Group):
            yield from _names(term.items)


def split_call(operands: tuple[Term, ...]) -> tuple[tuple[Term, ...], Term, tuple[Term, ...]]:
    """A call's results, its function and its arguments."""
    results = operands[0].items if operands and isinstance(operands[0], Group) else None
    function, arguments, *_ = (*operands[results is not None :], Group("(", ()), Group("(", ()))
    listed = (arguments,) if isinstance(arguments, int) else getattr(arguments, "items", ())
    return results or (), function, listed


class CallGraph:
    def __init__(self, linked: Linked) -> None:
        self.linked = linked
        self.homes = {
            symbol: unit
            for unit in linked.units
            for symbol in unit.symbols.values()
            if isinstance(symbol, Routine) and symbol.body is not None
        }
        self._callees: dict[Routine, list[list[Routine]]] = {}
        self._sizes: dict[Routine, int] = {}

    def _routine(self, name: str, unit: Unit) -> Routine | None:
        symbol, _ = self.linked.find(name, unit) or (None, None)
        return symbol if isinstance(symbol, Routine) else None

    @cached_property
    def pointed_to(self) -> list[Routine]:
        """The functions whose address is taken anywhere."""
        mentions = [
            (unit, [symbol.initial])
            for unit in self.linked.units
            for symbol in unit.symbols.values()
            if isinstance(symbol, Declaration)
        ]
        for routine, unit in self.homes.items():
            moves = (i for i in _items(routine.body or []) if isinstance(i, Instruction))
            mentions += [(unit, [*i.operands]) for i in moves if i.opcode.startswith("mov")]
        found = (self._routine(name, unit) for unit, terms in mentions for name in _names(terms))
        return [each for each in dict.fromkeys(found) if each and each.body and not each.is_kernel]

    def sizes_of(self, routine: Routine) -> Sizes:
        return tuple(
            tuple(-(-symbols.describe(each, self.homes[routine]).size // 4) for each in listed)
            for listed in (routine.results, routine.parameters)
        )

    def callees(self, routine: Routine) -> list[list[Routine]]:
        """For each of its calls, the functions that may be called."""
        if routine not in self._callees:
            self._callees[routine] = calls = []
            for item in _items(routine.body or []):
                if isinstance(item, Instruction) and item.opcode.startswith("call"):
                    results, function, arguments = split_call(item.operands)
                    named = self._routine(getattr(function, "text", ""), self.homes[routine])
                    calls.append([named] if named else self._taking(len(results), len(arguments)))
        return self._callees[routine]

    def _taking(self, results: int, arguments: int) -> list[Routine]:
        counts = (results, arguments)
        return [f for f in self.pointed_to if (len(f.results), len(f.parameters)) == counts]

    def is_recursive(self, routine: Routine) -> bool:
        pending, seen = [routine], set[Routine]()
        while pending:
            fresh = {callee for call in self.callees(pending.pop()) for callee in call} - seen
            pending += fresh
            seen |= fresh
        return routine in seen

    def size(self, routine: Routine) -> int:
        """About its instructions, with its calls inlined."""
        if routine not in self._sizes:
            self._sizes[routine] = 0  # a recursive call adds nothing
            inlined = sum(self.size(callee) for call in self.callees(routine) for callee in call)
            self._sizes[routine] = sum(1 for _ in _items(routine.body or [])) + inlined
        return self._sizes[routine]
