"""A repeated launch may skip tracing, but only where nobody could tell."""

import abc
import dataclasses
import functools
import gc
import math
import os
import pickle
import random
import sys
import threading
import tracemalloc
import types
import weakref
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest

import gpusim as gs
from gpusim.launch import traced
from primitives import catalog, cute

SIZE = 1
TABLE = {"sizes": [1]}
SETTINGS = types.ModuleType("settings")
SETTINGS.size = 1


@pytest.fixture
def tracings(monkeypatch):
    """Grows with each."""
    made, trace = [], traced.trace
    monkeypatch.setattr(traced, "trace", lambda *args: made.append(1) or trace(*args))
    return made


def reading(function):
    """What `function` returns, as a launch sees it."""

    @gs.kernel
    def store(out, *args):
        out[0] = function(*args)

    def launch(*args):
        out = np.zeros(1, np.float32)
        store[1, 1](out, *args, timing=False, check=False)
        return out[0]

    return launch


class Base:
    size = 1


class Sized(Base):
    def __init__(self):
        self.factor = 1

    @property
    def total(self):
        return self.size * self.factor


class Slotted:
    __slots__ = ("size",)


@dataclasses.dataclass
class Options:
    size: int = 1


class Pair(NamedTuple):
    sizes: list
    other: int = 0


def helper(size=1, *, factor=1):
    return size * factor


@gs.device
def device_helper():
    return SIZE


def a_global(patch):
    return lambda: SIZE, lambda: patch.setitem(globals(), "SIZE", 2)


def a_global_of_a_device_function(patch):
    return lambda: device_helper(), lambda: patch.setitem(globals(), "SIZE", 2)


def a_built_in_is_shadowed(patch):
    return lambda: len("a"), lambda: patch.setitem(globals(), "len", lambda _: 2)


def an_item(patch):
    patch.setitem(TABLE, "sizes", [1])
    return lambda: TABLE["sizes"][-1], lambda: TABLE["sizes"].append(2)


def a_key(patch):
    table = {"a": 0}
    return lambda: len(next(iter(table))), lambda: table.update(ab=table.pop("a"))


def a_member_of_a_set(patch):
    members = {1}
    return lambda: sum(members), lambda: members.symmetric_difference_update({1, 2})


def a_cell(patch):
    size = 1

    def change():
        nonlocal size
        size = 2

    return lambda: size, change


def an_attribute(patch):
    sized = Sized()
    return lambda: sized.total, lambda: setattr(sized, "factor", 2)


def an_attribute_of_a_base_class(patch):
    sized = Sized()
    return lambda: sized.total, lambda: patch.setattr(Base, "size", 2)


def an_attribute_of_a_class_that_is_made_inside(patch):
    return lambda: Sized().total, lambda: patch.setattr(Sized, "size", 2, raising=False)


def the_class_of_an_object(patch):
    base, other = Base(), type("Other", (), {"size": 2})
    return lambda: base.size, lambda: setattr(base, "__class__", other)


def a_slot(patch):
    slotted = Slotted()
    slotted.size = 1
    return lambda: slotted.size, lambda: setattr(slotted, "size", 2)


def a_field(patch):
    options = Options()
    return lambda: options.size, lambda: setattr(options, "size", 2)


def a_list_in_a_named_tuple(patch):
    pair = Pair([1])
    return lambda: pair.sizes[0], lambda: pair.sizes.insert(0, 2)


def an_attribute_of_a_module(patch):
    return lambda: SETTINGS.size, lambda: patch.setattr(SETTINGS, "size", 2)


def a_helper(patch):
    return lambda: helper(), lambda: patch.setitem(globals(), "helper", lambda: 2)


def the_code_of_a_helper(patch):
    return lambda: helper(), lambda: patch.setattr(helper, "__code__", (lambda _: 2).__code__)


def a_default(patch):
    return lambda: helper(), lambda: patch.setattr(helper, "__defaults__", (2,))


def a_keyword_default(patch):
    return lambda: helper(), lambda: patch.setitem(helper.__kwdefaults__, "factor", 2)


def a_keyword_of_a_partial(patch):
    partial = functools.partial(helper, factor=1)
    return lambda: partial(), lambda: partial.keywords.update(factor=2)


def a_function_of_a_library(patch):
    return lambda: cute.size((1, 1)), lambda: patch.setattr(cute, "size", lambda _: 2)


def a_function_inside_the_compiler(patch):
    size = property(lambda _: 2)
    return lambda: gs.Layout(1).size, lambda: patch.setattr(gs.Layout, "size", size)


def a_registered_subclass(patch):
    kind, base = abc.ABCMeta("Kind", (), {"__module__": __name__}), Base()
    return lambda: 1 + isinstance(base, kind), lambda: kind.register(Base)


