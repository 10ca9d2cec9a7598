"""Writes one instruction of the graph, for each lane that the thread carries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from gpusim.cuda import accesses
from gpusim.cuda.accesses import Operands
from gpusim.cuda.assembly import ALWAYS, DOUBLE, THREADS, WORD, Assembler, Register, register_type
from gpusim.cuda.lanes import Lanes, Parts
from gpusim.cuda.meetings import Meetings
from gpusim.cuda.merging import mergeable
from gpusim.cuda.plan import Shape
from gpusim.cuda.spelling import LIBDEVICE, SPELLINGS
from gpusim.errors import CompileError
from gpusim.ir import ops
from gpusim.ir.details import Access
from gpusim.ir.nodes import Function, Instr
from gpusim.ir.types import F32

_SHARED_SPACE, _CONSTANT_SPACE = 3, 4
_SPECIAL_REGISTERS = {"block": "ctaid", "grid": "nctaid"}


class Writer:
    def __init__(
        self, ptx: Assembler, function: Function, meetings: Meetings, shape: Shape
    ) -> None:
        self.ptx, self.builder = ptx, ptx.builder
        self.function, self.meetings, self.shape = function, meetings, shape
        self.plan = meetings.plan
        self.kept_apart = mergeable(self.plan, meetings.plain_loads)
        self.scope = "gpu" if self.plan.blocks_communicate else "cta"
        builder, parts = self.builder, range(shape.parts)
        thread = self._special("tid.x")
        self.warp, lane = builder.udiv(thread, WORD(THREADS)), builder.urem(thread, WORD(THREADS))
        self.lanes = [builder.add(lane, WORD(THREADS * part)) for part in parts]
        first = builder.mul(self.warp, WORD(shape.warp_size))
        self.threads = [builder.add(first, n) for n in self.lanes] if parts[1:] else [thread]
        if function.shared_bytes:
            memory = self._global(ir.ArrayType(ir.IntType(8), 0), _SHARED_SPACE)
            memory.linkage, memory.align = "external", 128
            self.shared = builder.ptrtoint(memory, WORD)
        if function.local_bytes:
            self.local = [self._local_memory() for _ in parts]

    def _special(self, name: str) -> Register:
        return self.ptx.compute(f"mov.u32 $0, %{name};", WORD)

    def _global(self, kind: Any, space: int) -> Any:
        module = self.builder.module
        return ir.GlobalVariable(module, kind, f"gpusim_data{len(module.globals)}", space)

    def _local_memory(self) -> Register:
        memory = self.ptx.variable(ir.ArrayType(WORD, self.function.local_bytes // 4))
        memory.align = 16
        generic = self.builder.ptrtoint(memory, DOUBLE)
        return self.ptx.act("cvta.to.local.u64 $0, $1;", [DOUBLE], generic)[0]

    def write(self, instr: Instr, args: list[Parts], lanes: Lanes) -> list[Parts]:
        """Returns the registers of each result."""
        op = instr.op
        if op == "shuffle":
            return [lanes.shuffle(instr, *args)]
        if op in ("permute", "dpp"):
            return [lanes.permute(*args)]
        if op == "vote":
            return [lanes.vote(instr.detail, *args)]
        if self.shape.parts > 1 and isinstance(instr.detail, Access):
            self.ptx.reconverge(lanes.threads)  # a wavefront is in lockstep
        elif instr in self.kept_apart:
            lanes.keep_apart()
        if op == "barrier":
            self.ptx.act("bar.sync 0;", [])  # aligned, since the whole warp comes here
        elif op == "sync_warp":
            self.ptx.reconverge(lanes.threads)
        elif op == "fence":
            self.ptx.act("fence.sc.gpu;", [])
        elif op != "converge":
            by_lane = [
                self._for_lane(instr, [arg[part] for arg in args], part, lanes)
                for part in range(self.shape.parts)
            ]
            return [list(parts) for parts in zip(*by_lane, strict=True)]
        return []

    def _for_lane(self, instr: Instr, args: list[Register], part: int, lanes: Lanes) -> Parts:
        op, active = instr.op, lanes.active[part]
        if op in ops.ARITHMETIC:
            return [self._arithmetic(instr, args)]
        if op == "identity":
            return [self._identity(instr.detail, part)]
        if op == "lane_table":
            return [self._look_up(instr.detail, self.lanes[part])]
        if op == "undefined":
            return [register_type(instr.results[0].dtype)(0)]
        if op in ("load", "store"):
            address, guard, *data = args
            guard = self.ptx.both(active, guard)
            operands = Operands(instr.detail, len(instr.results), guard is not ALWAYS, len(data))
            scope = None if instr in self.meetings.plain_loads else self.scope
            snippet = accesses.transfer(instr.detail, operands, scope)
            return self._access(snippet, instr, instr.detail, part, address, guard, data)
        if op == "atomic":
            return self._atomic(instr, args, part, lanes)
        if self.shape.parts > 1:
            raise CompileError(f"the card has {op} only for warps of 32 lanes", instr.stack)
        return self._nvidia_only(instr, args, active)

    def _arithmetic(self, instr: Instr, args: list[Register]) -> Register:
        dtype, builder = instr.results[0].dtype, self.builder
        kind = register_type(dtype)
        if instr.op == "move":
            return args[0]
        if instr.op not in LIBDEVICE:
            return self.ptx.compute(SPELLINGS[instr.op](*instr.signature), kind, *args)
        real = ir.FloatType() if dtype == F32 else ir.DoubleType()
        name = f"__nv_{instr.op}{'f' * (dtype == F32)}"
        routine = builder.module.globals.get(name) or ir.Function(
            builder.module, ir.FunctionType(real, [real] * len(args)), name
        )
        result = builder.call(routine, [builder.bitcast(arg, real) for arg in args])
        return builder.bitcast(result, kind)

    def _identity(self, name: str, part: int) -> Register:
        kind, _, axis = name.partition(".")
        if kind in _SPECIAL_REGISTERS:
            return self._special(f"{_SPECIAL_REGISTERS[kind]}.{axis}")
        if not axis:
            return {"lane": self.lanes[part], "warp": self.warp, "thread": self.threads[part]}[kind]
        block, number = self.shape.block, "xyz".index(axis)
        index = self.builder.udiv(self.threads[part], WORD(math.prod(block[:number])))
        is_last = math.prod(block[number + 1 :]) == 1
        return index if is_last else self.builder.urem(index, WORD(block[number]))

    def _look_up(self, numbers: Sequence[int], lane: Register) -> Register:
        kind = ir.ArrayType(WORD, len(numbers))
        table = self._global(kind, _CONSTANT_SPACE)
        table.linkage, table.global_constant = "internal", True
        table.initializer = kind([WORD(number) for number in numbers])
        return self.builder.load(self.builder.gep(table, [WORD(0), lane]))

    def _access(
        self,
        snippet: str,
        instr: Instr,
        access: Access,
        part: int,
        address: Register,
        guard: Register,
        data: Sequence[Register],
    ) -> Parts:
        if access.space == "shared":
            address = self.builder.add(self.shared, address)
        elif access.space == "local":
            address = self._own_copy(access, address, part)
        results = [register_type(result.dtype) for result in instr.results]
        return self.ptx.act(snippet, results, address, *[guard] * (guard is not ALWAYS), *data)

    def _own_copy(self, access: Access, address: Register, part: int) -> Register:
        """The simulator keeps all the threads' copies of a tensor together, and the card apart."""
        builder, threads, own = self.builder, self.shape.threads, None
        for start, size in sorted(self.function.local_spans[number] for number in access.buffers):
            others = builder.mul(self.threads[part], WORD(size))
            moved = builder.sub(address, builder.add(others, WORD(start * (threads - 1))))
            inside = builder.icmp_signed(">=", address, WORD(start * threads - access.offset))
            own = moved if own is None else builder.select(inside, moved, own)
        return builder.add(self.local[part], builder.sext(own, DOUBLE))

    def _atomic(self, instr: Instr, args: list[Register], part: int, lanes: Lanes) -> Parts:
        address, guard, *data = args
        access, dtype = instr.detail, instr.signature[-1]
        guard = self.ptx.both(lanes.active[part], guard)
        is_routine = accesses.is_routine(access, dtype)
        is_used = any(result in self.plan.last_use for result in instr.results)
        if access.mode in ops.ATOMIC_UPDATES and not is_routine and not is_used:
            instr = Instr(instr.op, instr.args, (), instr.stack, access)
        operands = Operands(access, len(instr.results), guard is not ALWAYS, len(data))
        snippet = accesses.atomic(access, dtype, operands)
        results = self._access(snippet, instr, access, part, address, guard, data)
        if is_routine:
            self.ptx.reconverge(lanes.threads)
        return results

    def _nvidia_only(self, instr: Instr, args: list[Register], active: Register) -> Parts:
        if instr.op in ("load_matrix", "store_matrix"):  # the simulator has seen every lane here
            address, _, *data = args
            operands = Operands(instr.detail, len(instr.results), False, len(data))
            snippet = accesses.matrices(instr.detail, operands)
            return self._access(snippet, instr, instr.detail, 0, address, ALWAYS, data)
        if instr.op == "copy_async":
            (source, wanted, target), (load, store) = args, instr.detail
            data = [self.builder.add(self.shared, target), *[wanted] * (wanted is not ALWAYS)]
            operands = Operands(load, 0, active is not ALWAYS, len(data))
            snippet = accesses.copy_async(load, store, operands, wanted is not ALWAYS)
            return self._access(snippet, instr, load, 0, source, active, data)
        group = {"async_commit": "commit_group", "async_wait": f"wait_group {instr.detail}"}
        return self.ptx.act(f"@$0 cp.async.{group[instr.op]};", [], active)
