"""Remakes the pictures in this folder: `python docs/images/make.py`."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import gpusim as gs
import viz
from primitives import catalog, ck_tile


@gs.kernel
def warp_sum(out):
    value = gs.lane_id()
    for distance in (16, 8, 4, 2, 1):
        value += gs.shuffle_down(value, distance)
    out[gs.lane_id()] = value


def recorded(name, **settings):
    return catalog.find(name).case("h100", **settings).run(record=[0])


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


if __name__ == "__main__":
    for name, plot in pictures().items():
        image = Image.open(io.BytesIO(plot.render(dpi=110))).convert("RGB")
        few_colours = image.quantize(256, Image.Quantize.MAXCOVERAGE)
        few_colours.save(Path(__file__).with_name(f"{name}.png"), optimize=True)