def a_table_in_a_primitive(patch):
    """As in a file that the user has added to `primitives`."""
    module = types.ModuleType("primitives.tuned")
    source = "_TUNING = {'sizes': [1]}\ndef size(): return _TUNING['sizes'][0]"
    exec(compile(source, cute.__file__, "exec"), vars(module))
    patch.setitem(sys.modules, module.__name__, module)
    return lambda: module.size(), lambda: module._TUNING["sizes"].insert(0, 2)


WATCHED = [
    a_registered_subclass,
    a_table_in_a_primitive,
    a_global,
    a_global_of_a_device_function,
    a_built_in_is_shadowed,
    an_item,
    a_key,
    a_member_of_a_set,
    a_cell,
    an_attribute,
    an_attribute_of_a_base_class,
    an_attribute_of_a_class_that_is_made_inside,
    the_class_of_an_object,
    a_slot,
    a_field,
    a_list_in_a_named_tuple,
    an_attribute_of_a_module,
    a_helper,
    the_code_of_a_helper,
    a_default,
    a_keyword_default,
    a_keyword_of_a_partial,
    a_function_of_a_library,
    a_function_inside_the_compiler,
]


@pytest.mark.parametrize("case", WATCHED)
def test_a_change_takes_effect_after_a_launch_that_was_not_traced(case, tracings, monkeypatch):
    function, change = case(monkeypatch)
    launch = reading(gs.device(function))
    assert (launch(), launch(), launch(), len(tracings)) == (1, 1, 1, 1)
    change()
    assert (launch(), launch()) == (2, 2)


def the_environment(patch):
    patch.setenv("GPUSIM_TEST_SIZE", "1")
    name = "GPUSIM_TEST_SIZE"
    return lambda: int(os.environ[name]), lambda: patch.setenv(name, "2")


def a_captured_array(patch):
    array = np.ones(1, np.int32)
    return lambda: array[0], lambda: array.fill(2)


def a_computed_attribute(patch):
    name = "size"
    return lambda: getattr(SETTINGS, name), lambda: patch.setattr(SETTINGS, "size", 2)


def a_module_as_a_value(patch):
    return lambda: [SETTINGS][0].size, lambda: patch.setattr(SETTINGS, "size", 2)


def the_globals_of_a_function(patch):
    return lambda: helper.__globals__["SIZE"], lambda: patch.setitem(globals(), "SIZE", 2)


def an_import(patch):
    def imported():
        import settings_of_a_test

        return settings_of_a_test.size

    patch.setitem(sys.modules, "settings_of_a_test", SETTINGS)
    return imported, lambda: patch.setattr(SETTINGS, "size", 2)


def a_subclass_of_list(patch):
    sizes = type("Sizes", (list,), {})([1])
    return lambda: sizes[0], lambda: sizes.insert(0, 2)


def a_patch_that_reads_a_global(patch):
    patch.setattr(gs.Layout, "size", property(lambda _: SIZE))
    return lambda: gs.Layout(1).size, lambda: patch.setitem(globals(), "SIZE", 2)


def a_list_on_a_class_of_the_compiler(patch):
    patch.setattr(gs.Layout, "sizes", [1], raising=False)
    return lambda: gs.Layout.sizes[0], lambda: gs.Layout.sizes.insert(0, 2)


@pytest.mark.parametrize(
    "case",
    [
        a_list_on_a_class_of_the_compiler,
        the_environment,
        a_captured_array,
        a_computed_attribute,
        a_module_as_a_value,
        the_globals_of_a_function,
        an_import,
        a_subclass_of_list,
        a_patch_that_reads_a_global,
    ],
)
def test_a_change_takes_effect_where_it_cannot_be_watched(case, monkeypatch):
    function, change = case(monkeypatch)
    launch = reading(function)
    assert (launch(), launch(), launch()) == (1, 1, 1)
    change()
    assert launch() == 2


def test_side_effects_happen_at_every_launch(capsys):
    calls, counter = [], iter(range(3))

    def noting():
        calls.append(None)
        return len(calls)

    def saying():
        print("traced")
        return 0

    launches = [reading(each) for each in (noting, saying, lambda: next(counter))]
    assert [[launch() for _ in range(3)] for launch in launches] == [[1, 2, 3], [0] * 3, [0, 1, 2]]
    assert capsys.readouterr().out == "traced\n" * 3
    drawing = reading(lambda: random.random())
    assert len({drawing() for _ in range(3)}) == 3


def test_each_launch_has_its_own_arguments():
    launch, options = reading(lambda x: x), Options()
    numbers = [1, 1, 2, 1, 0.5, np.float16(3), np.int8(3), True]
    assert [launch(number) for number in numbers] == numbers
    assert [np.signbit(launch(zero)) for zero in (0.0, 0.0, -0.0)] == [False, False, True]
    last, x = reading(lambda x: x[x.size - 1] + x.size), np.arange(8, dtype=np.float32)
    views = [x, x + 1, x[:4], x[4:], x[::2], x.astype(np.int32), x[::-1]]
    assert [last(view) for view in views] == [view[-1] + view.size for view in views]
    sized = reading(lambda given: given.size)
    assert (sized(options), sized(options), sized(Options(3))) == (1, 1, 3)
    options.size = 2
    assert sized(options) == 2


