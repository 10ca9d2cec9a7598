"""Remakes the pictures in this folder: `python docs/images/make.py`."""

import io
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import gpusim as gs
import viz
from primitives import catalog, ck_tile

HERE = Path(__file__).parent


def matrix_load(run):
    return viz.banks(run.trace[int(run.trace.select(lambda op: op.name == "load_matrix")[0])])


# Each picture of the gallery: its catalog entry, the plot, the machine and the entry's settings.
GALLERY = {
    "cute_copy": (viz.coalescing, "h100", {"n": 4096}),
    "cute_copy_vec": (viz.coalescing, "h100", {"n": 4096}),
    "cute_recast": (viz.coalescing, "h100", {"n": 4096}),
    "cute_copy_if": (viz.ownership, "h100", {"rows": 7, "columns": 20}),
    "cute_tiled_copy": (viz.ownership, "h100", {"rows": 6, "columns": 20}),
    "cute_swizzle": (partial(viz.banks, warp=1), "h100", {"rows": 32, "columns": 32}),
    "cute_cp_async": (partial(viz.coalescing, tensor="src"), "h100", {"rows": 16, "columns": 24}),
    "cute_ldmatrix": (matrix_load, "h100", {"rows": 64, "columns": 64}),
    "cute_pipeline": (viz.timeline, "h100", {"rows": 64, "columns": 256}),
    "ck_transfer": (viz.access_order, "mi300x", {"rows": 16, "columns": 128}),
    "ck_transpose": (partial(viz.access_order, tensor="dst"), "mi300x", {"rows": 16, "columns": 8}),
    "ck_im2col": (partial(viz.access_order, thread=3), "mi300x", {"length": 8, "channels": 8}),
    "ck_copy": (viz.ownership, "mi300x", {"rows": 6, "columns": 20}),
    "ck_blockwise_copy": (viz.banks, "mi300x", {"rows": 32, "columns": 32}),
    "ck_block_reduce": (viz.timeline, "mi300x", {"rows": 4, "columns": 64}),
    "ck_type_convert": (partial(viz.coalescing, tensor="truncated"), "h100", {"n": 256}),
    "ck_tile_update": (viz.ownership, "mi300x", {"rows": 8, "columns": 20}),
    "ck_tile_transpose": (
        partial(viz.ownership, tensor="dst"),
        "mi300x",
        {"rows": 16, "columns": 8, "side": 4},
    ),
    "ck_tile_warp_shuffle": (viz.lane_flow, "h100", {"waves": 1}),
    "ck_tile_reduce": (viz.lane_flow, "h100", {"rows": 8, "columns": 128, "broadcast": False}),
    "warp_reduce": (viz.lane_flow, "h100", {"blocks": 1}),
    "dpp_reduce": (viz.lane_flow, "mi300x", {"blocks": 1}),
    "warp_scan": (viz.lane_flow, "h100", {"blocks": 1}),
    "warp_broadcast": (viz.lane_flow, "h100", {"blocks": 1, "lane": 5}),
    "block_scan": (viz.timeline, "h100", {"blocks": 1, "threads": 128}),
    "block_reduce": (viz.timeline, "h100", {"blocks": 1, "threads": 128}),
}


@gs.kernel
def warp_sum(out):
    value = gs.lane_id()
    for distance in (16, 8, 4, 2, 1):
        value += gs.shuffle_down(value, distance)
    out[gs.lane_id()] = value


def recorded(name, machine="h100", **settings):
    return catalog.find(name).case(machine, **settings).run(record=[0])


def pictures():
    runs = [recorded("transpose", pitch=pitch) for pitch in (40, 33)]
    spread = ck_tile.TileDistribution(
        [], [[4, 8, 2], [8, 4]], [[1], [1, 2]], [[0], [1, 0]], [1, 2], [2, 1]
    )
    return {
        "banks": viz.compare(*runs, labels=("pitch=40", "pitch=33")),
        "coalescing": viz.coalescing(recorded("vector_copy", width=1, stride=3)),
        "lanes": viz.lane_flow(warp_sum[1, 32](np.zeros(32, np.int32), record=True)),
        "ownership": viz.ownership(spread, (5, 9)),
        "timeline": viz.timeline(recorded("transpose")),
    }


def save(plot, path, dpi, colours):
    image = Image.open(io.BytesIO(plot.render(dpi=dpi))).convert("RGB")
    image.quantize(colours, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    for name, plot in pictures().items():
        save(plot, HERE / f"{name}.png", dpi=110, colours=256)
    for name, (draw, machine, settings) in GALLERY.items():
        plot = draw(recorded(name, machine, **settings))
        save(plot, HERE / "primitives" / f"{name}.png", dpi=90, colours=64)
