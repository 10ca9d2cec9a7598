"""The subcommands. Exit status: 0 fine, 1 a finding or a mismatch, 2 bad input, 3 no GPU."""

from __future__ import annotations

import json
import sys
import textwrap
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from gpusim.cli import plots, saving, subjects, targets
from gpusim.errors import DeviceError, Error, KernelError, LaunchError, NoDeviceError, printable
from gpusim.launch.run import Run
from gpusim.machines import Machine, builtin_machines, load_machine

FINDING, BAD_INPUT, NO_GPU = 1, 2, 3

app = typer.Typer(
    help="Run GPU kernels on a cycle-level simulator.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Json = Annotated[bool, typer.Option("--json", help="Write JSON instead of text.")]

Target = Annotated[str, typer.Argument(help="A catalog entry, or a Python script.")]
ScriptArgs = Annotated[list[str] | None, typer.Argument(help="Arguments for the script, after --.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the entry."),
]
MachineName = Annotated[
    str | None,
    typer.Option(help="h100, mi300x or a TOML file, for every launch that names none itself."),
]


def _print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


@app.command("list")
def list_entries(as_json: Json = False) -> None:
    """List the catalog's entries and their parameters."""
    from primitives import catalog

    entries = catalog.ENTRIES.values()
    if as_json:
        keys = ("name", "summary", "parameters", "instruction_set")
        _print_json([{key: getattr(entry, key) for key in keys} for entry in entries])
        return
    for entry in entries:
        vendor = f"  ({entry.instruction_set} only)" if entry.instruction_set else ""
        settings = " ".join(f"{name}={value}" for name, value in entry.parameters.items())
        print(f"{entry.name}  {settings}{vendor}\n    {entry.summary}")


def _summary(machine: Machine) -> str:
    return (
        f"{machine.name}  {machine.description}\n    {machine.warp_size} lanes, "
        f"{machine.multiprocessors} multiprocessors at {machine.clock_mhz:g} MHz, "
        f"{machine.shared.banks} banks, {machine.memory.sector_bytes}-byte sectors, "
        f"{machine.limits.shared_bytes_per_block:,} shared bytes a block\n"
        + textwrap.fill(machine.timing_note, 100, initial_indent="    ", subsequent_indent="    ")
    )


@app.command()
def machines(
    name: Annotated[
        str | None, typer.Argument(help="A machine or a TOML file: show where each figure is from.")
    ] = None,
) -> None:
    """List the machine models, or describe one."""
    for machine in [load_machine(name)] if name else builtin_machines():
        print(printable(_summary(machine)))
        for key, status, source in machine.provenance if name else ():
            print(printable(f"  {key:<40}{status:<12}{source}"))


def _finding_data(error: KernelError) -> list[dict[str, Any]]:
    keys = ("kind", "file", "line", "message", "count")
    return [{key: getattr(finding, key) for key in keys} for finding in error.findings]


@app.command()
def run(
    target: Target,
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: MachineName = None,
    save_arrays: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the inputs and outputs as .npz.")
    ] = None,
    save_trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a trace of a few blocks; for Perfetto if .json."),
    ] = None,
    listing: Annotated[bool, typer.Option("--listing", help="Show the instructions too.")] = False,
    as_json: Json = False,
) -> None:
    """Run a catalog entry and check its result, or run a script and report its every launch."""
    launches: list[dict[str, Any]] = []
    result: dict[str, Any] = {"launches": launches, "findings": [], "mismatch": None}

    def report(run: Run) -> None:
        if as_json:
            launches.append(run.as_dict())
        else:
            print(f"{run.program}\n\n{run}\n" if listing else f"{run}\n")

    status = 0
    try:
        # What a script or a kernel prints must not get into the JSON.
        with (
            redirect_stdout(sys.stderr) if as_json else nullcontext(),
            saving.files(save_arrays, save_trace),
        ):
            verdict = targets.run(target, script_args or [], settings or [], machine, report)
        status, result["mismatch"] = verdict.status, verdict.mismatch
        if verdict.words and not as_json:
            print(verdict.words)
    except KernelError as error:
        status, result["findings"] = FINDING, _finding_data(error)
        print(error, file=sys.stderr)
    if as_json:
        _print_json(result)
    raise typer.Exit(status)


