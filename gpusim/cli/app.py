"""The subcommands and their options. Each does its work in a module of its own."""

from __future__ import annotations

import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from gpusim.cli import listings, plots, subjects
from gpusim.cli.output import FINDING, FINE, remark, status_of
from gpusim.cli.targets import Target
from gpusim.errors import Error

app = typer.Typer(
    help="Run GPU kernels on a cycle-level simulator.",
    epilog="Exit status: 0 fine, 1 a finding or a mismatch, 2 bad usage or input, 3 no GPU.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Json = Annotated[bool, typer.Option("--json", help="Write JSON instead of text.")]
Runnable = Annotated[str, typer.Argument(help="A catalog entry, or a Python script.")]
Traced = Annotated[str, typer.Argument(help="A catalog entry, a Python script or a saved trace.")]
ScriptArgs = Annotated[list[str] | None, typer.Argument(help="Arguments for the script, after --.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the entry."),
]
MachineName = Annotated[
    str | None,
    typer.Option(help="h100, h200, mi300x or a TOML file, for every launch that names none."),
]
Launch = Annotated[
    int | None,
    typer.Option(min=1, help="Which launch, from 1. By default the one that failed, or the first."),
]
Block = Annotated[str | None, typer.Option(help="The block, as 5 or as x,y,z.")]


def _position(text: str | None) -> Any:
    return None if text is None else subjects.position(text)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"gpusim {metadata.version('gpusim')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command("list")
def list_entries(as_json: Json = False) -> None:
    """List the catalog's entries and their parameters."""
    listings.print_entries(as_json)


@app.command()
def machines(
    name: Annotated[
        str | None, typer.Argument(help="A machine or a TOML file: show where each figure is from.")
    ] = None,
) -> None:
    """List the machine models, or describe one."""
    listings.print_machines(name)


@app.command()
def run(
    target: Runnable,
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
    """Run a catalog entry or a script, and report each launch.

    An entry's result is checked against NumPy.
    """
    from gpusim.cli.run import report_launches

    chosen = Target(target, script_args or (), settings or (), machine)
    raise typer.Exit(report_launches(chosen, save_arrays, save_trace, listing, as_json))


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
    """Step through a launch, forwards and backwards.

    Without a terminal, it reads pdb's commands.
    """
    from gpusim.cli.stepper import prompt
    from gpusim.cli.stepper.session import Session

    chosen = Target(target, script_args or (), settings or (), machine, launch, _position(block))
    session = Session(subjects.load(chosen), chosen.block, _position(thread))
    if sys.stdin.isatty() and sys.stdout.isatty():
        from gpusim.cli.stepper.screen import Stepper

        Stepper(session).run()
    else:
        prompt.converse(session)
    raise typer.Exit(FINDING if session.subject.trace.header.faults else FINE)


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
    """Draw coalescing, banks, ownership, lane flow or a timeline.

    With --against, draw two runs side by side.
    """
    chosen = Target(target, script_args or (), settings or (), machine, launch, _position(block))
    where = {"line": line, "tensor": tensor, "block": chosen.block, "warp": warp}
    raise typer.Exit(plots.plot(chosen, output, kind, where, against or []))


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
    """Write an offline page of the source, its costs and plots."""
    chosen = Target(target, script_args or (), settings or (), machine, launch, _position(block))
    raise typer.Exit(plots.report(chosen, output))


@app.command()
def advise(
    target: Runnable,
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: MachineName = None,
    launch: Annotated[
        int | None, typer.Option(min=1, help="Only this launch, from 1. By default, every one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the padding or swizzle that removes bank conflicts.

    It is proven by simulating the launch again, and printed as the line to write.
    """
    from gpusim.cli.advise import print_advice

    chosen = Target(target, script_args or (), settings or (), machine, launch)
    raise typer.Exit(print_advice(chosen, as_json))


@app.command()
def sweep(
    target: Runnable,
    script_args: ScriptArgs = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUES", help="As in pitch=32,33,36 or pitch=32..40."),
    ] = None,
    machine: Annotated[
        list[str] | None, typer.Option(help="h100, h200, mi300x or TOML files, with commas.")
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
    """Rank every combination of some parameters and machines."""
    from gpusim.cli import sweep as sweeps

    sweeps.require_outputs(output or [], as_csv, as_json)
    chosen = Target(target, script_args or ())
    result = sweeps.run(chosen, settings or [], machine or [], by, jobs, scheduler)
    raise typer.Exit(sweeps.deliver(result, output or [], as_csv, as_json))


@app.command()
def crosscheck(
    target: Annotated[
        str | None, typer.Argument(help="A catalog entry or a script; by default, the catalog.")
    ] = None,
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: Annotated[
        str | None, typer.Option(help="Only this machine. By default, h100 and mi300x.")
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
    """Compare the simulator with a real GPU, bit for bit."""
    from gpusim.cli.crosscheck import Request, check_and_report

    request = Request(target, script_args or [], settings or [], machine, counters, keep, jobs)
    raise typer.Exit(check_and_report(request, save, replay, as_json))


@app.command()
def calibrate(
    output: Annotated[Path, typer.Option("-o", "--output", help="The machine file to write.")],
    save: Annotated[Path | None, typer.Option(help="Keep the card's readings here.")] = None,
    readings: Annotated[Path | None, typer.Option(help="Use these, and no card.")] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Change only the measured figures of the file.")
    ] = False,
) -> None:
    """Measure this computer's NVIDIA GPU, and write its machine."""
    from gpusim.cli.calibrate import write_machine

    write_machine(output, save, readings, update)


def main() -> None:
    try:
        app()
    except Error as error:
        remark("\n".join([f"gpusim: {error}", *getattr(error, "__notes__", ())]))
        sys.exit(status_of(error))
