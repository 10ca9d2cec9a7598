"""The report: one HTML page with no script and nothing to fetch."""

from __future__ import annotations

import base64
import html
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from gpusim.errors import TraceError, printable
from gpusim.trace.accesses import name_lanes
from gpusim.trace.archive import writing
from gpusim.trace.header import LANE_OPS, spelt
from gpusim.trace.trace import Trace
from viz import sources
from viz.flow import lane_flow
from viz.memory import plot_access
from viz.sources import UNITS, Source, cost
from viz.style import Plot, count
from viz.totals import efficiency
from viz.warps import timeline

MOST_PLOTTED_LINES = 40
_CONTEXT = 12  # lines around those that have a cost, as far as a blank one
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_COLUMNS = ("line", "instructions", "sectors", "wavefronts", "stalls", "source")

Place = tuple[str, int]


class Html(str):
    """Markup. Any other text that goes into a tag is escaped."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    def safe(value: object) -> str:
        return value if isinstance(value, Html) else html.escape(printable(str(value)))

    marks = "".join(
        f' {key.strip("_").replace("_", "-")}="{safe(v)}"' for key, v in attributes.items() if v
    )
    closing = "" if name in ("img", "meta") else f"</{name}>"
    return Html(f"<{name}{marks}>{''.join(map(safe, children))}{closing}")


def _figure(draw: Callable[..., Plot], *arguments: Any) -> list[tuple[str, Html]]:
    """The finding and the picture; or nothing, if the run has nothing for this kind of plot."""
    with suppress(TraceError):
        plot = draw(*arguments)
        data = base64.b64encode(plot.render(".svg")).decode()
        image = tag("img", src=Html(f"data:image/svg+xml;base64,{data}"), alt=plot.finding)
        return [(plot.finding, image)]
    return []


def _waste(line: dict[str, Any]) -> int:
    return sum(actual - ideal for actual, ideal in (cost(line, space) for space in UNITS))


class _Page:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.header, self.summary = trace, trace.header, trace.header.summary
        self.lines = {(line["file"], line["line"]): line for line in self.summary["lines"]}
        self.stalled = sum(sum(line["stalls"].values()) for line in self.lines.values())
        self.faults: dict[Place, dict[str, None]] = {}
        for fault in self.header.faults:
            frame = self.header.user_frame(self.header.stacks[fault.stack])
            self.faults.setdefault(frame[:2], {})[f"{fault.kind}: {fault.message}"] = None
        self.files = list(dict.fromkeys(file for file, _ in (*self.lines, *self.faults)))
        drawable = {
            trace.line_of(op) for op in self.header.ops if op.space in UNITS or op.name in LANE_OPS
        }
        self.drawable = sorted(
            drawable & self.lines.keys(), key=lambda at: (-_waste(self.lines[at]), at)
        )

    def anchor(self, place: Place) -> str:
        return f"f{self.files.index(place[0])}-L{place[1]}"

    def link(self, place: Place) -> Html:
        return tag("a", f"{Path(place[0]).name}:{place[1]}", href=f"#{self.anchor(place)}")

    def overview(self) -> Iterator[Html]:
        summary, header = self.summary, self.header
        grid, block = spelt(header.grid), spelt(header.block)
        yield tag("h1", f"{header.kernel} on {header.machine}")
        yield tag(
            "p",
            f"Grid {grid}, block {block}. The figures cover the whole launch, and the plots of "
            f"lines come from the recorded blocks: {name_lanes(header.blocks)}.",
            class_="quiet",
        )
        # Both lines of a race have its message.
        first_places: dict[str, Place] = {}
        for place, messages in self.faults.items():
            for words in messages:
                first_places.setdefault(words, place)
        for words, place in first_places.items():
            yield tag("p", self.link(place), f" {words}", class_="finding")
        counters = summary["counters"]
        figures = {
            "cycles": summary["cycles"],
            "warp instructions": counters["instructions"],
            "excess sectors": counters["excess_sectors"],
            "bank conflicts": counters["bank_conflicts"],
        }
        cards = [
            tag("div", tag("b", f"{n:,}"), name) for name, n in figures.items() if n is not None
        ]
        yield tag(
            "div",
            *cards,
            tag("div", tag("b", f"{summary['occupancy']['fraction']:.0%}"), "occupancy"),
            id="totals",
        )
        yield from (
            tag("p", words)
            for words in (summary["waste"], (summary["timing"] or {}).get("bound"))
            if words
        )

    def plots(self, place: Place) -> Iterator[Html]:
        """Each folded away, but for those that show the worst line's waste."""
        if place not in self.drawable[:MOST_PLOTTED_LINES]:
            return
        figures = []
        for space in UNITS:
            if (step := self.trace.worst_access(space, line=place)) and step.access:
                is_open = place == self.drawable[0] and step.access.cost > step.access.ideal
                figures += [(*each, is_open) for each in _figure(plot_access, step)]
        figures += [(*each, False) for each in _figure(lane_flow, self.trace, place)]
        for finding, image, is_open in figures:
            yield tag("details", tag("summary", finding), image, open=is_open)

    def rows(self, place: Place) -> Iterator[Html]:
        line, lines = self.lines.get(place, {}), self.header.sources.get(place[0], [])
        cells = [
            tag("td", place[1], class_="quiet"),
            tag("td", f"{line['instructions']:,}" if "instructions" in line else ""),
        ]
        for actual, ideal in (cost(line, space) for space in UNITS):
            ratio = [tag("small", f" {actual / ideal:.3g}x")] if actual > ideal > 0 else []
            cells.append(
                tag(
                    "td",
                    f"{actual:,}" if actual else "",
                    *ratio,
                    class_="waste" * bool(ratio),
                    title=f"{ideal:,} would do" * bool(ratio),
                )
            )
        stalls = line.get("stalls", {})
        share = sum(stalls.values()) / self.stalled if stalls else 0
        reasons = ", ".join(f"{reason} {cycles:,}" for reason, cycles in stalls.items())
        cells.append(
            tag(
                "td",
                f"{share:.0%}" * (share >= 0.005),
                class_="stalls",
                title=reasons,
                style=f"--share: {share:.1%}",
            )
        )
        source = lines[place[1] - 1] if 0 < place[1] <= len(lines) else line.get("text", "")
        yield tag(
            "tr",
            *cells,
            tag("td", source, class_="code"),
            id=self.anchor(place),
            class_="faulty" * (place in self.faults),
        )
        extras = [tag("p", words, class_="finding") for words in self.faults.get(place, ())]
        extras += self.plots(place)
        if extras:
            yield tag(
                "tr", tag("td"), tag("td", *extras, colspan=len(_COLUMNS) - 1, class_="extras")
            )

    def listing(self, file: str) -> Iterator[Html]:
        numbers = {number for name, number in (*self.lines, *self.faults) if name == file}
        lines, near = self.header.sources.get(file, []), set()
        for number, direction in itertools.product(numbers, (-1, 1)):
            for other in range(number, number + direction * _CONTEXT, direction):
                if not 0 < other <= len(lines) or not lines[other - 1].strip():
                    break
                near.add(other)
        rows, shown = [], sorted(numbers | near)
        for before, number in zip([shown[0] - 1, *shown], shown, strict=False):
            rows += [tag("tr", tag("td", "...", class_="quiet"))] * (number > before + 1)
            rows += self.rows((file, number))
        heads = tag(
            "tr", *(tag("th", name, class_="code" * (name == "source")) for name in _COLUMNS)
        )
        yield tag("h2", Path(file).name, title=file)
        yield tag("div", tag("table", tag("thead", heads), tag("tbody", *rows)), class_="scrolls")

    def body(self) -> Iterator[Html]:
        yield from self.overview()
        for file in self.files:
            yield from self.listing(file)
        if (skipped := len(self.drawable) - MOST_PLOTTED_LINES) > 0:
            yield tag("p", f"{count(skipped, 'line')} with less waste got no plot.", class_="quiet")
        whole = [image for draw in (efficiency, timeline) for _, image in _figure(draw, self.trace)]
        yield from [tag("h2", "The whole kernel")] * bool(whole) + whole


def report(source: Source, path: str | PathLike[str] | None = None) -> str:
    """The page, which is also written to `path` if that is given."""
    page = _Page(sources.trace_of(source))
    style = resources.files("viz").joinpath("page.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{page.header.kernel} on {page.header.machine}"),
        tag("style", Html(style)),
    )
    text = f"<!doctype html>\n{tag('html', head, tag('body', *page.body()), lang='en')}\n"
    if path is not None:
        with writing(path) as file:
            file.write(text.encode())
    return text
