"""The state of the caches, and of what lies beyond L1."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.native.structs import Struct, Table


class Router(Struct):
    """What it takes to give a batch of events their routes."""

    events: NDArray[np.int64]
    count: int
    routes: NDArray[np.int64]
    l1_sets: int
    l2_sets: int
    homes: int  # partitions, or 1 if lines have no home
    slices: int  # in each partition
    home_shift: int  # this and the next turn a line's number into that of a span of lines
    slice_shift: int
    turn_shift: int  # two slices alternate for `1 << turn_shift` spans each


class Request(Struct):
    """What an access asks of L2 for one line."""

    word: int  # the line's event; for a load, with the sectors that L1 lacks
    route: int
    time: float  # when it sets out; once it has been served, when it is complete
    earlier: int  # for a load, when the line's other sectors reach L1: a time or a promise
    repeats: Annotated[float, np.float32]  # an atomic's further passes; 1 if a store joins another
    promise: Annotated[int, np.int16]  # that of its access
    kind: Annotated[int, np.uint8]  # that of its op
    count: Annotated[int, np.uint8]  # a store's sectors to send; an atomic's float sums in turn


class OpenStore(Struct):
    """One of the last lines that a multiprocessor has sent. Later stores may join it."""

    line: int  # plus one
    warp: int  # or -1, once another has joined


class Server(Struct):
    """Something that serves requests in turn: a port, a slice of L2 or a DRAM channel."""

    free: float  # when it will have served them all
    busy: float
    unwritten: float  # a channel's cycles of writing that wait for a full batch
    has_read: int  # a channel: since it last wrote


class Way(Struct):
    key: int  # from the low end: valid sectors 8, dirty 8, filled 8, its line plus one
    ready: int  # when the sectors last fetched arrive


class Cache(Struct):
    """Several like caches. The ways of a set are kept in order, the most recently used first."""

    ways: Table[Way]
    associativity: int
    sets: int  # in each
    latency: int
    sectors: int  # asked for
    misses: int
    evicted: int  # the key that the last look-up pushed out
    first: int  # the first way of its set
    cleaned: int  # the way that was last cleaned
    used: NDArray[np.int32]  # the sets that are not empty
    used_count: int


class MemorySystem(Struct):
    l2: Cache
    l3: Cache  # it has no sets if there is none
    multiprocessor: int  # this and the next three are the current request's
    partition: int
    line: int
    route: int
    now: float  # the start of the window
    loaded_latency: int
    load: float  # the recent busy share of L2, the link or DRAM, whichever is most
    link_work: float  # this and the next three: cycles of it that have come since the last window
    dram_work: float
    slice_work: float
    write_work: float
    write_load: float  # DRAM's recent share of writing
    writing_latency: int
    congestion: float  # what the load now adds to a latency, on average
    interference: float  # and the writing to that of DRAM
    lucks: NDArray[np.float64]  # a line's hash picks a factor for both; their mean is one
    first_return: int  # when DRAM first delivered anything
    ports: Table[Server]  # two for each multiprocessor: inwards, outwards
    slices: Table[Server]  # for requests
    slice_data: Table[Server]
    float_sums: Table[Server]  # by the hash of a sector
    link: Table[Server]  # one, between the partitions
    l3_banks: Table[Server]  # one for each channel
    channels: Table[Server]
    open_rows: NDArray[np.int64]  # by bank: its row's number plus one
    banks: int
    row_shift: int  # turns a line's number into its row's
    channel_shift: int  # and into that of a span in one channel
    dirty_ways: float
    partial_ways: int
    sector_share: int  # of a line, in 64ths
    slice_count: int
    partition_slices: int
    channel_count: int
    homed: int
    far_latency: int
    distances: NDArray[np.int32]  # by multiprocessor and slice of a partition: more latency
    dram_latency: int
    refresh_interval: int
    refresh_cycles: int
    refreshed: int  # the end of the refresh that this window is in, or of the last
    dram_delays: NDArray[np.int64]  # a row's hash picks what it adds to that; their mean is zero
    fetches: NDArray[np.uint8]  # by mask of sectors missed: the mask that DRAM delivers
    port_cycles: float  # this and the next six are for one sector
    store_port_cycles: float
    l3_cycles: float
    read_cycles: float
    write_cycles: float
    link_cycles: float
    dram_cycles: float
    row_miss_cycles: float
    row_open_cycles: float
    least_read_cycles: float
    least_write_cycles: float
    merge_cycles: float
    passing_cycles: float
    contention_cycles: float
    contention_span: int
    atomic_cycles: float
    float_atomic_cycles: float
    turnaround: float
    write_batch_cycles: float
    accepted: float  # when the last server takes up the current multiprocessor's requests
    dram_read_sectors: int
    dram_write_sectors: int
