import dataclasses
import re
from pathlib import Path

import pytest

import gpusim.machines
from gpusim.errors import MachineError
from gpusim.machines import load_machine
from tests.support import ROOT

H100 = load_machine("h100")
H100_TEXT = (Path(gpusim.machines.__file__).parent / "h100.toml").read_text(encoding="utf-8")
BASED = 'format = 1\nbase = "h100"\n'


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "mine.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refusal(path):
    with pytest.raises(MachineError) as caught:
        load_machine(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


def test_a_copy_of_a_built_in_is_the_same_machine(write):
    assert load_machine(str(write(H100_TEXT))) == H100


def test_a_file_saved_on_windows_reads_the_same(write):
    assert load_machine(write(H100_TEXT.replace("\n", "\r\n").encode("utf-8-sig"))) == H100


def test_a_file_overrides_its_base(write):
    machine = load_machine(
        write(
            BASED + "multiprocessors = 114\n"
            'dram.bytes_per_cycle = { value = 1000, measured = "bench" }\n'
            'operations.float64.interval = 64\nsources.bench = "Our own card"\n'
        )
    )
    assert (machine.name, machine.multiprocessors) == ("mine", 114)
    assert machine.dram == dataclasses.replace(H100.dram, bytes_per_cycle=1000)
    assert machine.operations.float64.interval == 64
    assert machine.l2 == H100.l2
    assert machine.timing_note != H100.timing_note
    origins = {each.key: each[1:] for each in machine.provenance}
    assert origins["dram.bytes_per_cycle"] == ("measured", "Our own card")
    assert origins["multiprocessors"][0] == "assumed"
    assert origins["l2.latency"][0] == "measured"


def test_lane_groups_follow_the_warp_size(write):
    machine = load_machine(write(BASED + "warp_size = 64"))
    assert machine.shared.lane_groups("load", 4) == (tuple(range(32)), tuple(range(32, 64)))


def test_a_file_is_read_again_when_it_changes(write):
    assert load_machine(write(BASED + "clock_mhz = 1000")).clock_mhz == 1000
    assert load_machine(write(BASED + "clock_mhz = 2000")).clock_mhz == 2000


def test_the_manual_s_examples_load(write):
    manual = (ROOT / "docs" / "machines.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert load_machine(write(example)).multiprocessors == 66


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("warp_sise = 32", "'warp_sise' is not a key; did you mean warp_size?"),
        ("l2.zzz = 1", "'l2.zzz' is not a key; the keys are bytes, ways"),
        ("shared.lanes = 32", "'shared.lanes' is not a key"),
        ("warp_size = 48", "warp_size must be one of 32, 64, not 48"),
        ("warp_size = 32.0", "warp_size must be one of 32, 64, not 32.0"),
        ("multiprocessors = true", "multiprocessors must be a whole number from 1 to 1,024"),
        ('l1.ways = "4"', "l1.ways must be a whole number from 1 to 64, not '4'"),
        ("dram.bytes_per_cycle = nan", "dram.bytes_per_cycle must be a number"),
        ("dram.bytes_per_cycle = 0", "dram.bytes_per_cycle must be a number"),
        ("operations.vote.latency = -1", "operations.vote.latency must be a whole number"),
        ("limits.block = [1, 2]", "limits.block must be a list of 3 items"),
        ("limits = 3", "limits must be a table"),
        ("sources = 3", "sources must be a table"),
        ('name = "a\\u001b[2J"', "name must be one line of printable text, not 'a\\x1b[2J'"),
        ("l1.ways = { value = 4 }", "l1.ways must have `value` and one of measured"),
        ('l1.ways = { value = 4, guessed = "x" }', "not ['value', 'guessed']"),
        ("l1.ways = { value = 4, measured = 1 }", "l1.ways.measured must be one line"),
        ("shared.load_8 = [[0, 1], [1]]", "shared.load_8 must put each of the warp's 32 lanes"),
        ("shared.load_8 = 64", "shared.load_8 must put each of the warp's 32 lanes"),
        ("shared.load_8 = [[]]", "shared.load_8 must be a number of consecutive lanes"),
        ("memory.sector_bytes = 256", "memory.line_bytes (128) must be 1 to 8 sectors"),
        ("dram.fetch_bytes = 256", "dram.fetch_bytes (256) must be from"),
        ("multiprocessor.warps = 16", "needs 32 warps, but multiprocessor.warps is 16"),
        ("multiprocessor.schedulers = 3", "multiprocessor.warps (64) must be a multiple"),
        ("multiprocessor.registers = 1024", "needs more than multiprocessor.registers (1,024)"),
        ("multiprocessor.shared_bytes = 1024", "but multiprocessor.shared_bytes is 1,024"),
        ("l2.bytes = 256", "l2.bytes (256) must be from 2,048"),
        ("l2.latency = 5", "l2.latency (5)"),
        ("multiprocessors = 1024\nl1.bytes = 4194304", "l1.bytes (4,194,304) must be from"),
        ("l1.ways = ", "is not valid TOML"),
        pytest.param("l1.ways = " + "[" * 5000, "is not valid TOML", id="deep"),
        pytest.param("l1.ways = " + "9" * 5000, "is not valid TOML", id="long"),
        pytest.param("l1.ways = 0x" + "f" * 5000, "l1.ways must be a whole number", id="hex"),
        pytest.param("#" * (1 << 20), "at most 1 MiB", id="large"),
    ],
)
def test_a_bad_key_is_named(write, line, message):
    assert message in refusal(write(BASED + line))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "format is missing"),
        ("format = 2\nfuture = 1", "format is 2, but this gpusim reads format 1"),
        ('format = "1"', "format must be one of 1, not '1'"),
        ('format = 1\nbase = "a100"', "base must be one of 'h100', 'h200', 'mi300x', not 'a100'"),
        (re.sub(r"\nchannels = .*", "", H100_TEXT), "dram.channels is missing"),
        (BASED.encode("utf-16"), "is not UTF-8 text"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused(write, content, message):
    assert message in refusal(write(content))


@pytest.mark.parametrize("spec", ["a100", "", ".", "x" * 5000, "a\0b", None, 7], ids=range(7))
def test_an_unknown_machine_is_refused_with_the_choices(spec):
    with pytest.raises(MachineError, match="use 'h100', 'h200', 'mi300x', the path of a TOML file"):
        load_machine(spec)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        (H100, {"multiprocessors": 0}, "multiprocessors must be"),
        (H100, {"warp_size": 64}, r"must equal shared.lanes \(32\)"),
        (H100, {"l1": H100.l2}, "l1 must be a L1 section"),
        (H100.shared, {"banks": 33}, "banks must be one of"),
    ],
    ids=range(4),
)
def test_a_replaced_figure_is_checked_too(section, change, message):
    with pytest.raises(MachineError, match=message):
        dataclasses.replace(section, **change)


def test_a_list_is_frozen():
    assert dataclasses.replace(H100.limits, block=[8, 8, 8]).block == (8, 8, 8)
