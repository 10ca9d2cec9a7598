"""Small random kernels, and their races by the definition: a graph of events and its closure.

A kernel is a loop over steps. At each step a table sends every thread to one of two operations or
to neither, and two more give its address and value.
"""

import itertools
import linecache
from dataclasses import dataclass

import numpy as np

import gpusim as gs

TRIPS, BYTES, FLAGS, COPIED = 2, 4096, 2, 1

_TEXT = {
    "load": "{space}.load(at, {size})",
    "store": "{space}.store(at, (value,) * {size})",
    "update": "gs.atomic_or({space}_words, at // 4, 0)",
    "copy": "gs.nvidia.cp_async(shared, at, ones, 0, {size})",
    "commit": "gs.nvidia.cp_async_fence()",
    "wait": "gs.nvidia.cp_async_wait({size})",
    "sync_warp": "gs.sync_warp()",
    "fence": "gs.fence()",
    "signal": "gs.atomic_add(flags, value, 1)",
    "ticket": "seen[trip, {step}, block, t] = gs.atomic_add(flags, value, 1)",
    "poll": "seen[trip, {step}, block, t] = gs.atomic_load(flags, value)",
}
_PROLOGUE = f"""
def kernel(array, flags, seen, ones, arms, addresses, values):
    shared, block, t = gs.shared({BYTES}, np.uint8), gs.block_idx.x, gs.thread_idx.x
    array_words = gs.Tensor(array, {BYTES // 4}, dtype=np.int32)
    shared_words = gs.Tensor(shared, {BYTES // 4}, dtype=np.int32)
    for word in range(t, {BYTES // 4}, gs.block_dim.x):
        shared_words[word] = 0
    gs.barrier()
    for trip in gs.loop({TRIPS}):"""
_NAMES = itertools.count()


@dataclass(frozen=True)
class Operation:
    name: str
    space: str
    size: int
    line: int


@dataclass(eq=False)
class Event:
    operation: Operation
    step: tuple[int, int]  # trip and step
    block: int
    thread: int
    bytes: frozenset = frozenset()
    value: int = 0
    node: int = 0  # where it starts, and where it is over
    end: int | None = None


