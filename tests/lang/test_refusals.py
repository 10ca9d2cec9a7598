"""What cannot mean the same as Python is refused, or is a fault, at the user's line."""

import enum
import itertools
import operator

import numpy as np
import pytest

import gpusim as gs
from tests.lang.windows import Window
from tests.support import elementwise, line_of

X = np.arange(-20, 50, dtype=np.int32)


def bound_in_one_branch(x):
    if x > 0:
        y = 1
    return y + x  # here


def bound_only_if_the_loop_runs(x):
    for i in range(x):  # noqa: B007
        pass
    return x + i  # here


def a_list_grows_under_a_lane_test(x):
    found = []
    if x > 0:
        found.append(x)
    return len(found)  # here


def a_string_depends_on_the_lane(x):
    mode = "up"
    if x > 0:
        mode = "down"
    return mode == "up"  # here


def none_depends_on_the_lane(x):
    found = None
    if x > 0:
        found = x
    return found is None  # here


def is_missing(value):
    return value is None


def a_plain_function_tests_for_none(x):
    found = x if x > 0 else None
    return is_missing(found)  # here


class Best:
    def __init__(self):
        self.value, self.label = None, None

    def is_empty(self):
        return is_missing(self.value)


class Latest:
    value = None

    @property
    def is_empty(self):
        return self.value is None


def a_plain_method_tests_for_none(x):
    best = Best()
    if x > 0:
        best.value = x
    return best.is_empty()  # here


def a_property_tests_for_none(x):
    latest = Latest()
    latest.value = None
    if x > 0:  # here
        latest.value = x
    return latest.is_empty


def an_iterator_advances_under_a_lane_test(x):
    numbers = iter([1, 2, 3])
    if x > 0:  # here
        next(numbers)
    return next(numbers)


def an_object_chosen_on_an_earlier_trip_is_changed(x):
    windows = [Window((0, 0)), Window((0, 0))]
    chosen = windows[0]
    for i in range(x):
        chosen.origin[1] += 1  # here
        chosen = windows[i % 2]
    return windows[1].origin[1] + x


def an_iterator_advances_in_a_kept_loop(x):
    turns = itertools.cycle([0, 1])
    for _ in range(65):  # here
        x += next(turns)
    return x


def matching_truth(x):
    match x > 0, 1:
        case (True, _):  # here
            return 1
    return 0


def matching_a_type(x):
    match int(x):
        case int(number):  # here
            return number
    return 0


def matching_what_did_not_merge(x):
    match x if x > 0 else None:
        case None:  # here
            return 1
    return 0


def asking_operator_what_did_not_merge(x):
    return operator.is_(x if x > 0 else None, None)  # here


def an_array_changes_in_a_kept_loop(x):
    counts = np.zeros(2)
    for _ in range(x):  # here
        counts += 1
    return counts[0]


def an_enum_depends_on_the_lane(x):
    colours = enum.Enum("Colour", "RED BLUE")
    colour = colours.RED if x > 0 else colours.BLUE
    return colour == colours.RED  # here


def asking_which_object_was_chosen(x):
    first, second = Window((0, 0)), Window((0, 1))
    return (first if x > 0 else second) is first  # here


def text_with_a_run_time_value_is_a_key(x):
    return {"k1": 1}.get(f"k{x}", 0)  # here


def plain_helper(x):
    return 1 if x > 0 else 0  # here


def a_plain_function_branches(x):
    return plain_helper(x)


def a_comprehension_filters(x):
    return len([v for v in (x, 1) if v > 0])  # here


def a_run_time_size(x):
    return gs.shared(x, np.int32).size  # here


def catching(x):
    try:  # here
        return x
    finally:
        pass


def a_mistake(x):
    return x + undefined_name  # noqa: F821  # here


@gs.device
def factorial(x):
    return 1 if x < 2 else x * factorial(x - 1)  # here


