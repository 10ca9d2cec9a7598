"""The subcommands. Exit status: 0 fine, 1 a finding or a mismatch, 2 bad input, 3 no GPU."""

from __future__ import annotations

import json
import sys
import textwrap
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from gpusim.cli import targets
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

ScriptArgs = Annotated[list[str] | None, typer.Argument(help="Arguments for the script, after --.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the entry."),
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
    target: Annotated[str, typer.Argument(help="A catalog entry, or a Python script.")],
    script_args: ScriptArgs = None,
    settings: Settings = None,
    machine: Annotated[
        str | None,
        typer.Option(help="h100, mi300x or a TOML file, for every launch that names none itself."),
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
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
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
        print(printable("\n".join(checks.report(results))))
    raise typer.Exit(0 if ok else FINDING)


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