def test_constants_that_are_equal_need_not_be_the_same_objects(tracings):
    launch = reading(lambda layout, pair: layout(pair[0]) + pair[1])
    pairs = [(stride, 0.5) for stride in (2, 2, 3)]
    assert [launch(gs.Layout(8, pair[0]), pair) for pair in pairs] == [4.5, 4.5, 9.5]
    assert len(tracings) == 2
    static = reading(lambda layout: layout.is_static)
    assert [static(gs.Layout(extent)) for extent in (8, 8, gs.dynamic(8))] == [1, 1, 0]


def test_a_test_for_none_does_not_tell_equal_constants_apart(tracings):
    launch = reading(gs.device(lambda pair: 1 if pair is None else pair[0]))
    assert [launch((size, 0)) for size in (2, 2, 2)] == [2, 2, 2]
    assert len(tracings) == 1


def test_a_captured_frozen_dataclass_is_traced_once(tracings):
    sizes = dataclasses.make_dataclass("Sizes", ["rows"], frozen=True)(3)
    launch = reading(lambda: sizes.rows)
    assert (launch(), launch(), len(tracings)) == (3, 3, 1)


@pytest.mark.parametrize("decorate", [gs.device, lambda plain: plain])
def test_a_kernel_can_still_tell_equal_constants_apart(decorate):
    usual = gs.Layout(8)
    launch = reading(decorate(lambda layout: layout is usual))
    assert [launch(layout) for layout in (usual, usual, gs.Layout(8), usual)] == [1, 1, 0, 1]


@pytest.mark.parametrize("number", [float, np.float32])
def test_a_nan_is_equal_only_to_itself(number):
    special = (math.inf, number("nan"))
    launch = reading(lambda fills: fills[0] in special)
    assert [launch((fill,)) for fill in (special[1], special[1], number("nan"))] == [1, 1, 0]


def test_a_setting_that_another_thread_borrows_is_not_remembered(monkeypatch):
    options, trace, launched = Options(), traced.trace, threading.Event()
    launch = reading(lambda: options.size)

    def borrow():
        launch()
        options.size = 1
        launched.set()

    def interrupted(*args):
        monkeypatch.setattr(traced, "trace", trace)
        options.size = 2
        other.start()
        result = trace(*args)
        launched.wait(0.2)
        return result

    reading(lambda: 0)()  # loads the engine
    other = threading.Thread(target=borrow)
    monkeypatch.setattr(traced, "trace", interrupted)
    launch()
    other.join()
    assert launch() == 1


def test_a_repeated_launch_still_refuses_a_read_only_array():
    @gs.kernel
    def fill(x):
        x[gs.thread_idx.x] = gs.block_dim.x + gs.warp_size()

    x = np.zeros(4, np.int32)
    for threads, machine, filled in ((4, "h100", 36), (4, "mi300x", 68), (2, "mi300x", 66)):
        fill[1, threads](x, machine=machine)
        assert x[0] == filled
    x.flags.writeable = False
    with pytest.raises(gs.CompileError, match="read-only"):
        fill[1, 4](x)


def test_no_array_is_kept():
    x = np.ones(4, np.float32)
    reading(lambda x: x[0])(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_what_a_kernel_captures_goes_with_it():
    options = Options()
    reading(functools.partial(lambda given: given.size, options))()
    reference = weakref.ref(options)
    del options
    gc.collect()
    assert reference() is None


def test_large_tables_are_not_kept():
    launch = reading(gs.device(lambda x: np.arange(1 << 20, dtype=np.float32)[gs.thread_idx.x + x]))
    launch(0)
    tracemalloc.start()
    assert [launch(np.int32(at)) for at in range(8)] == list(range(8))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 8 << 20  # two tables


def test_a_kernel_that_has_been_launched_can_be_pickled():
    @gs.kernel
    def fill(x):
        x[0] = 3

    x = np.zeros(2, np.int32)
    fill[1, 1](x[:1])
    pickle.loads(cloudpickle.dumps(fill))[1, 1](x[1:])
    assert x.tolist() == [3, 3]


@pytest.mark.parametrize(
    "name", ["ck_tile_layer_norm", "ck_transfer", "cute_pipeline", "row_welford"]
)
def test_a_catalog_kernel_is_traced_once(name, tracings):
    entry = catalog.find(name)
    first = entry.case(**entry.variants[0]).run()
    tracings.clear()
    case = entry.case(**entry.variants[0])
    second = case.run()
    assert (tracings, case.mismatch()) == ([], None)
    assert (second.counters, second.cycles) == (first.counters, first.cycles)
