"""One launch: simulated on copies of its arrays, then set against the card's reading."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.cuda import accesses, backend, profiler
from gpusim.cuda.image import Image, unrepeated
from gpusim.cuda.launches import CardLaunch
from gpusim.driver.job import GlobalArray, Job
from gpusim.ir.nodes import Function
from gpusim.launch.kernel import Launcher
from gpusim.tools.crosscheck import result
from gpusim.tools.crosscheck.dependence import ORDER, Dependence
from gpusim.tools.crosscheck.readings import Reading, Values
from gpusim.tools.crosscheck.result import Crosscheck, Difference, Output
from gpusim.tools.crosscheck.tolerance import tolerance_for
from gpusim.tools.crosscheck.writers import last_writer
from gpusim.tools.digests import bits_of, digest

_QUIET_SECTORS = 2048  # a block that loaded 6,250 had a fifth more wavefronts on an H100


class Trial:
    """Making one runs the simulator, so a kernel that faults or hangs gets no further."""

    def __init__(
        self, launcher: Launcher, job: Job, function: Function, check: bool, timing: bool
    ) -> None:
        launcher.require_card()
        self.job, self.function, self.image = job, function, Image(job)
        self.emulated = job.machine.warp_size != 32
        self.after = self.image.data.copy()
        self.run = launcher.simulate(
            self.image.job_on(self.after), function, check, timing and not self.emulated
        )
        self.outputs = [array for array in job.arrays if array.written]
        self.dependence = Dependence(job, function)

    def compile(self) -> CardLaunch:
        return backend.prepare(self.image, self.function, backend.open_card())

    def on_card(self, turn: AbstractContextManager[Any] | None = None) -> Crosscheck:
        """`turn` is held while the card is in use."""
        launch = self.compile()
        with turn or nullcontext():
            data, device = backend.run(launch, self.job, backend.open_card())
        outputs = tuple(Values.of(self.image.view(array, data)) for array in self.outputs)
        return self.against(
            Reading(self.job.name, self.job.machine.name, self._inputs(), outputs, device)
        )

    def set_aside(self, file: Path) -> None:
        """For the profiler. An emulation's counters would say nothing of the machine."""
        if not self.emulated:
            profiler.set_aside(self.compile(), file)

    def _inputs(self) -> str:
        image = self.image
        return digest(*(unrepeated(image.view(array, image.data)) for array in self.job.arrays))

    def against(self, reading: Reading) -> Crosscheck:
        forms = [(array.array.dtype, array.array.size) for array in self.outputs]
        if forms == [(values.kept.dtype, values.size) for values in reading.outputs]:
            outputs = list(map(self._judge, self.outputs, reading.outputs))
        else:
            note = "the recording has arrays of other types or sizes; record it again"
            outputs = [Output("outputs", result.DIFFERENT, note=note)]
        if any(o.status == result.DIFFERENT for o in outputs) and reading.inputs != self._inputs():
            note = "they have changed since the recording; record it again"
            outputs.append(Output("inputs", result.DIFFERENT, note=note))
        counters, cycles = self.run.counters.as_dict(), self.run.cycles
        return Crosscheck(
            tuple(outputs),
            reading,
            counters if cycles is None else counters | {"cycles": cycles},
            self._exact_counters(),
            None if cycles is None else cycles / self.job.machine.clock_mhz,
        )

    def _judge(self, array: GlobalArray, card: Values) -> Output:
        simulated, causes = self.image.view(array, self.after), self.dependence.of(array)
        counters = self.run.counters
        requests = counters.global_atomic_requests + counters.shared_atomic_requests
        tolerance = tolerance_for(simulated, causes, requests * self.job.machine.warp_size)
        depends_on = tuple(dict.fromkeys(cause.words for cause in causes))
        output = Output(array.name, result.IDENTICAL, depends_on, tolerance)
        is_same = digest(simulated) == card.digest
        sample = bits_of(simulated)[:: card.step][: card.kept.size]
        wrong = sample != bits_of(card.kept)
        if any(cause.kind == ORDER for cause in causes):
            note = "equal this time" if is_same else "it differs, as it may"
            return replace(output, status=result.ORDER_DEPENDENT, note=note)
        if is_same and not wrong.any():
            return output
        if tolerance and sample.size:
            wrong &= ~tolerance.allows(sample.view(simulated.dtype), card.kept)
            if not wrong.any():
                note = f"in the {sample.size} elements recorded" * (sample.size < card.size)
                return replace(output, status=result.CLOSE, note=note)
        if not wrong.any():
            note = "its hash is not the card's, and the recording holds no more"
            return replace(output, status=result.DIFFERENT, note=note)
        return replace(output, status=result.DIFFERENT, difference=self._first(array, card, wrong))

    def _first(self, array: GlobalArray, card: Values, wrong: NDArray[np.bool_]) -> Difference:
        simulated, position = self.image.view(array, self.after), int(wrong.argmax())
        index = tuple(map(int, np.unravel_index(position * card.step, simulated.shape)))
        offset = self.image.offsets[array.parameter] + int(np.dot(index, simulated.strides))
        writer = last_writer(self.image, self.function, offset)
        writer = writer and replace(writer, tensor=array.name, element=index)
        count = int(wrong.sum())
        return Difference(array.name, index, simulated[index], card.kept[position], count, writer)

    def _exact_counters(self) -> frozenset[str]:
        """Those that follow from the addresses alone.

        The card counts an atomic's sector again for each lane that repeats an address, unless its
        compiler has combined them, and that compiler makes other instructions of some atomics. Its
        wavefronts include waits for other blocks, and for loads that are filling the same banks.
        """
        if self.emulated or not self.dependence.traffic_is_fixed:
            return frozenset()
        atomics = [each for each in self.job.program.instructions if each.op == "atomic"]
        spaces = {
            each.space
            for each in atomics
            if each.space == "shared" or not accesses.is_one_atomic(each.detail, each.types[-1])
        }
        if self.job.blocks > 1 or self.run.counters.global_load_sectors > _QUIET_SECTORS:
            spaces.add("shared")
        inexact = (*spaces, "global_atomic_sectors", "bank_conflicts", "cycles")
        return frozenset(name for name in profiler.METRICS if not name.startswith(inexact))


def with_counters(results: Sequence[Crosscheck], files: Sequence[Path]) -> list[Crosscheck]:
    """Add the card's counters. `files` has each launch as the profiler set it aside, if it did."""
    present = [file for file in files if file.exists()]
    try:
        counters = dict(zip(present, profiler.profile(present) if present else [], strict=True))
    except profiler.ProfilerError as error:
        return [replace(each, counters_skipped=str(error)) for each in results]
    return [
        replace(each, reading=replace(each.reading, counters=counters[file]))
        if file in counters
        else replace(each, counters_skipped="the card only emulates this machine")
        for each, file in zip(results, files, strict=True)
    ]


def compare(trial: Trial, counters: bool) -> Crosscheck:
    checked = trial.on_card()
    if not counters:
        return checked
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "launch")
        trial.set_aside(file)
        return with_counters([checked], [file])[0]
