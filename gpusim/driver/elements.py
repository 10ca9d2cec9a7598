"""Names the element at an address, in the tensor as it was passed or made."""

from __future__ import annotations

from gpusim.driver.instance import Instance
from gpusim.layout import Layout
from gpusim.lower.program import ALLOCATION_SHIFT, FIRST_ARRAY
from gpusim.trace.header import Buffer


def array_buffer(instance: Instance, index: int) -> Buffer:
    given, first = instance.job.arrays[index], instance.placements[index].first
    array = given.array
    layout = Layout(array.shape, [stride // array.itemsize for stride in array.strides])
    return Buffer.of(given.name, "global", array.dtype, first, layout)


def element_at(
    instance: Instance, space: str, address: int
) -> tuple[str | None, tuple[int, ...] | None]:
    """The tensor's name and the index. Either is None if it cannot be told."""
    if space == "global":
        buffer = array_buffer(instance, (address >> ALLOCATION_SHIFT) - FIRST_ARRAY)
        return buffer.name, buffer.index_of(address)
    byte = address % (1 << ALLOCATION_SHIFT)
    before = [each for each in instance.job.tensors if each.space == space and each.start <= byte]
    if not before:
        return None, None
    tensor, byte = before[-1], byte - before[-1].start
    buffer = Buffer.of(tensor.name, "shared", tensor.dtype, 0, tensor.layout)
    return tensor.name, buffer.index_of(byte % tensor.thread_stride if space == "local" else byte)
