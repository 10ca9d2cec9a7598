"""What the tests of the back end need: numba-cuda, a GPU, or a stand-in for one."""

from importlib import metadata

import numpy as np
import pytest

import gpusim as gs
from gpusim.cuda import backend
from gpusim.cuda.image import Image
from gpusim.cuda.plan import Shape
from gpusim.foreign.module import from_texts
from gpusim.launch.kernel import MAX_STEPS
from tests.support import ROOT

PROGRAMS = ROOT / "tests" / "cuda" / "programs"

needs_compiler = pytest.mark.skipif(
    not list(metadata.distributions(name="numba-cuda")), reason="numba-cuda is not installed"
)


def real_card():
    try:
        return backend.open_card()
    except gs.NoDeviceError as error:
        pytest.skip(str(error))


def prepared(kernel, grid, block, *args, machine="h100"):
    """The job and the traced function."""
    return kernel[grid, block].prepare(args, {}, gs.load_machine(machine), MAX_STEPS)


def through_ptx(launcher, args, machine, check=True):
    """The image after simulating a launch's PTX, and its bytes after the launch itself."""
    job, function = launcher.prepare(args, {}, machine, MAX_STEPS)
    (kernel,) = from_texts([(backend.to_ptx(job, function), job.name)]).values()
    image = Image(job)
    expected, gave_up = image.data.copy(), np.zeros(1, np.uint32)
    launcher.simulate(image.job_on(expected), function, check=False, timing=False)
    assert (expected != image.data).any()
    words = [*job.parameter_bits, gave_up]
    for parameter, offset in image.offsets.items():
        words[parameter] = image.data[offset:]
    on_card = kernel[job.grid, Shape(job.block, machine.warp_size).card_threads]
    on_card(*words, shared_bytes=job.program.shared_bytes, check=check, timing=False)
    assert not gave_up[0]
    return image, expected


class StandIn:
    """A card that computes with NumPy: `compute` is given views like `arrays` of its memory."""

    name, capability, most_shared_bytes, largest_grid = "Stand-in", (9, 0), 1 << 16, (99, 99, 99)

    def __init__(self, monkeypatch, compute, *arrays):
        self.compute, self.arrays, self.launches = compute, arrays, []
        self.versions = {"CUDA driver": "13.0"}
        monkeypatch.setattr(backend, "open_card", lambda: self)

    def run(self, launch):
        self.launches.append(launch)
        data = launch.data.copy()
        offsets = [launch.parameters[index] for index in sorted(launch.addresses)]
        pairs = zip(self.arrays, offsets, strict=False)
        self.compute(*(np.ndarray(a.shape, a.dtype, data, at, a.strides) for a, at in pairs))
        return data, 4.0
