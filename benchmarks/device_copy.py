"""A 128-bit `cute.copy` of 1 GiB on a real GPU, against the driver's own device-to-device copy.

python benchmarks/device_copy.py
"""

from __future__ import annotations

import statistics
import sys

import numpy as np

import gpusim as gs
from gpusim.cuda import backend
from gpusim.cuda.image import Image
from gpusim.launch.kernel import MAX_STEPS
from primitives import cute

BYTES, THREADS, VALUES, REPEATS = 1 << 30, 256, 4, 21


@gs.kernel
def copy(src: gs.Tensor, dst: gs.Tensor) -> None:
    t = gs.block_idx.x * THREADS + gs.thread_idx.x
    cute.copy(cute.local_tile(src, VALUES, t), cute.local_tile(dst, VALUES, t))


def main() -> None:
    card = backend.open_card()
    src = np.random.default_rng(0).random(BYTES // 4, np.float32)
    dst = np.zeros_like(src)
    launcher = copy[src.size // (THREADS * VALUES), THREADS]
    launcher(src, dst, backend="cuda", check=False, timing=False)
    if not np.array_equal(src, dst):
        sys.exit("the copy is wrong")

    job, function = launcher.prepare((src, dst), {}, gs.load_machine("h100"), MAX_STEPS)
    image = Image(job)
    with card.load(backend.prepare(image, function, card)) as loaded:
        source, target = (loaded.address + offset for offset in image.offsets.values())
        ways = {"driver": lambda: card.copy(target, source, BYTES), "cute.copy": loaded.start}
        times = {name: [card.time(way) for _ in range(REPEATS)] for name, way in ways.items()}
    print(f"{card.name}, the median of {REPEATS} copies, counting bytes read and written")
    for name, each in times.items():
        median, base = statistics.median(each), statistics.median(times["driver"])
        print(
            f"{name:<10}{median:7.1f} us ({min(each):.1f} to {max(each):.1f})"
            f"{2 * BYTES / median / 1e6:6.2f} TB/s{base / median:7.1%}"
        )


if __name__ == "__main__":
    try:
        main()
    except gs.NoDeviceError as error:
        print(error, file=sys.stderr)
        sys.exit(3)
