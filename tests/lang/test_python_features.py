"""Python's containers, iterators and newer syntax keep their meaning in a run-time branch."""

import collections
import importlib
import itertools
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
    "batched": lambda: itertools.batched(range(9), 2),
    "chain": lambda: itertools.chain([1, 1, 1], [2]),
    "combinations": lambda: itertools.combinations(range(4), 2),
    "count": itertools.count,
    "cycle": lambda: itertools.cycle([1]),
    "cycle, second lap": lambda: itertools.islice(itertools.cycle([1, 2]), 3, None),
    "dict": lambda: iter(dict.fromkeys(range(9))),
    "enumerate": lambda: enumerate([1] * 9),
    "map": lambda: map(abs, itertools.count()),
    "product": lambda: itertools.product(range(3), range(3)),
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


@pytest.mark.parametrize(
    "mapping",
    [
        types.MappingProxyType,
        collections.ChainMap,
        pytest.param(lambda entries: sys.modules["builtins"].frozendict(entries), marks=needs_3_15),
    ],
)
def test_a_list_inside_a_mapping_is_merged(mapping):
    def function(x):
        state = mapping({"best": [0]})
        if x > 0:
            state["best"][0] = 7
        return state["best"][0]

    assert (elementwise(function, np.int32, X) == np.where(X > 0, 7, 0)).all()


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports the last of some modules, given by name and source."""

    def load(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name)

    return load


@needs_3_15
def test_the_state_of_a_lazily_imported_module_is_merged(imported):
    module = imported(
        lazy_state="best = [0]",
        lazy_user="lazy import lazy_state\n"
        "def function(x):\n"
        "    if x > 0:\n"
        "        lazy_state.best[0] = 7\n"
        "    return lazy_state.best[0]\n",
    )
    assert (elementwise(module.function, np.int32, X) == np.where(X > 0, 7, 0)).all()


def test_annotations_may_name_what_only_a_type_checker_imports(imported):
    module = imported(
        typed_kernel="from typing import TYPE_CHECKING\n"
        "import numpy as np\n"
        "from gpusim import kernel, shared\n"
        "if TYPE_CHECKING:\n"
        "    import gpusim as gs\n"
        "@kernel\n"
        "def fill(out: gs.Tensor, size: gs.Const):\n"
        "    out[0] = shared(size, out.dtype).size\n"
        "def trial(size: gs.Const):\n"
        "    fill[1, 1](np.zeros(1), size)\n"
    )
    out = np.zeros(1, np.int32)
    module.fill[1, 1](out, 24)
    assert out[0] == 24
    rows = gs.sweep(module.trial, {"size": [8]}).rows
    assert [row.status for row in rows] == ["ok"]
