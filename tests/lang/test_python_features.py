"""Python's containers, iterators and newer syntax keep their meaning in a run-time branch."""

import array
import collections
import heapq
import importlib
import io
import itertools
import math
import subprocess
import sys
import types

import numpy as np
import pytest

import gpusim as gs
from tests.support import elementwise

X = np.arange(-20, 50, dtype=np.int32)
needs_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="new in Python 3.15")


def delegating():
    yield from range(9)


ITERATORS = {
    "accumulate": lambda: itertools.accumulate([0] * 9),
    "array": lambda: iter(array.array("i", range(9))),
    "batched": lambda: itertools.batched(range(9), 2),
    "chain": lambda: itertools.chain([1, 1, 1], [2]),
    "combinations": lambda: itertools.combinations(range(4), 2),
    "count": itertools.count,
    "cycle": lambda: itertools.cycle([1]),
    "cycle, second lap": lambda: itertools.islice(itertools.cycle([1, 2]), 3, None),
    "dict": lambda: iter(dict.fromkeys(range(9))),
    "enumerate": lambda: enumerate([1] * 9),
    "flat": lambda: np.arange(9).flat,
    "generator of equals": lambda: (v for v in (0, 0, 1)),
    "lines": lambda: io.StringIO("a\nb\nc"),
    "merge": lambda: heapq.merge([1, 1, 1], [2]),
    "map": lambda: map(abs, itertools.count()),
    "product": lambda: itertools.product(range(3), range(3)),
    "product of equals": lambda: itertools.product([0, 0, 1], [5]),
    "repeat": lambda: itertools.repeat(1, 9),
    "tee": lambda: itertools.tee(range(9))[0],
    "yield from": delegating,
    "zip": lambda: zip(itertools.count(), itertools.count()),
}


@pytest.mark.parametrize("name", ITERATORS)
def test_an_iterator_may_be_held_but_not_advanced_in_a_branch(name):
    def using(advance):
        def function(x):
            items = ITERATORS[name]()
            next(items)
            if x > 0:
                x = -x
                if advance:
                    next(items)
            return x

        return function

    assert (elementwise(using(advance=False), np.int32, X) == -abs(X)).all()
    with pytest.raises(gs.CompileError, match=r"changes the \w+ object"):
        elementwise(using(advance=True), np.int32, X)


class Box:
    best = 0


class Boxes(tuple):
    def __init__(self):
        self.best = 0


def frozen_dict(entries):
    return sys.modules["builtins"].frozendict(entries)


# Each makes something that holds a box, and finds the box in it.
HOLDERS = [
    (lambda box: types.MappingProxyType({0: box}), lambda held: held[0]),
    (lambda box: collections.ChainMap({0: box}), lambda held: held[0]),
    (lambda box: collections.deque([box]), lambda held: held[0]),
    (lambda box: np.array([box]), lambda held: held[0]),
    (lambda box: {box}, lambda held: next(iter(held))),
    (lambda box: frozenset([box]), lambda held: next(iter(held))),
    (lambda box: {box: 0}, lambda held: next(iter(held))),
    (lambda box: {0: box}.values(), lambda held: next(iter(held))),
    (lambda box: itertools.repeat(box), next),
    (lambda box: Boxes(), lambda held: held),
    pytest.param(lambda box: frozen_dict({0: box}), lambda held: held[0], marks=needs_3_15),
]


@pytest.mark.parametrize(("hold", "find"), HOLDERS)
def test_an_object_inside_a_container_is_merged(hold, find):
    def function(x):
        held = hold(Box())
        if x > 0:
            find(held).best = 7
        return find(held).best

    assert (elementwise(function, np.int32, X) == np.where(X > 0, 7, 0)).all()


def a_namespace_is_replaced(x):
    state = types.SimpleNamespace(best=1)
    if x > 0:
        state = types.SimpleNamespace(best=x)
    return state.best


def a_frozen_dict_is_replaced_and_indexed(x):
    table = frozen_dict({0: 5, 1: 6})
    if x > 0:
        table = table | {1: x}
    return table[x % 2]


def newer_math(x):
    return int(math.fmax(x * 1.0, 2.0) - math.fmin(x * 1.0, math.nan)) + math.signbit(x * 0.0)


def matching_structure(x):
    match x, [Box(), None], {"on": True}:
        case (Box() | None | [_] | {"on": _}, _, _):
            return 0
        case (first, [Box(best=0), *_, None], {"on": True | False as on}):
            return first + on
    return -1


@pytest.mark.parametrize(
    "function",
    [
        a_namespace_is_replaced,
        matching_structure,
        pytest.param(a_frozen_dict_is_replaced_and_indexed, marks=needs_3_15),
        pytest.param(newer_math, marks=needs_3_15),
    ],
)
def test_it_gives_what_python_gives(function):
    assert elementwise(function, np.int32, X).tolist() == list(map(function, X.tolist()))


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports the last of some modules, given by name and source. `a__b` is `a.b`."""

    def load(**sources):
        for name, source in sources.items():
            file = tmp_path / f"{name.replace('__', '/')}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(source, encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name)

    return load


@pytest.mark.parametrize(
    ("name", "above", "within"),
    [
        ("late", "", "import late"),
        pytest.param("idle", "lazy import idle", "pass", marks=needs_3_15),
        pytest.param("outer.idle", "lazy import outer.idle", "pass", marks=needs_3_15),
    ],
)
def test_the_state_of_a_module_that_a_branch_imports_is_merged(imported, name, above, within):
    user = (
        f"{above}\ndef function(x):\n"
        f"    if x > 0:\n        {within}\n        {name}.best[0] = 7\n"
        f"    {within}\n    return {name}.best[0]\n"
    )
    file = name.replace(".", "__")
    module = imported(**{file: "best = [0]", f"uses_{name.replace('.', '_')}": user})
    assert (elementwise(module.function, np.int32, X) == np.where(X > 0, 7, 0)).all()


TYPED_SCRIPT = """
import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from gpusim import Const, kernel, shared, sweep
{lazy}import numpy as np
if TYPE_CHECKING:
    import gpusim as gs

type Size = Const

@dataclasses.dataclass
class Problem:
    out: gs.Tensor

@kernel
def fill(out: gs.Tensor, rows: gs.Const, columns: Size):
    tile = shared((rows, columns), out.dtype)
    tile[0, 0] = 1
    out[0] = tile[0, 0]

def trial(rows: gs.Const):
    fill[1, 1](Problem(np.zeros(1, np.int32)).out, rows, 4, machine="mi300x")

(row,) = sweep(trial, dict(rows=[8]), executor=ThreadPoolExecutor(1)).rows
print(row.status, row.reason, row.machine, row.figures["shared_bytes"])
"""


def test_a_swept_script_may_name_what_only_a_type_checker_imports(tmp_path):
    script = tmp_path / "typed.py"
    script.write_text(TYPED_SCRIPT.format(lazy="lazy " * (sys.version_info >= (3, 15))))
    printed = subprocess.check_output([sys.executable, script], text=True)
    assert printed.split() == ["ok", "mi300x", "128"]
