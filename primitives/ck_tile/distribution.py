"""Tile distributions: which thread holds which element of a tile, and in which register.

Each dim of the tile (an X) is factored into components (its Hs), slowest first. Further components
(the Rs) affect no coordinate, so they replicate the tile. Every component then belongs either to a
thread coordinate (a P: the lane, or the wave and the lane) or to a dim of the thread's own buffer
(a Y). Reading the Ps and Ys as digits of the Xs gives the element.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.indices import Index, as_index, constants, from_digits, to_digits

type DistributedIndex = tuple[tuple[int, ...], ...]
"""One of a thread's elements: for each X, the digits of the Hs that are Ys."""

R_MAJOR = 0


class Component(NamedTuple):
    """Major 0 is the Rs, and major k the Hs of X dim k - 1. The minor indexes that list."""

    major: int
    minor: int

    def __str__(self) -> str:
        if self.major == R_MAJOR:
            return f"rs_lengths[{self.minor}]"
        return f"hs_lengthss[{self.major - 1}][{self.minor}]"


class Owner(NamedTuple):
    """Where an element is held."""

    thread: int
    wave: int
    lane: int
    register: int

    def __str__(self) -> str:
        return f"wave {self.wave}, lane {self.lane}, register {self.register}"


@dataclass(frozen=True)
class TileDistribution:
    """Upstream's six-field encoding, checked, with everything that follows from it."""

    rs_lengths: Sequence[int]
    hs_lengthss: Sequence[Sequence[int]]
    ps_to_rhss_major: Sequence[Sequence[int]]
    ps_to_rhss_minor: Sequence[Sequence[int]]
    ys_to_rhs_major: Sequence[int]
    ys_to_rhs_minor: Sequence[int]
    inherited_rs: int = field(default=0, compare=False, repr=False, kw_only=True)
    """In a reduced distribution, how many of the first Rs were there before the reduction."""

    def __post_init__(self) -> None:
        vars(self).update(
            rs_lengths=constants(self.rs_lengths, "rs_lengths"),
            hs_lengthss=_lists(self.hs_lengthss, "hs_lengthss", least=1),
            ps_to_rhss_major=_lists(self.ps_to_rhss_major, "ps_to_rhss_major", least=0),
            ps_to_rhss_minor=_lists(self.ps_to_rhss_minor, "ps_to_rhss_minor", least=0),
            ys_to_rhs_major=constants(self.ys_to_rhs_major, "ys_to_rhs_major", least=0),
            ys_to_rhs_minor=constants(self.ys_to_rhs_minor, "ys_to_rhs_minor", least=0),
        )
        self._check_pairs()
        self._check_uses()

    # The encoding, as components

    @cached_property
    def ps(self) -> tuple[tuple[Component, ...], ...]:
        """The components of each P, slowest first."""
        pairs = zip(self.ps_to_rhss_major, self.ps_to_rhss_minor, strict=True)
        return tuple(tuple(map(Component, majors, minors)) for majors, minors in pairs)

    @cached_property
    def ys(self) -> tuple[Component, ...]:
        return tuple(map(Component, self.ys_to_rhs_major, self.ys_to_rhs_minor))

    @cached_property
    def rs(self) -> tuple[Component, ...]:
        return tuple(Component(R_MAJOR, minor) for minor in range(len(self.rs_lengths)))

    @cached_property
    def thread_rs(self) -> tuple[Component, ...]:
        """The Rs longer than 1, in the order of the Ps that own them."""
        return tuple(r for p in self.ps for r in p if r.major == R_MAJOR and self.length_of[r] > 1)

    @cached_property
    def xs(self) -> tuple[tuple[Component, ...], ...]:
        """The components of each X, slowest first."""
        return tuple(
            tuple(Component(dim + 1, minor) for minor in range(len(lengths)))
            for dim, lengths in enumerate(self.hs_lengthss)
        )

    @cached_property
    def length_of(self) -> dict[Component, int]:
        return {
            Component(major, minor): length
            for major, lengths in enumerate([self.rs_lengths, *self.hs_lengthss])
            for minor, length in enumerate(lengths)
        }

    def lengths_of(self, components: Iterable[Component]) -> tuple[int, ...]:
        return tuple(self.length_of[component] for component in components)

    # Sizes

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """The shape of the tile."""
        return tuple(map(prod, self.hs_lengthss))

    @cached_property
    def ps_lengths(self) -> tuple[int, ...]:
        """(lanes,) or (waves, lanes)."""
        return tuple(prod(self.lengths_of(components)) for components in self.ps)

    @cached_property
    def ys_lengths(self) -> tuple[int, ...]:
        return self.lengths_of(self.ys)

    @property
    def num_threads(self) -> int:
        return prod(self.ps_lengths)

    @property
    def thread_buffer_size(self) -> int:
        return prod(self.ys_lengths)

    @property
    def wave_size(self) -> int:
        """The number of lanes that the distribution is written for."""
        if len(self.ps) not in (1, 2):
            raise gs.CompileError(
                f"this distribution has {len(self.ps)} P dims; threads can only be named by one "
                "(the lane) or two (the wave and the lane)"
            )
        return self.ps_lengths[-1]

    @cached_property
    def does_p_own_r(self) -> tuple[tuple[bool, ...], ...]:
        return tuple(tuple(r in components for r in self.rs) for components in self.ps)

    @cached_property
    def ps_over_rs_derivative(self) -> tuple[tuple[int, ...], ...]:
        """How far each P moves when each R grows by one; 0 if it does not own that R."""
        return tuple(
            tuple(prod(self.lengths_of(p[p.index(r) + 1 :])) if r in p else 0 for r in self.rs)
            for p in self.ps
        )

    @cached_property
    def placement(self) -> tuple[tuple[tuple[int, int, int], ...], ...]:
        """Equal for encodings that spell one distribution differently.

        For each P, then for the buffer: its factors, as (length, major, step along that X).
        """
        return tuple(map(self._factors, (*self.ps, self.ys)))

    def _factors(self, components: Sequence[Component]) -> tuple[tuple[int, int, int], ...]:
        factors: list[tuple[int, int, int]] = []
        for major, minor in components:
            length = self.length_of[Component(major, minor)]
            step = prod(self.hs_lengthss[major - 1][minor + 1 :]) if major != R_MAJOR else 0
            if length > 1:
                if step and factors and factors[-1][1:] == (major, step * length):
                    length *= factors.pop()[0]
                factors.append((length, major, step))
        return tuple(factors)

    # From threads and registers to elements. The Ps may be run-time values.

    def split(self, number: Integer, components: Sequence[Component]) -> dict[Component, Integer]:
        """The digit of `number` in each of `components`. Those of length 1 are left out."""
        longer = [component for component in components if self.length_of[component] > 1]
        return dict(zip(longer, to_digits(number, self.lengths_of(longer)), strict=True))

    def join(self, digits: dict[Component, Integer], components: Sequence[Component]) -> Integer:
        """The inverse of `split`. A missing digit is 0."""
        found = [digits.get(component, 0) for component in components]
        return from_digits(found, self.lengths_of(components))

    def split_ps(self, ps_index: Sequence[Integer]) -> dict[Component, Integer]:
        digits: dict[Component, Integer] = {}
        for p, components in zip(
            as_index(ps_index, "the P index", len(self.ps)), self.ps, strict=True
        ):
            digits |= self.split(p, components)
        return digits

    def calculate_index(self, ps_index: Sequence[Integer], slot: int = 0) -> Index:
        """The element that a thread holds in one slot of its buffer."""
        digits = self.split_ps(ps_index) | self.split(slot, self.ys)
        return tuple(self.join(digits, components) for components in self.xs)

    def calculate_rs_index_from_ps_index(self, ps_index: Sequence[Integer]) -> Index:
        """Which replica a thread is, in each R."""
        digits = self.split_ps(ps_index)
        return tuple(digits.get(r, 0) for r in self.rs)

    # Spans: a thread's buffer, seen along the tile's dims

    @cached_property
    def _spans(self) -> tuple[tuple[Component, ...], ...]:
        return tuple(tuple(h for h in components if h in self.ys) for components in self.xs)

    @cached_property
    def spans(self) -> tuple[tuple[int, ...], ...]:
        """For each X, the lengths of the Hs that are Ys, in the order of the Hs."""
        return tuple(map(self.lengths_of, self._spans))

    def distributed_indices(self) -> Iterator[DistributedIndex]:
        """A thread's elements, in the row-major order of the tile."""
        return product(*(product(*map(range, span)) for span in self.spans))

    def slot(self, index: DistributedIndex) -> int:
        """The place of an element in a thread's buffer."""
        if len(index) != len(self.spans) or not all(map(_is_within, index, self.spans)):
            raise gs.CompileError(
                f"{index} is not an index into the spans {self.spans}: take one from "
                "sweep_tile or sweep_tile_span, or use thread_buffer[slot]"
            )
        digits: dict[Component, int] = {}
        for components, part in zip(self._spans, index, strict=True):
            digits.update(zip(components, part, strict=True))
        return int(self.join(digits, self.ys))

    # Questions on the host

    def owners(self, *element: Any) -> list[Owner]:
        """Who holds an element: one owner for each replica, in the order of threads."""
        if len(element) == 1 and isinstance(element[0], Sequence):
            element = tuple(element[0])
        if not _is_within(as_index(element, "the element"), self.lengths):
            raise gs.CompileError(f"a tile of shape {self.lengths} has no element {element}")
        digits: dict[Component, int] = {}
        for x, components in zip(element, self.xs, strict=True):
            digits |= self.split(int(x), components)
        owners = []
        for replica in range(prod(self.rs_lengths)):
            digits |= self.split(replica, self.rs)
            thread = from_digits([self.join(digits, p) for p in self.ps], self.ps_lengths)
            wave, lane = divmod(thread, self.wave_size)
            owners.append(Owner(thread, wave, lane, self.join(digits, self.ys)))
        return sorted(owners)

    def elements(self, thread: int) -> list[Index]:
        """What a thread holds: the element in each of its registers."""
        if not _is_within(as_index([thread], "the thread"), [self.num_threads]):
            raise gs.CompileError(
                f"a distribution over {self.num_threads} threads has no thread {thread}"
            )
        ps_index = divmod(thread, self.wave_size)[-len(self.ps) :]
        return [self.calculate_index(ps_index, slot) for slot in range(self.thread_buffer_size)]

    # Refusals

    def _check_pairs(self) -> None:
        p_major, p_minor = self.ps_to_rhss_major, self.ps_to_rhss_minor
        if list(map(len, p_major)) != list(map(len, p_minor)):
            raise gs.CompileError(
                f"ps_to_rhss_major {p_major} and ps_to_rhss_minor {p_minor} differ in size"
            )
        y_major, y_minor = self.ys_to_rhs_major, self.ys_to_rhs_minor
        if len(y_major) != len(y_minor):
            raise gs.CompileError(
                f"ys_to_rhs_major {y_major} and ys_to_rhs_minor {y_minor} differ in size"
            )

    def _check_uses(self) -> None:
        uses = [(f"P{p}", part) for p, components in enumerate(self.ps) for part in components]
        uses += [(f"Y{y}", component) for y, component in enumerate(self.ys)]
        for user, component in uses:
            if component not in self.length_of:
                raise gs.CompileError(
                    f"{user} names {component} (major {component.major}, minor {component.minor}), "
                    f"which does not exist: rs_lengths is {self.rs_lengths} and hs_lengthss is "
                    f"{self.hs_lengthss}"
                )
            if user.startswith("Y") and component.major == R_MAJOR:
                raise gs.CompileError(f"{user} names {component}, but only a P can own an R")
        counts = Counter(component for _, component in uses)
        problems = []
        for component, length in self.length_of.items():
            if length > 1 and counts[component] != 1:
                users = " and ".join(user for user, used in uses if used == component)
                problem = f"is used twice, by {users}" if users else "is unused"
                problems.append(f"{component}, of length {length}, {problem}")
        if problems:
            raise gs.CompileError(
                f"{'; '.join(problems)}: give each factor longer than 1 to exactly one P or Y"
            )


def _lists(lists: Sequence[Sequence[int]], role: str, least: int) -> tuple[tuple[int, ...], ...]:
    if not isinstance(lists, Iterable):
        raise gs.CompileError(f"{role} must be a list of lists, not {lists!r}")
    return tuple(constants(items, f"{role}[{at}]", least=least) for at, items in enumerate(lists))


def _is_within(index: Sequence[int], lengths: Sequence[int]) -> bool:
    return (
        isinstance(index, Sequence)
        and len(index) == len(lengths)
        and all(0 <= part < length for part, length in zip(index, lengths, strict=True))
    )
