"""A kernel that comes as PTX, and the job that a launch of it makes."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from gpusim.driver import memory
from gpusim.driver.job import BlockTensor, Dim3, GlobalArray, Job
from gpusim.errors import LaunchError
from gpusim.foreign import packing, signatures
from gpusim.foreign.packing import Fields
from gpusim.ir.nodes import Function
from gpusim.ir.types import U8, U32
from gpusim.launch import arguments
from gpusim.launch.kernel import Invocation, Kernel, Launcher, lowered
from gpusim.layout import Layout
from gpusim.lower.program import Program
from gpusim.machines import Machine
from gpusim.ptx.regions import ArrayArgument, Shape
from gpusim.ptx.translate import Entry, Translated


class ForeignKernel(Kernel):
    """It is launched as CUDA's are: `kernel[grid, block, stream, shared_bytes]` works too."""

    runs_on_card = False
    wording: ClassVar[Mapping[str, str]] = {
        "gs.barrier()": "__syncthreads()",
        "gs.sync_warp()": "__syncwarp()",
        "gs.fence()": "__threadfence()",
        "gs.atomic_add": "atomicAdd",
        "gs.nvidia.cp_async_fence()": "cp.async.commit_group",
        "gs.nvidia.cp_async_wait()": "cp.async.wait_group",
    }

    def bound(self, call: Invocation) -> inspect.BoundArguments:
        named = {name: value for name, value in call.keywords.items() if name != "shared_bytes"}
        return arguments.match(self.name, self.signature, call.args, named)

    def __getitem__(self, shape: tuple[Any, ...]) -> Launcher:
        if isinstance(shape, tuple) and len(shape) in (3, 4):
            if isinstance(shape[2], int) and shape[2] > 2:
                raise LaunchError(
                    f"write {self.name}[grid, block, stream, shared_bytes], in that order"
                )
            return Launcher(self, shape[0], shape[1], {"shared_bytes": (*shape, 0)[3]})
        return super().__getitem__(shape)


def _row_major(shape: tuple[int, ...]) -> Layout:
    return Layout(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def _tensors(translated: Translated, frame_bytes: int) -> tuple[BlockTensor, ...]:
    tensors = [
        BlockTensor(
            each.name, "shared", each.start.bounds[0], each.dtype or U8, _row_major(each.shape)
        )
        for each in translated.regions
        if each.space == "shared" and all(each.shape)
    ]
    if frame_bytes:
        words = Layout(frame_bytes // 4)
        tensors.append(BlockTensor("the stack's words", "local", 0, U32, words, frame_bytes))
    return tuple(tensors)


class PtxKernel(ForeignKernel):
    def __init__(self, entry: Entry) -> None:
        self.entry, self.name, self.file = entry, entry.name, entry.source.file
        self.formals = signatures.formals(entry)
        signatures.describe_shared_arrays(entry)
        self.compiled = functools.lru_cache(maxsize=16)(self._compile)

    def __reduce__(self) -> tuple[Any, ...]:
        return PtxKernel, (self.entry,)

    @functools.cached_property
    def signature(self) -> inspect.Signature:  # type: ignore[override]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        try:
            return inspect.Signature([inspect.Parameter(each.name, kind) for each in self.formals])
        except ValueError:  # a name such as `in` is a keyword in Python
            names = (f"arg{index}" for index in range(len(self.formals)))
            return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def _compile(self, shape: Shape) -> tuple[Translated, Program, tuple[BlockTensor, ...]]:
        translated = self.entry.translate(shape)
        with self.entry.nesting_limit():
            program = lowered(translated.function)
        return translated, program, _tensors(translated, self.entry.code.frame_bytes)

    def prepare(self, call: Invocation) -> tuple[Job, Function]:
        given = self.bound(call).args
        parts = [packing.argument(*pair) for pair in zip(self.formals, given, strict=True)]
        return self.job(parts, call)

    def _check_limits(self, dynamic: Any, machine: Machine, block: Dim3) -> int:
        """Returns the bytes of dynamic shared memory."""
        if machine.instruction_set != "nvidia" or machine.warp_size != 32:
            raise LaunchError(f"{self.name} is PTX, which {machine.name} cannot run; use h100")
        attributes = self.entry.routine.attributes
        most, exactly = attributes.get("maxntid"), attributes.get("reqntid")
        if most and math.prod(block) > math.prod(most):
            raise LaunchError(
                f"{self.name} is compiled for at most {math.prod(most)} threads a block, "
                f"not {math.prod(block)}"
            )
        if exactly and (*exactly, 1, 1)[:3] != block:
            raise LaunchError(f"{self.name} is compiled for blocks of {exactly}, not {block}")
        most_bytes = machine.limits.shared_bytes_per_block
        if not isinstance(dynamic, int | np.integer) or not 0 <= dynamic <= most_bytes:
            raise LaunchError(
                f"shared_bytes is from 0 to {most_bytes:,} on {machine.name}, not {dynamic!r}"
            )
        frame, most_local = self.entry.code.frame_bytes, machine.limits.local_bytes_per_thread
        if frame > most_local:
            raise LaunchError(
                f"{self.name} needs {frame:,} bytes of local memory for each thread, and "
                f"{machine.name} allows {most_local:,}"
            )
        return operator.index(dynamic)

    def job(self, parts: list[Fields], call: Invocation) -> tuple[Job, Function]:
        """`parts` has the bytes of each parameter."""
        machine, block, fields = call.machine, call.block, Fields()
        dynamic = self._check_limits(call.keywords.get("shared_bytes", 0), machine, block)
        for formal, part in zip(self.formals, parts, strict=True):
            fields.put(formal.offset, part)
        words = np.frombuffer(
            fields.data.ljust(self.entry.code.parameter_bytes, b"\0"), np.uint64
        ).copy()
        # An array that is given twice is one pointer, so that the two compare equal.
        distinct: dict[Any, list[tuple[int, str, Any]]] = {}
        for offset, name, array in fields.arrays:
            key = (
                array.ctypes.data,
                array.shape,
                array.strides,
                array.dtype,
                array.flags.writeable,
            )
            distinct.setdefault(key, []).append((offset // 8, name, array))
        given = [
            ArrayArgument(uses[0][1], tuple(use[0] for use in uses)) for uses in distinct.values()
        ]
        variables = self.entry.variables
        translated, program, tensors = self.compiled(Shape(block, dynamic, tuple(given), variables))
        machine.occupancy(math.prod(block), 0, program.shared_bytes)
        hosts: list[Any] = [
            *(each.data for each in variables),
            *(uses[0][2] for uses in distinct.values()),
        ]
        hosts += [words] * translated.takes_parameters
        arrays = [
            GlobalArray(r.name, host, r.parameter, r.number in translated.written, r.number)
            for r, host in zip(translated.regions, hosts, strict=False)
        ]
        for each in arrays:
            if each.written and not each.array.flags.writeable:
                raise LaunchError(
                    f"{self.name} may write to {each.name}, which is read-only; pass a copy"
                )
        if translated.takes_parameters:
            places = memory.place(hosts, [each.name for each in arrays])[len(variables) :]
            for argument, place in zip(given, places, strict=False):
                words[list(argument.words)] = place.first
        bits = words.tolist() + [0] * (len(variables) + 1)
        return call.job(self.name, program, bits, arrays, tensors), translated.function
