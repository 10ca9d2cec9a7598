"""A kernel that comes as PTX, and the job that a launch of it makes."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gpusim.driver import memory
from gpusim.driver.job import BlockTensor, GlobalArray, Job
from gpusim.errors import LaunchError
from gpusim.foreign import packing, shared_arrays, signatures
from gpusim.foreign.packing import Fields
from gpusim.ir.nodes import Dim3, Function
from gpusim.ir.types import U8, U32
from gpusim.launch import arguments
from gpusim.launch.kernel import Invocation, Kernel, Launcher, lowered
from gpusim.layout import Layout, row_major
from gpusim.lower.program import Program
from gpusim.machines import Machine
from gpusim.ptx.regions import ArrayArgument, Shape
from gpusim.ptx.translate import Entry, Translated
from gpusim.trace.trace import host_key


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


def _tensors(translated: Translated, frame_bytes: int) -> tuple[BlockTensor, ...]:
    tensors = [
        BlockTensor(
            each.name, "shared", each.start.bounds[0], each.dtype or U8, row_major(each.shape)
        )
        for each in translated.regions
        if each.space == "shared" and all(each.shape)
    ]
    if frame_bytes:
        words = Layout(frame_bytes // 4)
        tensors.append(BlockTensor("the stack's words", "local", 0, U32, words, frame_bytes))
    return tuple(tensors)


def _distinct_arrays(fields: Fields) -> dict[ArrayArgument, NDArray[Any]]:
    """An array that is given twice is one pointer, so that the two compare equal."""
    found: dict[Any, tuple[str, NDArray[Any], list[int]]] = {}
    for offset, name, array in fields.arrays:
        key = host_key(array), array.flags.writeable
        found.setdefault(key, (name, array, []))[2].append(offset // 8)
    return {ArrayArgument(name, tuple(words)): array for name, array, words in found.values()}


class PtxKernel(ForeignKernel):
    def __init__(self, entry: Entry) -> None:
        self.entry, self.name, self.file = entry, entry.name, entry.source.file
        self.formals = signatures.formals(entry)
        shared_arrays.describe(entry)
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

    def _laid_out(self, parts: list[Fields]) -> tuple[Fields, list[tuple[Any, slice]]]:
        """The parameters, and after them the pointers of any tables, with the words of each."""
        fields, tables = Fields(), []
        for formal, part in zip(self.formals, parts, strict=True):
            fields.put(formal.offset, part)
        fields.put(self.entry.code.parameter_bytes, Fields())
        for table, pointers in fields.tables:
            first = len(fields.data) // 8
            tables.append((table, slice(first, first + len(table))))
            for each in pointers:
                fields.put(len(fields.data), each)
        return fields, tables

    def job(self, parts: list[Fields], call: Invocation) -> tuple[Job, Function]:
        """`parts` has the bytes of each parameter."""
        machine, block, variables = call.machine, call.block, self.entry.variables
        dynamic = self._check_limits(call.keywords.get("shared_bytes", 0), machine, block)
        fields, tables = self._laid_out(parts)
        words, given = np.frombuffer(fields.data, np.uint64).copy(), _distinct_arrays(fields)
        shape = Shape(block, dynamic, tuple(given), variables, len(words))
        translated, program, tensors = self.compiled(shape)
        machine.occupancy(math.prod(block), 0, program.shared_bytes)
        hosts: list[Any] = [*(each.data for each in variables), *given.values()]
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
        if translated.takes_parameters or tables:
            places = memory.place(hosts, [each.name for each in arrays])[len(variables) :]
            for argument, place in zip(given, places, strict=False):
                words[list(argument.words)] = place.first
            for table, own in tables:
                table[:] = words[own]
        bits = words.tolist() + [0] * (len(variables) + 1)
        return call.job(self.name, program, bits, arrays, tensors), translated.function
