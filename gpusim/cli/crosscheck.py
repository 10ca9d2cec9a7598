"""`gpusim crosscheck`: catalog entries or a script's launches, against a GPU or a recording."""

from __future__ import annotations

import io
import multiprocessing
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from gpusim.cli import targets
from gpusim.cli.output import FINDING, FINE, print_json, prints_aside, require_writable
from gpusim.cli.recipes import Recipe, recipes_for
from gpusim.cuda import backend, profiler
from gpusim.errors import CompileError, KernelError, LaunchError, printable
from gpusim.launch.kernel import MAX_STEPS
from gpusim.launch.watchers import Watcher, watching
from gpusim.machines import load_machine
from gpusim.tools.crosscheck import readings, result
from gpusim.tools.crosscheck.readings import Reading, Recording
from gpusim.tools.crosscheck.result import Crosscheck
from gpusim.tools.crosscheck.trial import Trial, with_counters
from primitives import catalog

_LAUNCHES_FOR_A_PROCESS = 16  # fewer do not repay starting it
_USUAL_PROCESSES = 8  # each takes some of the card's memory
_MACHINES = ("h100", "mi300x")  # the other built-in differs only in its timing
_FULL_REPORTS = 2  # more launches than this get a line each

_turn: Any = None  # in a worker: the lock on the card, which keeps timings undisturbed


@dataclass(frozen=True)
class Request:
    target: str | None = None
    script_args: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    machine: str | None = None
    counters: bool = False
    keep: int = 0  # the bytes of the largest output whose values are kept
    jobs: int | None = None

    @property
    def script(self) -> Path | None:
        if not self.target:
            return None
        return targets.Target(self.target, self.script_args, self.settings).script


def _trial(recipe: Recipe, on_card: bool) -> Trial:
    case = recipe.case()
    launcher = case.kernel[case.grid, case.block]
    job, function = launcher.prepare(case.args, {}, recipe.machine, MAX_STEPS)
    return Trial(launcher, job, function, check=on_card, timing=on_card)


def _on_card(trial: Trial, source: dict[str, Any], keep: int, aside: Path | None) -> Crosscheck:
    checked = trial.on_card(_turn)
    if aside:
        trial.set_aside(aside)
    pairs = zip(checked.reading.outputs, checked.outputs, strict=True)
    outputs = tuple(values.thinned(keep, bool(output.tolerance)) for values, output in pairs)
    return replace(checked, reading=replace(checked.reading, outputs=outputs, source=source))


def _check_recipe(recipe: Recipe, keep: int, aside: Path | None) -> Crosscheck | None:
    """None if the settings were derived, and the entry refuses them or its vectors do not fit."""
    try:
        trial = _trial(recipe, on_card=True)
    except (LaunchError, CompileError, KernelError) as error:
        kinds = {finding.kind for finding in getattr(error, "findings", ())}
        if recipe.derived and kinds <= {"misaligned", "out-of-bounds"}:
            return None
        vars(error).pop("run", None)  # which cannot leave a worker
        raise
    return _on_card(trial, recipe.source, keep, aside)


def _share_card(lock: Any) -> None:
    global _turn
    _turn = lock


def _recipes(request: Request) -> list[Recipe]:
    machines = [
        load_machine(name) for name in ([request.machine] if request.machine else _MACHINES)
    ]
    if request.target is None:
        if request.settings:
            raise LaunchError("--set needs an entry to set; name one")
        pairs = [(e, m) for e in catalog.ENTRIES.values() for m in machines if e.runs_on(m)]
        backend.open_card()  # before the work of choosing sizes
        return [recipe for pair in pairs for recipe in recipes_for(*pair)]
    entry, settings = catalog.find(request.target), targets.parse_settings(request.settings)
    machines = [m for m in machines if request.machine or entry.runs_on(m)]
    return [Recipe.of(entry, machine, settings) for machine in machines]


def _each_launch(request: Request, script: Path, judge: Callable[[Trial], None]) -> None:
    """Run a script, and give `judge` a trial of each launch before the launch itself."""

    def on_launch(*launch: Any) -> None:
        with redirect_stdout(io.StringIO()):  # the launch itself will print
            judge(Trial(*launch))

    machine = load_machine(request.machine) if request.machine else None
    with watching(Watcher(machine=machine, on_launch=on_launch)):
        verdict = targets.run_script(script, request.script_args)
    if verdict.status:
        raise LaunchError(f"{script} ended with status {verdict.status}")


def _gathered(results: Iterator[Crosscheck | None], count: int) -> list[Crosscheck | None]:
    console = Console(stderr=True)
    quiet = count <= _FULL_REPORTS or not console.is_terminal
    return list(track(results, "Checking", count, console=console, transient=True, disable=quiet))