@app.command()
def crosscheck(
    target: Annotated[
        str | None, typer.Argument(help="A catalog entry or a script; by default, the catalog.")
    ] = None,
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: Annotated[
        str | None, typer.Option(help="Only this machine. Entries run on both by default.")
    ] = None,
    counters: Annotated[
        bool, typer.Option("--counters", help="Compare counters too, with Nsight Compute.")
    ] = False,
    save: Annotated[Path | None, typer.Option(help="Record what the card gave.")] = None,
    keep: Annotated[
        int, typer.Option(min=0, metavar="BYTES", help="Record larger outputs as a hash.")
    ] = 1 << 16,
    replay: Annotated[Path | None, typer.Option(help="Use a recording, and no GPU.")] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes that simulate and compile the catalog.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run launches in the simulator and on a real GPU, and compare every output bit for bit."""
    from gpusim.cli import crosscheck as checks

    if save and replay:
        raise LaunchError("--replay uses no GPU, so it has nothing to --save")
    if save and not save.parent.is_dir():
        raise LaunchError(f"there is no folder {save.parent} to save the recording in")
    request = checks.Request(
        target, script_args or [], settings or [], machine, counters, keep, jobs
    )
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        results = checks.replay(request, replay) if replay else checks.on_card(request)
    if not results:
        raise LaunchError(f"there is no launch to check in {replay or target}")
    if save:
        checks.record(results, save)
    ok = all(results)
    if as_json:
        _print_json({"ok": ok, "launches": [each.as_dict() for each in results]})
    else:
        print(printable("\n".join(checks.report(request, results))))
        if replay:
            print("The card's side is from the recording; no GPU was used.")
    raise typer.Exit(0 if ok else FINDING)


Traced = Annotated[str, typer.Argument(help="A catalog entry, a Python script or a saved trace.")]
Launch = Annotated[
    int | None,
    typer.Option(min=1, help="Which launch, from 1. By default the one that failed, or the first."),
]
Block = Annotated[str | None, typer.Option(help="The block, as 5 or as x,y,z.")]


def _position(text: str | None) -> Any:
    return None if text is None else subjects.position(text)


@app.command()
def calibrate(
    output: Annotated[Path, typer.Option("-o", "--output", help="The machine file to write.")],
    save: Annotated[Path | None, typer.Option(help="Keep the card's readings here.")] = None,
    readings: Annotated[Path | None, typer.Option(help="Use these, and no card.")] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Change only the measured figures of the file.")
    ] = False,
) -> None:
    """Measure this computer's NVIDIA GPU with microbenchmarks, and write its machine file."""
    from gpusim.cli.calibrate import write_machine

    write_machine(output, save, readings, update)


@app.command()
def step(
    target: Traced,
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: MachineName = None,
    launch: Launch = None,
    block: Block = None,
    thread: Annotated[str | None, typer.Option(help="The thread, as 37 or as x,y,z.")] = None,
) -> None:
    """Step through a launch, forwards and backwards. Without a terminal, read pdb's commands."""
    from gpusim.cli.stepper import prompt
    from gpusim.cli.stepper.session import Session

    wish = subjects.Wish(
        target, script_args or [], settings or [], machine, launch, _position(block)
    )
    session = Session(subjects.load(wish), wish.block, _position(thread))
    if sys.stdin.isatty() and sys.stdout.isatty():
        from gpusim.cli.stepper.screen import Stepper

        Stepper(session).run()
    else:
        prompt.converse(session)
    raise typer.Exit(FINDING if session.subject.trace.header.faults else 0)


@app.command()
def plot(
    target: Traced,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .svg or .pdf file.")],
    script_args: ScriptArgs = None,
    kind: Annotated[
        plots.Kind | None, typer.Option(help="By default, whichever shows the worst access.")
    ] = None,
    line: Annotated[int | None, typer.Option(min=1, help="Only this line of the source.")] = None,
    tensor: Annotated[str | None, typer.Option(help="Only this tensor.")] = None,
    block: Block = None,
    warp: Annotated[int | None, typer.Option(min=0, help="Only this warp.")] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET|NAME=VALUE",
            help="Compare with another target, or with other settings; machine=NAME is one.",
        ),
    ] = None,
    settings: Settings = None,
    machine: MachineName = None,
    launch: Launch = None,
) -> None:
    """Draw coalescing, banks, ownership, lane flow or a timeline, or two runs side by side."""
    wish = subjects.Wish(
        target, script_args or [], settings or [], machine, launch, _position(block)
    )
    where = {"line": line, "tensor": tensor, "block": wish.block, "warp": warp}
    raise typer.Exit(FINDING if plots.plot(wish, output, kind, where, against or []) else 0)