class RandomKernel:
    def __init__(self, rng, machine, names):
        """`names` are operations to draw from; or a list of those for each step, as a script."""
        self.rng, self.machine = rng, gs.load_machine(machine)
        self.blocks, self.threads = rng.choice([1, 2, 3]), self.machine.warp_size + 8
        spaces = rng.choice([["array"], ["shared"], ["array", "shared"]])
        self.is_scripted = isinstance(names[0], list)
        spaces = ["shared"] if "copy" in names else ["array"] if self.is_scripted else spaces
        sizes = rng.choice([[4], [4], [1], [2], [16], [1, 2, 4], [4, 8, 16], [1, 16]])
        lines, self.steps = _PROLOGUE.split("\n"), []
        for step, choices in enumerate(names if self.is_scripted else [names] * rng.randint(3, 9)):
            chosen = rng.choices(choices, k=2)
            if "barrier" in chosen[:1]:
                lines.append("        gs.barrier()")
                self.steps.append(None)
                continue
            here = f"[trip, {step}, block, t]"
            lines.append(f"        arm, at, value = arms{here}, addresses{here}, values{here}")
            self.steps.append([])
            for test, name in zip(("if arm == 1", "elif arm == 2"), chosen, strict=True):
                name, space = "load" if name == "barrier" else name, rng.choice(spaces)
                special = {"update": 4, "copy": rng.choice([4, 16]), "wait": rng.choice([0, 0, 1])}
                size = special.get(name, rng.choice(sizes))
                text = _TEXT[name].format(space=space, size=size, step=step)
                lines += [f"        {test}:", f"            {text}"]
                self.steps[-1].append(Operation(name, space, size, len(lines)))
        self.source, file = "\n".join(lines) + "\n", f"<random kernel {next(_NAMES)}>"
        linecache.cache[file] = (len(self.source), None, self.source.splitlines(True), file)
        scope = {"gs": gs, "np": np}
        exec(compile(self.source, file, "exec"), scope)
        self.kernel = gs.kernel(scope["kernel"])

    def draw_tables(self):
        """Few threads and few addresses, so that a race hangs on one edge more or less."""
        rng, shape = self.rng, (TRIPS, len(self.steps), self.blocks, self.threads)
        self.arms, self.addresses = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        self.values = np.zeros(shape, np.uint8)
        width = self.machine.warp_size
        cast = rng.choice([[0, 1], [0, 1, 2, 3], [0, 1, width - 1, width], [0, width, width + 1]])
        density, reach = rng.choice([0.1, 0.25, 0.6]), rng.choice([4, 16, 32, 128])
        own = rng.choice([0, 0.7, 0.97])
        if self.is_scripted:
            cast, reach, own = rng.choice([[0], [0], [0, 1], [0, width]]), 4, 0
        for at in itertools.product(*map(range, shape[:3])):
            for thread in cast if self.steps[at[1]] else ():
                arm = rng.choice([1] * (7 if self.is_scripted else 3) + [2])
                operation = self.steps[at[1]][arm - 1]
                is_access = operation.name in ("load", "store", "update", "copy")
                if rng.random() < (density if is_access else 0.9):
                    size = operation.size if is_access else 1
                    position = cast.index(thread) * size + at[2] * 64
                    position = position if rng.random() < own else rng.randrange(reach)
                    self.arms[*at, thread] = arm
                    self.addresses[*at, thread] = position // size * size
                    self.values[*at, thread] = rng.randrange(3 if is_access else FLAGS)

    def draw_dense_tables(self):
        """Runs of lanes at evenly spaced addresses, as real kernels have them."""
        self.draw_tables()
        rng, thread = self.rng, np.arange(self.threads)
        usual, rarely = rng.choice([1, 1, 1, 2, 3]), rng.choice([0.005, 0.03, 0.2])
        widest = max(each.size for step in self.steps for each in step or ())

        def mostly(usual, *others):
            return rng.choice(others) if rng.random() < rarely else usual

        for trip, step in itertools.product(range(TRIPS), range(len(self.steps))):
            arm = rng.choice([1, 2])
            if self.steps[step]:
                size = max(mostly(widest, self.steps[step][arm - 1].size), 1)
                active = (thread >= mostly(0, 1, 16)) & (thread < mostly(self.threads, 1, 16, 32))
                index = (thread ^ mostly(0, 1, 2, 32)) * mostly(usual, 0, 1, 2) // mostly(1, 2, 4)
                for block in range(self.blocks):
                    start = mostly(0, 1, 2, 4) + block * mostly(BYTES // 48, 0, self.threads)
                    self.addresses[trip, step, block] = (start + index) * size % BYTES
                self.arms[trip, step] = arm * active
                self.values[trip, step] = thread % mostly(1, 2) ^ rng.randrange(FLAGS)

    def launch(self, check):
        self.seen = np.zeros(self.arms.shape, np.int32)
        arrays = np.zeros(BYTES, np.uint8), np.zeros(FLAGS, np.int32), self.seen
        tables = np.full(16, COPIED, np.uint8), self.arms, self.addresses, self.values
        launcher = self.kernel[self.blocks, self.threads]
        launcher(*arrays, *tables, machine=self.machine, timing=False, check=check)


class Execution:
    """`before[n]` has a bit for each node that happens before node n, and for n itself."""

    def __init__(self, kernel):
        kernel.launch(check=False)  # to learn what each atomic read
        self.kernel, self.width = kernel, kernel.machine.warp_size
        self.before, self.events, self.barriers, self.syncs = [], [], [], []
        for block in range(kernel.blocks):
            self._run_block(block)
        self._communicate()

    def _node(self, *predecessors):
        self.before.append(1 << len(self.before))
        for node in predecessors:
            self.before[-1] |= self.before[node]
        return len(self.before) - 1

    def _meet(self, last, threads):
        node = self._node(*(last[thread] for thread in threads))
        last.update(dict.fromkeys(threads, node))
        return node

    def _warps(self, threads):
        return [list(lanes) for _, lanes in itertools.groupby(threads, lambda t: t // self.width)]

    def _run_block(self, block):
        kernel = self.kernel
        everyone = range(kernel.threads)
        last = dict.fromkeys(everyone, self._node())
        groups = {thread: [[]] for thread in everyone}  # of copies; the last is still open
        for step in itertools.product(range(TRIPS), range(len(kernel.steps))):
            if not kernel.steps[step[1]]:
                self.barriers.append(self._meet(last, everyone))
                self.syncs += [(step, block, thread) for thread in everyone]
                continue
            for lanes in self._warps(everyone) * kernel.machine.lockstep:
                self._meet(last, lanes)
            for arm, operation in enumerate(kernel.steps[step[1]], 1):
                for lanes in self._warps(np.flatnonzero(kernel.arms[*step, block] == arm).tolist()):
                    if operation.name == "sync_warp":
                        self._meet(last, lanes)
                        self.syncs += [(step, block, thread) for thread in lanes]
                    for thread in lanes:
                        last[thread] = self._node(last[thread])
                        event = Event(operation, step, block, thread, node=last[thread])
                        self._execute(event, groups[thread])

    def _execute(self, event, groups):
        operation, here = event.operation, (*event.step, event.block, event.thread)
        event.value, event.end = int(self.kernel.values[here]), event.node
        if operation.name in ("load", "store", "update", "copy"):
            owner = event.block if operation.space == "shared" else None
            start = int(self.kernel.addresses[here])
            event.bytes = frozenset((owner, start + byte) for byte in range(operation.size))
        if operation.name == "copy":
            event.value, event.end = COPIED, None
            groups[-1].append(event)
        elif operation.name == "commit":
            groups.append([])
        while operation.name == "wait" and len(groups) - 1 > operation.size:
            for copy in groups.pop(0):
                copy.end = event.node
        self.events.append(event)

    def _named(self, *names):
        return [event for event in self.events if event.operation.name in names]

    def _communicate(self):
        """From a fence before a signal, to a ticket or to a fence or barrier after a poll."""
        local, fences, edges = list(self.before), [e.node for e in self._named("fence")], set()
        for read in self._named("ticket", "poll"):
            count = self.kernel.seen[*read.step, read.block, read.thread]
            # Blocks this short run one after another, so the events are in the order of execution.
            writes = [e for e in self._named("signal", "ticket") if e.value == read.value][:count]
            sources = [f for f in fences if any(local[write.node] >> f & 1 for write in writes)]
            targets = [node for node in fences + self.barriers if local[node] >> read.node & 1]
            targets += [read.node] * (read.operation.name == "ticket")
            edges.update(itertools.product(sources, targets))
        for source, target in sorted(edges):
            for node, known in enumerate(self.before):
                if known >> target & 1:
                    self.before[node] |= self.before[source]

    def _precedes(self, a, b):
        return a.end is not None and self.before[b.node] >> a.end & 1

    def races(self):
        """Pairs of lines."""
        pairs = set()
        for a, b in itertools.combinations([event for event in self.events if event.bytes], 2):
            names = {a.operation.name, b.operation.name}
            harmless = names in ({"load"}, {"update"})
            harmless |= names <= {"store", "copy"} and a.value == b.value
            ordered = self._precedes(a, b) or self._precedes(b, a)
            if a.bytes & b.bytes and not harmless and not ordered:
                pairs.add(frozenset((a.operation.line, b.operation.line)))
        return pairs

    def lost_updates(self):
        """In lockstep, two lanes read a byte at once, and then both store it."""
        pairs, loads = set(), self._named("load")
        stores = self._named("store") * self.kernel.machine.lockstep
        for first, second in itertools.combinations(stores, 2):
            lanes = (first.thread, second.thread)
            if first.block != second.block or not 0 < lanes[0] ^ lanes[1] < self.width:
                continue
            for word in {byte // 4 for _, byte in first.bytes & second.bytes}:
                piece = {each for each in second.bytes if each[1] // 4 == word}
                reads = [e for e in loads if e.block == first.block and e.bytes & piece]
                if read := self._stale_read(reads, first, second):
                    pairs.add(frozenset((read.operation.line, second.operation.line)))
        return pairs

    def _stale_read(self, reads, first, second):
        """The second writer's last read, if the first made it too and stored in between."""
        ours = [e for e in reads if e.thread == second.thread and e.step < second.step]
        if not ours or ours[-1].step >= first.step:
            return None
        read = ours[-1]
        theirs = (first.thread, read.step, read.operation, read.bytes)
        together = any((e.thread, e.step, e.operation, e.bytes) == theirs for e in reads)
        synchronised = any(
            read.step < step < second.step and who == [second.block, second.thread]
            for step, *who in self.syncs
        )
        return read if together and not synchronised else None