def _check_recipes(
    request: Request, aside: Callable[[int], Path | None]
) -> list[Crosscheck | None]:
    recipes = _recipes(request)
    work = (recipes, [request.keep] * len(recipes), map(aside, range(len(recipes))))
    jobs = request.jobs or min(os.cpu_count() or 1, _USUAL_PROCESSES)
    workers = min(jobs, len(recipes) // _LAUNCHES_FOR_A_PROCESS)
    if workers < 2:
        return _gathered(map(_check_recipe, *work), len(recipes))
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with ProcessPoolExecutor(workers, context, _share_card, (context.Lock(),)) as pool:
        return _gathered(pool.map(_check_recipe, *work), len(recipes))


def _check_on_card(request: Request) -> list[Crosscheck]:
    results: list[Crosscheck | None] = []
    with tempfile.TemporaryDirectory() as folder:

        def aside(number: int) -> Path | None:
            return Path(folder, str(number)) if request.counters else None

        def judge(trial: Trial) -> None:
            results.append(_on_card(trial, {}, request.keep, aside(len(results))))

        if request.script:
            _each_launch(request, request.script, judge)
        else:
            results = _check_recipes(request, aside)
        done = {Path(folder, str(n)): each for n, each in enumerate(results) if each is not None}
        found = list(done.values())
        return with_counters(found, list(done)) if request.counters else found


def _record(results: list[Crosscheck], file: Path) -> None:
    card = backend.open_card()
    profiled = any(each.reading.counters for each in results)
    versions = card.versions | ({"Nsight Compute": profiler.version()} if profiled else {})
    readings.save(Recording(card.name, versions, [each.reading for each in results]), file)


def _replay_script(request: Request, script: Path, recorded: list[Reading]) -> list[Crosscheck]:
    results: list[Crosscheck] = []

    def check(trial: Trial) -> None:
        number, job = len(results), trial.job
        if number >= len(recorded) or recorded[number].machine != job.machine.name:
            raise LaunchError(
                f"launch {number + 1} of {script}, {job.name} on {job.machine.name}, is not in the "
                "recording; give the script the arguments and --machine that it was recorded with"
            )
        results.append(trial.against(recorded[number]))

    _each_launch(request, script, check)
    if len(results) < len(recorded):
        raise LaunchError(
            f"{script} made {len(results):,} launches, and the recording has {len(recorded):,}"
        )
    return results


def replay(request: Request, file: Path) -> list[Crosscheck]:
    recorded = list(readings.load(file).readings)
    from_script = any(not reading.source for reading in recorded)
    if request.script and from_script:
        return _replay_script(request, request.script, recorded)
    if from_script or request.script:
        made = "a script; name it too" if from_script else "the catalog, not a script"
        raise LaunchError(f"{file} was recorded from {made}")
    if request.settings:
        raise LaunchError("a recording has its own settings; leave out --set")
    wanted = request.target and catalog.find(request.target).name
    machine = load_machine(request.machine) if request.machine else None
    results = []
    for reading in recorded:
        entry, settings = reading.source["entry"], reading.source["settings"]
        if wanted in (None, entry) and (machine is None or machine.name == reading.machine):
            recipe = Recipe(entry, machine or load_machine(reading.machine), settings)
            results.append(_trial(recipe, on_card=False).against(reading))
    return results


def _label(checked: Crosscheck) -> str:
    source = checked.reading.source
    settings = [f"{name}={value}" for name, value in source.get("settings", {}).items()]
    return " ".join([source.get("entry", checked.reading.kernel), *settings])


def _line(checked: Crosscheck) -> str:
    """A launch that agrees."""
    parts = [str(o) for o in checked.outputs if o.status != result.IDENTICAL] or ["identical"]
    if exact := sum(counter.must_match for counter in checked.counters):
        parts.append(f"{exact} counters equal")
    if checked.device.emulated:
        parts.append("emulated")
    elif checked.microseconds is not None:
        times = checked.microseconds, checked.device.microseconds
        parts.append("{:,.1f} us simulated, {:,.1f} on the card".format(*times))
    return f"ok  {checked.reading.machine:<7} {_label(checked)}: {', '.join(parts)}"


def _report(request: Request, results: list[Crosscheck]) -> Iterator[str]:
    in_full = len(results) <= _FULL_REPORTS
    for each in results:
        yield f"{_label(each)}\n{each}\n" if in_full or not each.ok else _line(each)
    yield from _summary(results)
    checked = {each.reading.source.get("entry") for each in results}
    missed = [name for name in catalog.ENTRIES if name not in checked]
    if missed and not request.target:
        yield f"Skipped, with no launch here: {', '.join(missed)}."


def _summary(results: list[Crosscheck]) -> Iterator[str]:
    failed, card = sum(not each.ok for each in results), results[0].device.card
    verdict = f"MISMATCH: {failed:,} of" if failed else "All"
    yield f"{verdict} {len(results):,} launches {'differ from' if failed else 'agree with'} {card}."
    statuses = Counter(output.status for each in results for output in each.outputs)
    yield f"Outputs: {', '.join(f'{n:,} {status}' for status, n in statuses.items()) or 'none'}."
    exact = [counter for each in results for counter in each.counters if counter.must_match]
    if exact:
        yield f"Counters: {sum(not c.fails for c in exact):,} of {len(exact):,} are equal."
    elif skipped := next((e.counters_skipped for e in results if e.counters_skipped), None):
        yield f"Counters skipped: {skipped}"
    if emulated := sum(each.device.emulated for each in results):
        yield (
            f"{emulated:,} of the launches have 64 lanes and ran as an emulation, which shows "
            "their values and nothing about time on AMD hardware."
        )


def check_and_report(
    request: Request, save: Path | None, recording: Path | None, as_json: bool
) -> int:
    """Gives the exit status."""
    if save and recording:
        raise LaunchError("--replay uses no GPU, so it has nothing to --save")
    require_writable(save)
    with prints_aside(as_json):
        results = replay(request, recording) if recording else _check_on_card(request)
    if not results:
        raise LaunchError(f"there is no launch to check in {recording or request.target}")
    if save:
        _record(results, save)
    if as_json:
        print_json({"ok": all(results), "launches": [each.as_dict() for each in results]})
    else:
        print(printable("\n".join(_report(request, results))))
        if recording:
            print("The card's side is from the recording; no GPU was used.")
    return FINE if all(results) else FINDING