def unrolling_without_end(x):
    for _ in gs.unroll(10**12):  # here
        x += 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (bound_in_one_branch, "y is set on only some paths.*give it a value before"),
        (bound_only_if_the_loop_runs, "i is set on only some paths"),
        (a_list_grows_under_a_lane_test, "changes length"),
        (a_string_depends_on_the_lane, "mode depends on the path"),
        (none_depends_on_the_lane, "found depends on the path"),
        (a_plain_function_tests_for_none, "depends on the path.*is_missing could test it"),
        (a_plain_method_tests_for_none, "value depends on the path"),
        (a_property_tests_for_none, "value depends on the path.*is_empty could test it"),
        (an_iterator_advances_under_a_lane_test, "changes the list_iterator object"),
        (an_object_chosen_on_an_earlier_trip_is_changed, "chooses between .* objects"),
        (an_iterator_advances_in_a_kept_loop, "changes the cycle object"),
        (matching_truth, "match cannot test a run-time number"),
        (matching_a_type, "match cannot test a run-time number"),
        (matching_what_did_not_merge, "depends on the path"),
        (asking_operator_what_did_not_merge, "depends on the path"),
        (an_array_changes_in_a_kept_loop, "changes the ndarray object"),
        (an_enum_depends_on_the_lane, "IntEnum"),
        (asking_which_object_was_chosen, "which Window was chosen"),
        (text_with_a_run_time_value_is_a_key, "can only be printed"),
        (a_plain_function_branches, "@gs.device"),
        (a_comprehension_filters, "filter as an if statement"),
        (a_run_time_size, "gs.Const"),
        (catching, "try cannot be used"),
        (a_mistake, "undefined_name"),
        (lambda x: factorial(x), "recursion must end on constants"),
        (unrolling_without_end, "gs.loop"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_point_at_the_users_line(function, message):
    with pytest.raises(gs.CompileError, match=message) as caught:
        elementwise(function, np.int32, X)
    assert line_of(caught.value).endswith("# here")


@gs.device
def has_no_second(first, second):
    return second is None


def test_a_plain_function_may_test_what_did_merge():
    def labelled(x):
        best = Best()
        if x > 0:
            best.label = "positive"
        return best.is_empty()

    def first_of_a_loop(x):
        best, firsts = None, 0
        for i in gs.loop(5):
            firsts += is_missing(best)
            best = x + i
        return firsts

    def left_to_device_code(x):
        stale = x if x > 0 else None
        return has_no_second(stale, None)

    for function in (labelled, first_of_a_loop, left_to_device_code):
        assert (elementwise(function, np.int32, X) == 1).all()


def counting(dtype, trips, replaced):
    def count(x):
        n = 0
        for i in gs.loop(trips):
            n += 1
            if i == 3 and x >= replaced:
                n = np.abs(x).astype(dtype)
        return n

    return count


@pytest.mark.parametrize(("dtype", "lost"), [(np.int8, 128), (np.uint8, 256), (np.float16, 2049)])
def test_a_python_counter_is_not_narrowed_by_a_branch_that_it_never_took(dtype, lost):
    with pytest.raises(gs.KernelError, match=f"overflow: .* this gives {lost} on a Python number"):
        elementwise(counting(dtype, 3000, 49), np.float32, X)
    short = elementwise(counting(dtype, 50, 40), np.float32, X)
    assert (short == np.where(X >= 40, X + 46, 50)).all()


def test_a_counter_wraps_once_it_has_taken_a_type():
    wrapped = elementwise(counting(np.int8, 300, -100), np.int32, X)
    assert (wrapped == (abs(X) + 296).astype(np.int8)).all()


def test_an_assertion_that_no_thread_can_pass_is_refused_while_tracing():
    @gs.kernel
    def picky():
        assert gs.warp_size() == 7, "needs seven lanes"

    with pytest.raises(gs.CompileError, match="needs seven lanes"):
        picky[1, 1]()


def test_nested_unrolling_is_stopped(monkeypatch):
    monkeypatch.setattr("gpusim.lang.tracer.MOST_INSTRUCTIONS", 5000)

    def cubed(x):
        for i in range(64):
            for j in range(64):
                for k in range(64):
                    x = x * i + j * k
        return x

    with pytest.raises(gs.CompileError, match="more than 5,000 instructions"):
        elementwise(cubed, np.int32, X)


def asserting(x):
    assert x < 45, f"{x} and {x / 2:.1f} are too large"


def raising(x):
    if x == 45:
        raise ValueError(f"no {x}")


def indexing_a_list(x):
    return [1, 2][2] if x == 7 else 0


def overflowing(x):
    total = 0
    for i in range(x):
        total += i * 10**8
    return x + total


@pytest.mark.parametrize(
    ("function", "kind", "message", "thread"),
    [
        (asserting, "assertion", "45 and 22.5 are too large", 65),
        (raising, "assertion", "ValueError: no 45", 65),
        (lambda x: 7 // x, "division-by-zero", "divided by zero", 20),
        (lambda x: 7 % (x - 1), "division-by-zero", "divided by zero", 21),
        (lambda x: (1, 2)[max(x, 0)], "out-of-bounds", "no item 2 in this tuple", 22),
        (indexing_a_list, "out-of-bounds", "list index out of range", 27),
        (overflowing, "overflow", "2800000000 does not fit int32", 28),
        (lambda x: int(x * 2.0**26), "overflow", "no Python integer of 32 bits", 52),
        (lambda x: round(x / x), "overflow", "the float nan", 20),
        (lambda x: (x.astype(np.uint32) if x > -20 else 0) - 1 > 0, "overflow", "gives -1", 0),
    ],
)
def test_faults_name_the_thread(function, kind, message, thread):
    device = gs.device(function)
    with pytest.raises(gs.KernelError, match=message) as caught:
        elementwise(lambda x: device(x) or 0, np.int32, X)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.accesses[0].thread, finding.file) == (
        kind,
        (thread, 0, 0),
        __file__,
    )
