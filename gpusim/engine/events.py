"""The event stream: what the engine did, as 64-bit words, for observers such as the timing model.

An event is a header word, with its kind in the low byte, and sometimes a few words after it.

| kind   | header, from the low end                               | words that follow            |
|--------|--------------------------------------------------------|------------------------------|
| BLOCK  | kind 8, slot 56                                        | the block's linear index     |
| RUN    | kind 8, first pc 24, a bit for each warp 32            |                              |
| ACCESS | kind 8, warp 8, line count 8, cost 16, pc 24           | one for each cache line      |
| PART   | kind 8, 24 unused, a bit for each warp 32              |                              |
| END    | kind 8                                                 |                              |

BLOCK says whose events follow: a block starts, or resumes after others have had a turn. Blocks
start in order of their index, and at most the machine's resident number are unfinished at once,
each in a slot of its own. END says that the current block has finished.

RUN says that these warps execute the run of instructions that starts at a pc. A diverged warp
executes runs once for each group of its lanes. Then come the run's ACCESS events: one for each
counted memory instruction and each of those warps, in program order. A division or root that has a
slower path for rare operands has one too, whose cost says whether a lane took it. PART says that
the branch at the run's end sent the lanes of these warps both ways.

The cost of a load or a store is its wavefronts, in L1's banks if it is global. That of an atomic
has two bytes, from the low end:

| space  | first byte                    | second byte                                          |
|--------|-------------------------------|------------------------------------------------------|
| shared | wavefronts, one for each lane | wavefronts, if lanes with one address go together    |
| global | the most lanes on one address | the passes over a sector after its first, summed     |

A global access lists its cache lines: each word holds the mask of sectors touched (8 bits), the
mask of those only partly covered (8 bits), how much is covered in these, in 64ths of a line (8
bits), and the device address divided by the line size.

A float atomic in shared memory has one word in place of lines: its active lanes (8 bits), a shift
(8 bits), and a word of memory. Its addresses lie within about `1 << shift` words from there.

The engine hands over its buffer only between runs.
"""

from __future__ import annotations

from gpusim.native.jit import inlined

BLOCK, RUN, ACCESS, PART, END = range(5)


@inlined
def kind_of(header: int) -> int:
    return header & 0xFF


@inlined
def block_header(slot: int) -> int:
    return BLOCK | slot << 8


@inlined
def block_slot(header: int) -> int:
    return header >> 8


@inlined
def run_header(pc: int, warps: int) -> int:
    return RUN | pc << 8 | warps << 32


@inlined
def part_header(warps: int) -> int:
    return PART | warps << 32


@inlined
def run_pc(header: int) -> int:
    return header >> 8 & 0xFFFFFF


@inlined
def run_warps(header: int) -> int:
    return header >> 32 & 0xFFFFFFFF


@inlined
def access_header(warp: int, lines: int, cost: int, pc: int) -> int:
    return ACCESS | warp << 8 | lines << 16 | cost << 24 | pc << 40


@inlined
def access_warp(header: int) -> int:
    return header >> 8 & 0xFF


@inlined
def access_lines(header: int) -> int:
    return header >> 16 & 0xFF


@inlined
def access_cost(header: int) -> int:
    return header >> 24 & 0xFFFF


@inlined
def line_word(line: int, sectors: int, partial: int, filled: int) -> int:
    return sectors | partial << 8 | filled << 16 | line << 24


@inlined
def crowd_word(lanes: int, shift: int, first: int) -> int:
    return lanes | shift << 8 | first << 16


@inlined
def crowd_lanes(word: int) -> int:
    return word & 0xFF


@inlined
def crowd_shift(word: int) -> int:
    return word >> 8 & 0xFF


@inlined
def crowd_range(word: int) -> int:
    return word >> 8


@inlined
def line_sectors(word: int) -> int:
    return word & 0xFF


@inlined
def line_partial_sectors(word: int) -> int:
    return word >> 8 & 0xFF


@inlined
def line_filled(word: int) -> int:
    return word >> 16 & 0xFF


@inlined
def line_number(word: int) -> int:
    return word >> 24
