"""The launches that stand for the whole catalog in a cross-check."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.errors import LaunchError
from gpusim.machines import Machine
from primitives import catalog

_DTYPES = ("uint8", "float16", "bfloat16", "int32", "float64")
_SIZES = 2  # the leading parameters of an entry say how much data there is


@dataclass(frozen=True)
class Recipe:
    """An entry with a value for every parameter. One that is `derived` the entry may refuse."""

    entry: str
    machine: Machine
    settings: Mapping[str, Any]
    derived: bool = False

    @classmethod
    def of(cls, entry: catalog.Entry, machine: Machine, settings: Mapping[str, Any]) -> Recipe:
        return cls(entry.name, machine, {**entry.parameters, **settings})

    def case(self) -> catalog.Case:
        return catalog.find(self.entry).case(self.machine, **self.settings)

    def varied(self, **settings: Any) -> Recipe:
        return Recipe(self.entry, self.machine, {**self.settings, **settings}, derived=True)

    @property
    def source(self) -> dict[str, Any]:
        """For a recording."""
        settings = {
            name: value if isinstance(value, int | float | str) else np.dtype(value).name
            for name, value in self.settings.items()
        }
        return {"entry": self.entry, "settings": settings}


def _blocks(recipe: Recipe) -> float:
    try:
        return int(np.prod(recipe.case().grid))
    except LaunchError:
        return math.inf


def _one_block(recipe: Recipe) -> Recipe:
    """With its sizes lowered, by powers of two, for as long as that saves blocks."""
    sizes = [name for name, value in recipe.settings.items() if type(value) is int][:_SIZES]
    for name in sizes:
        lower = [1 << bit for bit in range(recipe.settings[name].bit_length())]
        for smaller in (recipe.varied(**{name: size}) for size in reversed(lower)):
            if _blocks(recipe) == 1:
                break
            recipe = min(recipe, smaller, key=_blocks)
    return recipe


def recipes_for(entry: catalog.Entry, machine: Machine) -> Iterator[Recipe]:
    """The defaults, the variants, those in other types, and those cut down to one block."""
    variants = [Recipe.of(entry, machine, settings) for settings in entry.variants]
    found = [Recipe.of(entry, machine, {}), *variants]
    if variants and "dtype" in entry.parameters:
        found += [variants[i % len(variants)].varied(dtype=t) for i, t in enumerate(_DTYPES)]
    found += map(_one_block, variants)
    distinct: dict[str, Recipe] = {}
    for recipe in found:
        distinct.setdefault(str(recipe.source), recipe)
    return iter(distinct.values())
