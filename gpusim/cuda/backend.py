"""From a traced launch to the card and back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpusim.cuda.control import PATIENCE_SECONDS, KernelWriter
from gpusim.cuda.image import Bytes, Image
from gpusim.cuda.launches import CardLaunch, DeviceRun
from gpusim.cuda.plan import Plan, Shape
from gpusim.driver.job import Job
from gpusim.errors import DeviceError, LaunchError
from gpusim.ir.nodes import Function

if TYPE_CHECKING:
    from gpusim.cuda.toolkit import Capability, Card

HOPPER = (9, 0)
_MOST_PARAMETERS = 4095  # of 8 bytes
_GAVE_UP = 0  # the offset of a flag, in the bytes before the first array


def open_card() -> Card:
    """Raises `NoDeviceError`, with the cause, if there is none to use."""
    from gpusim.cuda import toolkit

    return toolkit.open_card()


def to_ptx(job: Job, function: Function, capability: Capability = HOPPER) -> str:
    """This needs numba-cuda, but no GPU."""
    from gpusim.cuda import toolkit

    shape, parameters = Shape(job.block, job.machine.warp_size), len(function.parameters) + 1
    if parameters > _MOST_PARAMETERS:
        raise LaunchError(
            f"{job.name} has {parameters - 1:,} run-time arguments, and a GPU takes "
            f"{_MOST_PARAMETERS - 1:,}; put them in an array"
        )

    def write(builder: Any, words: list[Any]) -> None:
        KernelWriter(builder, words, function, Plan(function), shape).write()

    return toolkit.compile_ptx(job.name, write, parameters, shape.card_threads, capability)


def _check_limits(job: Job, card: Card) -> None:
    needs = [("shared bytes a block", job.program.shared_bytes, card.most_shared_bytes)]
    needs += zip((f"blocks along {a}" for a in "xyz"), job.grid, card.largest_grid, strict=True)
    for what, needed, most in needs:
        if needed > most:
            raise LaunchError(f"{job.name} needs {needed:,} {what}, and {card.name} has {most:,}")


def prepare(image: Image, function: Function, card: Card) -> CardLaunch:
    """Compile the launch, unless that has been done before."""
    from gpusim.cuda import toolkit

    job, shape = image.job, Shape(image.job.block, image.job.machine.warp_size)
    _check_limits(job, card)
    key, known = (shape, card.capability), job.program.derived
    if key not in known:
        known[key] = toolkit.assemble(
            job.name, to_ptx(job, function, card.capability), card.capability
        )
    offsets = image.offsets | {len(job.parameter_bits): _GAVE_UP}
    parameters = tuple((dict(enumerate(job.parameter_bits)) | offsets).values())
    return CardLaunch(
        job.name,
        known[key],
        job.grid,
        (shape.card_threads, 1, 1),
        job.program.shared_bytes,
        parameters,
        frozenset(offsets),
        image.data,
    )


def run(launch: CardLaunch, job: Job, card: Card) -> tuple[Bytes, DeviceRun]:
    """Device memory after the launch. The simulator must have run it without a fault."""
    data, microseconds = card.run(launch)
    if data[_GAVE_UP]:
        raise DeviceError(
            f"threads of {job.name} waited {PATIENCE_SECONDS} s on {card.name} for others, and "
            f"gave up. If blocks wait for each other, it may not hold all {job.blocks:,} at once, "
            f"as {job.machine.name} does; launch fewer"
        )
    return data, DeviceRun(card.name, microseconds, emulated=job.machine.warp_size != 32)
