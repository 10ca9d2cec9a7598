"""Seeded random kernels with nested divergent control flow, and a thread-by-thread reference.

The reference runs the same source as plain Python on NumPy scalars. Each thread is a generator that
stops at a lane operation; lanes at the same place, on the same trips of the loops around it, then
exchange their values.
"""

import linecache
import random
import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import gpusim as gs

INPUTS, OUTPUTS = 64, 8
INTEGERS, FLOATS = ("a", "b", "c", "box.n", "items[0]", "items[1]"), ("f", "box.g")


class Box:
    def __init__(self, n, g):
        self.n, self.g = n, g

    def bump(self, amount):
        self.n = self.n * 3 + amount


class Writer:
    """Lane operations are written `LANE(name, args)`, and loops mark their trips for them."""

    def __init__(self, seed, lanes):
        self.random, self.lanes = random.Random(seed), lanes
        self.lines, self.indices, self.names, self.helpers = [], [], 0, []
        self.in_helper = False

    def pick(self, *options):
        return self.random.choice(options)

    def integer(self, depth=2):
        """An int32 expression."""
        if depth == 0 or self.random.random() < 0.2:
            return self.pick(
                *INTEGERS, "t", "gid", "items[t % 2]", f"x[(t + {self.number()}) % 64]"
            )

        def inner():
            return self.integer(depth - 1)

        def operand():
            return self.pick(inner(), inner(), str(self.number()), self.pick("n", *self.indices))

        return self.pick(
            lambda: f"({inner()} {self.pick('+', '-', '*', '&', '|', '^')} {operand()})",
            lambda: f"({operand()} {self.pick('+', '-', '*')} {inner()})",
            lambda: f"({inner()} {self.pick('//', '%')} {self.pick(2, 3, 7, 8, -5, 1000, 'n')})",
            lambda: f"({inner()} {self.pick('//', '%')} ({inner()} | 1))",
            lambda: (
                f"({inner()} {self.pick('<<', '>>')} {self.pick(1, 5, 31, f'({inner()} & 31)')})"
            ),
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"{self.pick('abs', '-', '~')}({inner()})",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"({inner()} {self.pick('and', 'or')} {inner()})",
            lambda: f"x[{inner()} % 64]",
            lambda: f"{inner()}.astype(np.{self.pick('int8', 'uint16', 'int64')}).astype(np.int32)",
            lambda: f"regs[{self.pick(0, 1, 2, 3, f'{inner()} & 3')}]",
        )()

    def number(self):
        return self.pick(0, 1, 2, 3, 5, 16, 100, -1, -7, 65537)

    def real(self, depth=2):
        if depth == 0:
            return self.pick(*FLOATS, f"({self.integer(0)} % 50).astype(np.float32)")
        left, right = self.real(depth - 1), self.pick(self.real(depth - 1), "0.1", "3")
        return self.pick(
            f"({left} {self.pick('+', '-')} {right})",
            f"({left} * 0.3)",
            f"({left} / 7)",
            f"({left} if {self.condition(0)} else {self.real(0)})",
        )

    def condition(self, depth=2):
        compare = self.pick("<", "<=", ">", ">=", "==", "!=")
        simple = self.pick(
            f"{self.integer(1)} % {self.pick(2, 3, 5)} {compare} 1",
            f"t {compare} {self.random.randrange(70)}",
            f"{self.integer(1)} {compare} {self.integer(0)}",
            f"{self.pick(*FLOATS)} {compare} 2.5",
            f"-20 < {self.integer(0)} {compare} {self.integer(0)}",
            f"{self.pick('n', *self.indices)} {compare} 2",
        )
        if depth == 0 or self.random.random() < 0.6:
            return simple
        other = self.condition(depth - 1)
        return self.pick(f"({simple} and {other})", f"({simple} or {other})", f"(not {other})")

    def line(self, indent, text):
        self.lines.append("    " * indent + text)

    def block(self, indent, depth, in_loop):
        for _ in range(self.random.randint(1, 3)):
            self.statement(indent, depth, in_loop)

    def jump(self, in_loop):
        leave = f"return {self.integer(1)}" if self.in_helper else "return"
        return self.pick(leave, *["break", "continue"] * (3 * in_loop))

    def statement(self, indent, depth, in_loop):
        roll = self.random.random()
        if depth and roll < 0.25:
            self.line(indent, f"if {self.condition()}:")
            self.block(indent + 1, depth - 1, in_loop)
            if self.random.random() < 0.3:
                self.line(indent + 1, self.jump(in_loop))
            for opening in self.pick((), ("else:",), (f"elif {self.condition()}:", "else:")):
                self.line(indent, opening)
                self.block(indent + 1, depth - 1, in_loop)
        elif depth and roll < 0.45:
            self.loop(indent, depth, in_loop)
        elif roll < 0.52 and (in_loop or self.in_helper):
            self.line(indent, f"if {self.condition(1)}:")
            self.line(indent + 1, self.jump(in_loop))
        elif roll < 0.65 and self.lanes:
            self.lane_operation(indent)
        else:
            self.assignment(indent)

    def loop(self, indent, depth, in_loop):
        self.names += 1
        index, site = f"i{self.names}", len(self.lines)
        limit = self.pick("n", "t % 4", f"{self.integer(1)} & 3")
        if self.random.random() < 0.3:
            self.line(indent, f"{index} = 0")
            endless = self.random.random() < 0.4
            self.line(indent, "while True:" if endless else f"while {index} < {limit}:")
            self.line(indent + 1, f"{index} += 1")
            if endless:
                self.line(indent + 1, f"if {index} > {limit}:")
                self.line(indent + 2, "break")
        else:
            bounds = self.pick(limit, limit, "2", "3", f"{limit}, -1, -1", "t % 3, 7, 2")
            if depth == 1 and not self.indices:
                bounds = self.pick(bounds, bounds, "65")
            self.line(indent, f"for {index} in range({bounds}):")
        if self.lanes:
            self.line(indent + 1, f"TRIP({site}, {len(self.indices)})")
        self.indices.append(index)
        self.block(indent + 1, depth - 1, True)
        self.indices.pop()
        if self.random.random() < 0.15:
            self.line(indent, "else:")
            self.block(indent + 1, 0, in_loop)

    def lane_operation(self, indent):
        """A shuffled value is used only if its source lane is there too."""
        place = f"{len(self.lines)}, {len(self.indices)}"
        target, value = self.pick(*INTEGERS), self.integer(1)
        vote = self.pick("any", "all", "ballot", None, None)
        if vote == "ballot":
            self.line(indent, f"mask = LANE({place}, ballot, {self.condition(0)})")
            self.line(indent, f"{target} += (mask % 1009).astype(np.int32)")
        elif vote:
            self.line(indent, f"if LANE({place}, {vote}, {self.condition(0)}):")
            self.assignment(indent + 1)
        else:
            distance = self.pick(1, 2, 5, 16)
            self.line(indent, f"mask = LANE({place}, ballot, True)")
            self.line(indent, f"moved = LANE({place}, shuffle_xor, {value}, {distance})")
            self.line(indent, f"if mask >> (gs.lane_id() ^ {distance}).astype(mask.dtype) & 1:")
            self.line(indent + 1, f"{target} = moved")

    def assignment(self, indent):
        options = [
            lambda: f"{self.pick(*INTEGERS)} {self.pick('=', '+=', '^=')} {self.integer()}",
            lambda: f"{self.pick(*INTEGERS)} {self.pick('=', '-=')} {self.integer()}",
            lambda: f"{self.pick(*FLOATS)} = {self.real()}",
            lambda: self.pick("a, b = b, a", "a, b, c = b, c, a", "items.reverse()"),
            lambda: f"box.bump({self.integer(1)})",
            lambda: f"items[{self.integer(0)} & 1] = {self.integer(1)}",
            lambda: f"(box, spare)[{self.integer(0)} & 1].bump({self.integer(1)})",
            lambda: f"it = box if {self.condition(0)} else spare; box.n += 1; it.bump(spare.n)",
            lambda: f"regs[{self.pick(0, 1, 2, 3)}] = {self.integer(1)}",
            lambda: f"out[gid, {self.integer(0)} & 1] += {self.integer(1)}",
        ]
        if self.helpers and not self.in_helper:
            options.append(lambda: f"c = {self.pick(*self.helpers)}(a, b, c, f)")
        self.line(indent, self.pick(*options)())

    def source(self):
        self.line(0, "def generated(x, out, reals, n):")
        self.line(1, "t = gs.thread_idx.x + gs.thread_idx.y * gs.block_dim.x")
        self.line(1, "gid = gs.block_idx.x * (gs.block_dim.x * gs.block_dim.y) + t")
        self.line(1, "a, b, c, f = x[gid % 64], t - 9, np.int32(1), t.astype(np.float32)")
        self.line(1, "box, items, regs = Box(gid, f), [a, t], gs.registers(4, np.int32)")
        self.line(1, "spare = Box(t, f)")
        self.line(1, "for k in range(4):")
        self.line(2, "regs[k] = t + k")
        lanes, self.lanes, self.in_helper = self.lanes, False, True
        self.line(1, "def helper(a, b, c, f):")
        self.block(2, 2, False)
        self.line(2, "return a ^ b ^ c")
        self.lanes, self.in_helper, self.helpers = lanes, False, ["helper"]
        for _ in range(3):
            self.statement(1, 3, False)
        for column, value in enumerate(
            ("a", "b", "c", "box.n ^ spare.n", "items[0] ^ regs[1]", "items[1]"), 2
        ):
            self.line(1, f"out[gid, {column}] = {value}")
        self.line(1, "reals[gid] = f + box.g")
        return "\n".join(self.lines) + "\n"


