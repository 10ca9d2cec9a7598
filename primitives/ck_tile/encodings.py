"""Distributions made from others: with dims reduced away, or one embedded in another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import gpusim as gs
from primitives.ck.indices import constants
from primitives.ck_tile.distribution import Component, TileDistribution


def make_static_tile_distribution(encoding: TileDistribution) -> TileDistribution:
    """An encoding is already a distribution here. This lets upstream's code carry over."""
    return encoding


def reduced_dims(distribution: TileDistribution, dims: Sequence[int]) -> tuple[int, ...]:
    """`dims`, checked and in ascending order."""
    dims = constants(dims, "the dims to reduce", least=0)
    if len(set(dims)) != len(dims) or any(dim >= len(distribution.xs) for dim in dims):
        raise gs.CompileError(
            f"the dims to reduce {dims} must be distinct dims of the tile, "
            f"whose shape is {distribution.lengths}"
        )
    return tuple(sorted(dims))


def make_reduce_tile_distribution_encoding(
    distribution: TileDistribution, dims: Sequence[int]
) -> TileDistribution:
    """What is left when `dims` are reduced.

    Their Ys disappear, since each thread folds those itself. Their other Hs become Rs: threads
    that held different parts of a row now all stand for the same element.
    """
    dims = reduced_dims(distribution, dims)
    new_rs = [h for dim in dims for h in distribution.xs[dim] if h not in distribution.ys]
    rs = [*distribution.rs, *new_rs]
    xs = [components for dim, components in enumerate(distribution.xs) if dim not in dims]
    renamed = {
        old: Component(major, minor)
        for major, components in enumerate([rs, *xs])
        for minor, old in enumerate(components)
    }
    return _from_components(
        distribution.lengths_of(rs),
        [distribution.lengths_of(components) for components in xs],
        [[renamed[old] for old in p if old in renamed] for p in distribution.ps],
        [renamed[old] for old in distribution.ys if old in renamed],
        inherited_rs=len(distribution.rs),
    )


def make_embed_tile_distribution_encoding(
    outer: TileDistribution, inner: TileDistribution
) -> TileDistribution:
    """`outer` with each of its elements replaced by a tile distributed as `inner`."""
    if len(outer.xs) != len(inner.xs):
        raise gs.CompileError(
            f"cannot embed a tile of shape {inner.lengths} in one of shape {outer.lengths}: "
            "they differ in rank"
        )
    shifts = [len(components) for components in (outer.rs, *outer.xs)]

    def shifted(components: Iterable[Component]) -> list[Component]:
        return [Component(major, minor + shifts[major]) for major, minor in components]

    return _from_components(
        [*outer.rs_lengths, *inner.rs_lengths],
        [[*a, *b] for a, b in zip(outer.hs_lengthss, inner.hs_lengthss, strict=True)],
        [*outer.ps, *map(shifted, inner.ps)],
        [*outer.ys, *shifted(inner.ys)],
    )


def _from_components(
    rs_lengths: Sequence[int],
    hs_lengthss: Sequence[Sequence[int]],
    ps: Sequence[Sequence[Component]],
    ys: Sequence[Component],
    inherited_rs: int = 0,
) -> TileDistribution:
    return TileDistribution(
        rs_lengths,
        hs_lengthss,
        [[component.major for component in p] for p in ps],
        [[component.minor for component in p] for p in ps],
        [component.major for component in ys],
        [component.minor for component in ys],
        inherited_rs=inherited_rs,
    )
