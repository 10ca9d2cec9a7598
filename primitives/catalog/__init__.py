"""Runnable examples of the primitives. Each module of this package registers its own.

case = catalog.find("transpose").case("mi300x", pitch=33)
print(case.run())
assert case.mismatch() is None
"""

import importlib
import pkgutil

from primitives.catalog.registry import ENTRIES, Case, Entry, entry, find, require, sample

__all__ = ["ENTRIES", "Case", "Entry", "entry", "find", "require", "sample"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
