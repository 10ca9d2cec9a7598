"""Times the kernels on an OpenCL platform. Arguments: part of its name, elements, repeats."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from problems import NAMES, Problem, elements_per_second, problem


def rate(queue: Any, kernel: Any, job: Problem, repeats: int) -> float:
    flags = cl.mem_flags
    source = cl.Buffer(queue.context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=job.x)
    target = cl.Buffer(queue.context, flags.WRITE_ONLY, job.expected.nbytes)
    threads = tuple(blocks * size for blocks, size in zip(job.grid, job.block, strict=True))

    def launch(y: Any) -> None:
        kernel(queue, threads, job.block, source, target, np.int32(job.n))
        cl.enqueue_copy(queue, y, target)

    return elements_per_second(job, launch, repeats)


def main() -> None:
    wanted, elements, repeats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    platform = next(each for each in cl.get_platforms() if wanted in each.name)
    queue = cl.CommandQueue(cl.Context(platform.get_devices()))
    source = Path(__file__).with_name("kernels.cl").read_text(encoding="utf-8")
    program = cl.Program(queue.context, source).build(cache_dir=False)
    kernels = {name: getattr(program, name) for name in NAMES}
    rates = {name: rate(queue, kernels[name], problem(name, elements), repeats) for name in NAMES}
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
