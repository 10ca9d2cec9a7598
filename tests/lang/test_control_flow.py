"""A kernel means what the same Python means in each thread."""

import collections
import enum
import functools
import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import gpusim as gs
from tests.lang.windows import Window
from tests.support import elementwise

X = np.arange(-20, 50, dtype=np.int32)
AS_PYTHON = []


def as_python(function):
    """Registers a function of one int32 whose kernel must agree with plain Python."""
    AS_PYTHON.append(function)
    return function


class ClampedWindow(Window):
    @gs.device
    def move(self, step):
        if self.origin[1] < 7:
            super().move(step)


@dataclass(slots=True)
class Slotted:
    total: int


@dataclass(frozen=True)
class Frozen:
    low: int
    high: int


class Pair(NamedTuple):
    value: int
    index: int


@gs.device
def collatz(x):
    steps = 0
    while x > 1:
        if steps == 15:
            return -1, x
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps += 1
    return steps, x


@as_python
def chained_comparisons(x):
    return (
        (1 < 5 < 3)
        + 2 * (0 < x <= 9 != x)
        + 4 * (x in (1, 7, x // 2))
        + 8 * (x not in range(3, 30, 4))
    )


@as_python
def short_circuits_guard_what_follows(x):
    return (x != 0 and 100 // x > 3) + (x and 100 % x) + (x % 3 or 77) + (not x)


@as_python
def early_returns_of_tuples(x):
    steps, rest = collatz(x)
    return steps * 1000 + rest


@as_python
def loop_else(x):
    for divisor in range(2, x):
        if x % divisor == 0:
            break
    else:
        divisor = -1
    return divisor


@as_python
def a_callee_moves_a_window(x):
    window, clamped = Window((0, 0)), ClampedWindow((0, 0))
    for step in range(x % 9):
        if step % 3:
            window.move(step)
        clamped.move(step)
    return (
        window.origin[1] * 1000
        + window.moves * 100
        + clamped.origin[1]
        + window.secret_if_positive(x)
    )


@as_python
def containers_of_every_kind(x):
    table, space, slotted, frozen = (
        {"a": 1, "b": [2, 3]},
        SimpleNamespace(n=0),
        Slotted(0),
        Frozen(0, 1),
    )
    best = Pair(-99, -1)
    for i in range(x % 5):
        table["b"][i % 2] += table["a"]
        space.n -= i
        slotted.total += x
        frozen = Frozen(frozen.high, frozen.low + frozen.high)
        best = max(best, Pair(x * i % 7, i))
    return table["b"][0] + 10 * space.n + 100 * slotted.total + 10_000 * frozen.high + best.index


@as_python
def a_list_is_rebuilt_each_trip(x):
    state = [1, x]
    for _ in range(x % 6):
        state = [state[1], state[0] + state[1]]
    return state[0]


@as_python
def lists_swap_and_are_then_changed(x):
    front, back = [0], [100]
    for i in range(x % 6):
        front[0] += i
        front, back = back, front
    return front[0] * 1000 + back[0]


@as_python
def closures_and_walrus(x):
    count = 0

    def bump(by=2):
        nonlocal count
        count += by if x > by else 1
        return count

    while (latest := bump()) < x and (count := count + 1) < 30:
        pass
    return latest * 100 + count


@as_python
def builtins_as_values(x):
    values = [x, 7, -x, x % 5]
    folded = functools.reduce(max, values) + min(values) + sum(map(abs, values))
    return folded + max(values, key=lambda v: v % 4) + any(v > 30 for v in values) + all(values)


@as_python
def any_stops_at_the_first(x):
    return any(v == 0 or 10 // v > 4 for v in (x, x - 1)) + 2 * all(100 // v for v in (1, x or 1))


@as_python
def run_time_subscripts(x):
    names, grid = {0: 5, 1: 6, 2: 9}, ((1, 2), (3, 4))
    counts = [0, 0, 0]
    counts[x % 3] += 4
    return (
        names[x % 3]
        + grid[x & 1][x >> 1 & 1] * 10
        + counts[1] * 100
        + (7, 8, 9)[x % 3 - 3]
        + X[x + 20]
    )


@as_python
def a_value_from_the_trip_before(x):
    total = 0
    for i in range(x % 7 + 1):
        if i > 0:
            total += previous  # noqa: F821
        previous = i * x  # noqa: F841
    return total


@as_python
def none_until_the_first_trip(x):
    best = None
    for i in range(100):
        best = x * i % 17 if best is None else max(best, x * i % 17)
    return best


@as_python
def a_long_loop_that_must_be_unrolled(x):
    squares = []
    for i in range(70):
        squares.append(i * x)
    return squares[69] + len(squares)


@as_python
def ranges_in_every_direction(x):
    total = 0
    for i in range(x, 3, -4):
        total += i
    for i in reversed(range(1, x, 3)):
        total = total * 2 % 1001 + i
    for i in range(5, x % 11, x % 3 * 2 - 1):
        total -= i
    for i in reversed(range(80)):
        total ^= i + total % 2
    return total


@as_python
def a_range_that_ends_at_the_top_of_int32(x):
    trips = 0
    for _ in range(np.int32(2**31 - 100) + x, 2**31 - 1, 30):
        trips += 1
    return trips


@as_python
def python_integers_do_not_wrap(x):
    seed = 1
    for i in range(x % 9):
        seed = (seed * 1103515245 + (i << 33)) % 2**31
    return seed % 1000


@as_python
def tuples_compare_item_by_item(x):
    return ((x % 3, x) < (1, 20)) + 2 * ((x, 1) == (4, 1)) + 4 * ([x] != [5]) + divmod(x, 7)[1]


@as_python
def math_gives_integers(x):
    return math.floor(x / 4) + 10 * math.ceil(x / 4) + 100 * round(x / 4) + 1000 * int(x / 4)


@as_python
def objects_chosen_at_run_time_can_be_changed(x):
    windows, grid = [Window((0, 0)), Window((0, 100))], [[1, 2], [3, 4], [5, 6]]
    for k in range(x % 6):
        windows[k % 2].move(k)
        row = grid[k % 3]
        grid[0][1] += 1
        if k > 1:
            row[0] += row[1]
    chosen = windows[0] if x > 9 else windows[1]
    chosen.move(7)
    return windows[0].origin[1] + 1000 * windows[1].origin[1] + 10**6 * sum(map(sum, grid))


@gs.device
def move_and_forget(window, x):
    if x < 0:
        return
    window.move(x)
    window = None


@as_python
def objects_that_are_dropped_on_the_way(x):
    window = Window((0, 0))
    move_and_forget(window, x)
    for i in range(3):
        if x % 2:
            scratch = [x]
            if x > 30 + i:
                break
            scratch[0] = x * x
        if x < i:
            break
    return window.origin[1]


class Phase(enum.IntEnum):
    FILL, DRAIN = 0, 1


@as_python
def a_state_machine(x):
    phase, tally = Phase.FILL, collections.Counter(fills=0)
    for i, k in enumerate(range(3, x, 2), 1):
        if phase is Phase.FILL:
            tally["fills"] += i * k
        phase = Phase.DRAIN if k % 3 else Phase.FILL
    return tally["fills"] + (Frozen(x, 1) == Frozen(7, 1))


@as_python
def int_gives_a_python_integer(x):
    return int(x) * 2**28 + int(np.uint32(7)) - 9 + isinstance(int(x), int)


@as_python
def constants_that_fail_only_where_no_thread_goes(x):
    total = 0
    for i in range(4):
        if i > x % 3 > 0:
            total += 12 // i
        if i < x % 3:
            total += [5, 6][i]
    return total


@as_python
def matching_on_constants(x):
    match ("add", 3):
        case ("add", amount) if amount > 2:
            return x + amount if x > 0 else amount
    return 0


@pytest.mark.parametrize("function", AS_PYTHON, ids=lambda function: function.__name__)
def test_as_python(function, machine):
    result = elementwise(function, np.int64, X, machine=machine)
    assert result.tolist() == [function(x) for x in X.tolist()]


@pytest.mark.parametrize("trips", [0, 1, 64, 65, 200])
@pytest.mark.parametrize("constant", [True, False])
def test_a_loop_means_the_same_at_any_length(trips, constant):
    def body(x, n):
        acc, tenths, big, flip, last = 0, 0.0, 0, False, -1
        for i in range(n):
            acc += x * (i / 3)
            tenths += 0.1
            big += i * 10**8
            flip, last = not flip, i
        return acc, tenths, big, flip, last

    @gs.kernel
    def run(x, out, n, fixed: gs.Const):
        for k, value in enumerate(gs.device(body)(x[0], fixed if constant else n)):
            out[k] = value

    x, out = np.float32([0.7]), np.zeros(5)
    run[1, 1](x, out, trips, trips)
    assert out.tolist() == [float(value) for value in body(x[0], trips)]


@pytest.mark.parametrize("trips", [64, 65])
def test_a_negative_index_from_a_loop_is_out_of_bounds_at_any_length(trips):
    @gs.kernel
    def difference(x, y):
        for i in range(trips):
            y[i] = x[i] - x[i - 1]

    with pytest.raises(gs.KernelError, match=r"x\[-1\] is outside"):
        difference[1, 1](np.zeros(70), np.zeros(70))


def loops_in(run):
    return sum(any(t <= pc for t in i.targets) for pc, i in enumerate(run.program.instructions))


@pytest.mark.parametrize(
    ("make", "kept"),
    [
        (lambda: range(64), 0),
        (lambda: range(65), 1),
        (lambda: gs.unroll(99), 0),
        (lambda: gs.loop(2), 1),
    ],
)
def test_which_loops_are_unrolled(make, kept):
    @gs.kernel
    def fill(x):
        for i in make():
            x[i] = i

    assert loops_in(fill[1, 1](np.zeros(99, np.int32))) == kept


def test_a_changed_global_is_seen_by_the_next_launch(monkeypatch):
    @gs.kernel
    def size(out):
        out[0] = gs.shared(len(X), np.int32).size

    out = np.zeros(1, np.int32)
    size[1, 1](out)
    monkeypatch.setitem(globals(), "X", X[:5])
    assert (out[0], size[1, 1](out).program.shared_bytes, out[0]) == (70, 32, 5)


def test_an_object_given_as_an_argument_is_as_it_was_after_the_launch():
    @gs.kernel
    def walk(out, window):
        for _ in range(gs.thread_idx.x):
            window.move(2)
        out[gs.thread_idx.x] = window.origin[1]

    out, window = np.zeros(4, np.int32), Window((0, 1))
    for _ in range(2):
        walk[1, 4](out, window)
        assert (out.tolist(), window.origin) == ([1, 3, 5, 7], [0, 1])


def test_print_writes_a_line_for_each_thread(capsys):
    @gs.kernel
    def talk(x):
        t = gs.thread_idx.x
        if t % 2:
            print("{thread}", t, (x[t], t > 1), f"{x[t] / 3:.2f}", sep="|")

    talk[1, 4](np.float32([0, 0.1, 0, 2]))
    assert capsys.readouterr().out == "{thread}|1|(0.1, False)|0.03\n{thread}|3|(2.0, True)|0.67\n"


def test_without_source_a_straight_line_kernel_runs_and_a_branch_is_explained():
    names = {"gs": gs}
    exec("def fill(x):\n for k in range(2): x[gs.thread_idx.x, k] = k + 1", names)
    exec("def guarded(x):\n if gs.thread_idx.x: x[0, 0] = 1", names)
    x = np.zeros((3, 2), np.int32)
    gs.kernel(names["fill"])[1, 3](x)
    assert x.tolist() == [[1, 2]] * 3
    with pytest.raises(gs.CompileError, match="source of guarded cannot be read"):
        gs.kernel(names["guarded"])[1, 3](x)


def test_a_device_function_is_plain_python_on_the_host():
    assert collatz(6) == (8, 1)
    with pytest.raises(gs.CompileError, match="only inside a kernel"):
        gs.thread_idx.x  # noqa: B018


def test_a_value_from_another_launch_is_refused():
    kept = []

    @gs.kernel
    def leak(x):
        kept.append(x[0])
        x[1] = kept[0]

    leak[1, 1](np.zeros(2))
    with pytest.raises(gs.CompileError, match="escaped"):
        leak[1, 1](np.zeros(2))
