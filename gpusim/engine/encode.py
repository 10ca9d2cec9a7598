"""A machine program as the engine's tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.engine import state
from gpusim.engine.arithmetic import update_number, variant_number
from gpusim.engine.combining import COMBINATIONS
from gpusim.engine.lane_ops import SHUFFLE_MODES
from gpusim.engine.state import CHUNK, CHUNK_BYTES, IN_REGISTERS, IN_TABLES, Code
from gpusim.ir import ops
from gpusim.ir.nodes import Dim3
from gpusim.ir.types import FLOATS, U32
from gpusim.lower.issue_slots import rare_path
from gpusim.lower.program import IDENTITIES, RUN_ENDERS, Instruction, Operand, Program
from gpusim.machines import Machine

UNIFORM_IDENTITIES = IDENTITIES.index("thread.x")

_KINDS = {
    "check": state.CHECK,
    "jump": state.JUMP,
    "branch": state.BRANCH,
    "barrier": state.BARRIER,
    "exit": state.EXIT,
    "converge": state.CONVERGE,
    "print": state.PRINT,
    "note": state.NOTHING,
    **dict.fromkeys(("vote", "combine"), state.VOTE),
    **dict.fromkeys(("shuffle", "permute", "dpp"), state.SHUFFLE),
    **dict.fromkeys(("sync_warp", "fence", "async_commit", "async_wait"), state.NOTHING),
}
_VOTES = {"ballot": state.BALLOT, "any": state.ANY, "all": state.ALL, **COMBINATIONS}
_SPACES = {"global": state.GLOBAL_SPACE, "shared": state.SHARED_SPACE, "local": state.LOCAL_SPACE}
_MOVES = {
    "load": state.LOAD,
    "store": state.STORE,
    "load_matrix": state.LOAD_MATRIX,
    "store_matrix": state.STORE_MATRIX,
}
_ATOMICS = {
    "exchange": state.EXCHANGE,
    "store": state.EXCHANGE,
    "cas": state.COMPARE_SWAP,
    "load": state.OBSERVE,
}


@dataclass(frozen=True)
class Encoded:
    """`tables` holds what is not in registers: a chunk for each word that is the same in every
    thread (block and grid indices, parameters, constants), and a row for each that is not."""

    code: NDArray[np.void]
    tables: NDArray[np.uint32]
    lane_groups: NDArray[np.int64]
    places: dict[Operand, tuple[int, int, int]]  # base, offset, and step between chunks
    parameters: list[tuple[int, int]]  # each one's word of the launch, and chunk of the tables
    row_bytes: int
    runs: int


class _Encoder:
    def __init__(self, program: Program, machine: Machine, block: Dim3) -> None:
        self.program, self.machine = program, machine
        warps = -(-block[0] * block[1] * block[2] // machine.warp_size)
        thread = np.arange(warps * machine.warp_size)
        lane, warp = thread % machine.warp_size, thread // machine.warp_size
        x, y, z = thread % block[0], thread // block[0] % block[1], thread // (block[0] * block[1])
        tables = (np.array(table)[lane] for table in program.lane_tables)
        self.by_thread = [x, y, z, lane, warp, thread, *tables]
        # Rows a multiple of 4 KiB apart would compete for the same sets of the host's cache.
        self.row_bytes = 4 * len(thread) + CHUNK_BYTES * (len(thread) % 512 == 0)
        self.tables: list[Any] = [np.zeros(CHUNK * UNIFORM_IDENTITIES, U32)]
        self.table_bytes = CHUNK_BYTES * UNIFORM_IDENTITIES
        self.places = {
            Operand("identity", index): (IN_TABLES, CHUNK_BYTES * index, 0)
            for index in range(UNIFORM_IDENTITIES)
        }
        self.lane_groups: list[int] = [0]
        self.group_starts: dict[Any, int] = {None: 0}
        self.costings: dict[Any, int] = {}

    def place(self, operand: Operand) -> tuple[int, int, int]:
        if operand not in self.places:
            if operand.kind == "register":
                self.places[operand] = (IN_REGISTERS, operand.index * self.row_bytes, CHUNK_BYTES)
                return self.places[operand]
            varies = operand.kind == "identity"
            if varies:
                self.tables.append(self.by_thread[operand.index - UNIFORM_IDENTITIES].astype(U32))
            else:
                word = operand.index if operand.kind == "constant" else 0
                self.tables.append(np.full(CHUNK, word, U32))
            self.places[operand] = (IN_TABLES, self.table_bytes, CHUNK_BYTES * varies)
            self.table_bytes += self.tables[-1].nbytes
        return self.places[operand]

    def groups(self, groups: tuple[tuple[int, ...], ...] | None) -> int:
        if groups not in self.group_starts:
            self.group_starts[groups] = len(self.lane_groups)
            self.lane_groups += [sum(1 << lane for lane in group) for group in groups or ()] + [0]
        return self.group_starts[groups]

    def memory(self, each: Instruction) -> dict[str, int]:
        shared, access = self.machine.shared, each.detail
        side = "load" if each.op == "load" else "store"
        fields = {
            "kind": state.MEMORY,
            "space": _SPACES[each.space],
            "size": each.size,
            "alignment": self.machine.memory.alignment(each.size),
            "counted": each.counted,
            "guarded": each.reads[2] != Operand("constant", 1),
            "groups": self.groups(shared.lane_groups(side, each.size)),
            "paired_groups": self.groups(shared.paired_lane_groups(side, each.size)),
            "offset" if each.space == "global" else "narrow_offset": each.offset,
            "lanes": -1,
            "thread_stride": max(access.thread_stride, 1),
        }
        if each.op != "atomic":
            fields["mode"] = _MOVES[each.op]
        elif access.mode in _ATOMICS:
            fields["mode"] = _ATOMICS[access.mode]
        else:
            fields.update(mode=state.UPDATE, variant=update_number(access.mode, each.types[2]))
            fields["crowds"] = each.space == "shared" and each.types[2] in FLOATS
        if each.op.endswith("matrix"):
            matrices = len(each.writes) or len(each.reads) - 3
            fields.update(lanes=(1 << 8 * matrices) - 1, variant=access.mode == "transposed")
        costing = (each.space, each.size, fields["mode"], access.thread_stride)
        fields["costing"] = self.costings.setdefault(costing, len(self.costings) + 1)
        return fields

    def fields(self, each: Instruction) -> dict[str, int]:
        if each.space:
            return self.memory(each)
        if each.op == "identity":
            return {"variant": variant_number("move", (U32, U32))}
        if each.op in ops.ARITHMETIC:
            has_rare_path = bool(rare_path(each, self.machine)[0])
            return {"variant": variant_number(each.op, each.types), "has_rare_path": has_rare_path}
        fields = {"kind": _KINDS[each.op]}
        if fields["kind"] == state.SHUFFLE:
            fields["mode"] = SHUFFLE_MODES.get(each.detail, state.PERMUTE)
        elif fields["kind"] == state.VOTE:
            fields["mode"] = _VOTES[each.detail]
        elif each.op in ("jump", "converge"):
            fields["loops"] = each.detail or 0
        return fields

    def encode(self) -> Encoded:
        code = np.zeros(len(self.program.instructions), Code.dtype)
        columns = {name: code[name] for name in Code.field_types}
        start = runs = 0
        for pc, each in enumerate(self.program.instructions):
            for name, value in self.fields(each).items():
                columns[name][pc] = value
            reads = [number for operand in each.reads for number in self.place(operand)]
            columns["reads"][pc, : len(reads)] = reads
            columns["writes"][pc, : len(each.writes)] = [r * self.row_bytes for r in each.writes]
            columns["write_count"][pc] = len(each.writes)
            for _, words in each.witnesses:
                for word in words:
                    self.place(word)
            if each.op in RUN_ENDERS:
                columns["targets"][pc, : len(each.targets)] = each.targets
                columns["run_length"][start], start, runs = pc + 1 - start, pc + 1, runs + 1
        parameters = [
            (operand.index, offset // CHUNK_BYTES)
            for operand, (_, offset, _) in self.places.items()
            if operand.kind == "parameter"
        ]
        tables = np.concatenate(self.tables)
        groups = np.array(self.lane_groups, np.uint64).view(np.int64)
        return Encoded(code, tables, groups, self.places, parameters, self.row_bytes, runs)


def encode(program: Program, machine: Machine, block: Dim3) -> Encoded:
    key = ("engine", machine, block)
    if key not in program.derived:
        program.derived[key] = _Encoder(program, machine, block).encode()
    encoded: Encoded = program.derived[key]
    return encoded