def define(source, name, **names):
    """A function whose source can be read, as if from a file."""
    file = f"<generated {name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"np": np, "Box": Box, "__name__": __name__, **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace["generated"]


@dataclass
class Generated:
    """Launch it as `kernel[grid, block](*arguments())`; the second and third arrays are outputs."""

    seed: int
    template: str
    grid: int
    block: tuple[int, int]

    @property
    def source(self):
        text = re.sub(r"TRIP\(.*", "pass", self.template)
        return re.sub(r"LANE\(\d+, \d+, (\w+), ", r"gs.\1(", text)

    @property
    def kernel(self):
        return gs.kernel(define(self.source, self.seed, gs=gs))

    def arguments(self):
        threads = self.grid * self.block[0] * self.block[1]
        x = np.random.default_rng(self.seed).integers(-50, 50, INPUTS, np.int32)
        return x, np.zeros((threads, OUTPUTS), np.int32), np.zeros(threads, np.float32), 3

    def reference(self, warp_size):
        """The arguments, after plain Python has run every thread."""
        arguments, threads = self.arguments(), self.block[0] * self.block[1]
        with np.errstate(all="ignore"):
            for block in range(self.grid):
                for first in range(0, threads, warp_size):
                    lanes = range(first, min(first + warp_size, threads))
                    running = [self._thread(block, t, warp_size, arguments) for t in lanes]
                    _run_warp(dict(enumerate(running)), warp_size)
        return arguments

    def _thread(self, block, thread, warp_size, arguments):
        if not hasattr(self, "_code"):
            text = re.sub(
                r"LANE\((\d+, \d+), (\w+), (.*)\)", r"(yield PLACE(\1), '\2', \3)", self.template
            )
            self._code = compile(text + "    yield from ()\n", "<reference>", "exec")
        trips, y, x = [], *divmod(thread, self.block[0])

        def trip(site, depth):
            is_repeat = depth < len(trips) and trips[depth][0] == site
            trips[depth:] = [(site, trips[depth][1] + 1 if is_repeat else 0)]

        def place(site, depth):
            return (*trips[:depth], (site, 0))

        ids = SimpleNamespace(
            thread_idx=SimpleNamespace(x=np.int32(x), y=np.int32(y)),
            block_idx=SimpleNamespace(x=np.int32(block)),
            block_dim=SimpleNamespace(x=self.block[0], y=self.block[1]),
            lane_id=lambda: np.int32(thread % warp_size),
            registers=np.zeros,
        )
        namespace = {"np": np, "Box": Box, "gs": ids, "TRIP": trip, "PLACE": place}
        exec(self._code, namespace)
        return namespace["generated"](*arguments)


def _run_warp(threads, warp_size):
    """Serve the lanes that are furthest behind, until all have ended."""
    waiting, answers = {}, dict.fromkeys(threads)
    while answers:
        for lane, answer in answers.items():
            try:
                waiting[lane] = threads[lane].send(answer)
            except StopIteration:
                waiting.pop(lane, None)
        first = min((request[:2] for request in waiting.values()), default=None)
        here = {lane: request[2:] for lane, request in waiting.items() if request[:2] == first}
        answers = {lane: _answer(first[1], lane, here, warp_size) for lane in here}


def _answer(operation, lane, here, warp_size):
    if operation == "shuffle_xor":
        return here.get(lane ^ here[lane][1], (None,))[0]
    if operation == "ballot":
        bits = sum(1 << other for other, (vote,) in here.items() if vote)
        return (np.uint32 if warp_size == 32 else np.uint64)(bits)
    return {"any": any, "all": all}[operation](vote for (vote,) in here.values())


def generate(seed, lane_operations=True):
    choices = random.Random(seed)
    block = choices.choice([(32, 1), (64, 1), (70, 1), (20, 1), (12, 9)])
    return Generated(seed, Writer(seed, lane_operations).source(), choices.choice([1, 2]), block)