@app.command()
def report(
    target: Traced,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .html file.")],
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: MachineName = None,
    launch: Launch = None,
    block: Block = None,
) -> None:
    """Write one offline page: the source with its costs and findings, and each line's plots."""
    wish = subjects.Wish(
        target, script_args or [], settings or [], machine, launch, _position(block)
    )
    raise typer.Exit(FINDING if plots.report(wish, output) else 0)


@app.command()
def advise(
    target: Target,
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: MachineName = None,
    launch: Annotated[
        int | None, typer.Option(min=1, help="Only this launch, from 1. By default, every one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the padding or swizzle that removes bank conflicts, and print the line to write."""
    from gpusim.cli.advise import advise_on

    wish = subjects.Wish(target, script_args or [], settings or [], machine, launch)
    with redirect_stdout(sys.stderr):
        found, status = advise_on(wish)
    if as_json:
        _print_json({"launches": [{"launch": n} | each.as_dict() for n, each in found.items()]})
    else:
        print("\n\n".join(f"Launch {n}: " * (len(found) > 1) + str(a) for n, a in found.items()))
    raise typer.Exit(status)


@app.command()
def sweep(
    target: Target,
    script_args: ScriptArgs = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUES", help="As in pitch=32,33,36 or pitch=32..40."),
    ] = None,
    machine: Annotated[
        list[str] | None, typer.Option(help="h100, mi300x or a TOML file; several, with commas.")
    ] = None,
    by: Annotated[str, typer.Option(help="The figure to rank by.")] = "microseconds",
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Also write a .csv, .json, .png, .svg or .pdf file."),
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local processes.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Write CSV instead of text.")] = False,
    as_json: Json = False,
) -> None:
    """Run every combination of some parameters and machines, and rank them."""
    from gpusim.cli import sweep as sweeps

    if as_csv and as_json:
        raise LaunchError("give --csv or --json; -o writes more files")
    sweeps.require_outputs(output or [])
    function, parameters = sweeps.subject(target, script_args or [], settings or [])
    result = sweeps.run(function, parameters, machine or [], by, jobs, scheduler)
    print(result.to_csv() if as_csv else result.to_json() if as_json else f"{result}\n", end="")
    sweeps.save(result, output or [])
    statuses = {row.status for row in result}
    raise typer.Exit(
        FINDING if statuses - {"ok", "refused"} else BAD_INPUT * ("ok" not in statuses)
    )


def _status(error: Error) -> int:
    if isinstance(error, NoDeviceError):
        return NO_GPU
    return FINDING if isinstance(error, KernelError | DeviceError) else BAD_INPUT


def main() -> None:
    try:
        app()
    except Error as error:
        print(f"gpusim: {printable(str(error))}", file=sys.stderr)
        sys.exit(_status(error))
