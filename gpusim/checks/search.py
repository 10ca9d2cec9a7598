"""The checks of one launch: the sieve, and the runs that settle what it suspects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gpusim.checks import regions, reports
from gpusim.checks.races import Judging
from gpusim.checks.regions import Watched
from gpusim.checks.reports import Report, Reports
from gpusim.checks.screen import Screening
from gpusim.checks.sieve import Sifting
from gpusim.checks.subject import FENCE, Subject
from gpusim.checks.undefined import Tracking
from gpusim.engine.state import Engine
from gpusim.errors import LaunchError

FIRST_ROOM = 1 << 15  # for entries of history, and for nodes of clocks
ROOM_FOR_COUNTING = 1 << 20  # once a race is found, no more is taken just to finish the count
MOST_ROOM = 1 << 25
WORDS_AT_ONCE = 1 << 16  # suspects that one run may judge, however small the arrays
MOST_RUNS = 32
FEWEST_SCREENED = 1 << 10  # words
_ENTRIES_PER_WORD = 3


class Rerun(Protocol):
    """A new engine for the same launch, on the arrays as they first were."""

    engine: Engine

    def run(self, should_stop: Callable[[], bool]) -> None: ...


def _flagged(watched: list[Watched]) -> list[Watched]:
    return [each for each in watched if each.flags.any()]


def _words(suspects: list[Watched]) -> int:
    return sum(int(np.bitwise_count(each.flags).sum()) for each in suspects)


class Search:
    """Make it before the engine runs, and call `settle` when that has stopped."""

    def __init__(self, subject: Subject, engine: Engine) -> None:
        self.subject, self.watched = subject, regions.watched_memory(subject)
        self.sifting = Sifting(subject, self.watched, engine)
        self.is_complete = True  # every race was counted

    def settle(self, rerun: Callable[[], Rerun]) -> tuple[list[Report], list[Report]]:
        """The races, and the uses of undefined values."""
        has_suspects, has_undefined = self.sifting.finish()
        suspects = _flagged(self.watched) if has_suspects else []
        suspects = self._screen(rerun, suspects)
        races = reports.listed(self._judge(rerun, suspects)) if suspects else []
        if not has_undefined:
            return races, []
        again = rerun()
        tracking = Tracking(self.subject, again.engine)
        again.run(lambda: False)
        return races, reports.listed(tracking.found)

    def _screen(self, rerun: Callable[[], Rerun], suspects: list[Watched]) -> list[Watched]:
        """Clear the words of arrays that fences put in order, if they are worth a run."""
        arrays = [each for each in suspects if each.space == "global"]
        if _words(arrays) < FEWEST_SCREENED or not self.subject.outline.having(FENCE).any():
            return suspects
        found, threads = (
            reports.make_reports(self.subject),
            self.subject.blocks * self.subject.threads,
        )
        room = min(FIRST_ROOM + threads // 2, MOST_ROOM)
        while room <= MOST_ROOM:
            screening = Screening(self.subject, arrays)
            if not any(self._attempt(rerun(), arrays, found, (0, 1), (1, room), screening)):
                own = [each for each in suspects if each.space != "global"]
                return own + _flagged(screening.remaining)
            room *= 4
        return suspects

    def _judge(self, rerun: Callable[[], Rerun], suspects: list[Watched]) -> Reports:
        """A history is many times its word's size, so many suspects are shared among runs."""
        words = _words(suspects)
        watched_words = sum(each.end - each.start for each in self.watched) // 4
        at_once = max(WORDS_AT_ONCE, -(-watched_words // MOST_RUNS))
        shares = 1 << ((words - 1) // at_once).bit_length()
        room = (FIRST_ROOM + _ENTRIES_PER_WORD * words // shares, FIRST_ROOM)
        found, share = reports.make_reports(self.subject), 0
        while share < shares:
            attempt = reports.copy_of(self.subject, found)
            lacks = self._attempt(rerun(), suspects, attempt, (share, shares), room)
            if not any(lacks):
                found, share = attempt, share + 1
                continue
            if reports.listed(attempt) and max(room) >= ROOM_FOR_COUNTING:
                self.is_complete = False
                return attempt
            room = (room[0] * (4 if lacks[0] else 1), room[1] * (4 if lacks[1] else 1))
            if max(room) > MOST_ROOM:
                raise LaunchError(
                    f"checking this launch for races needs a history of over {MOST_ROOM:,} "
                    "accesses; check a smaller launch, and run this one with check=False"
                )
        return found

    def _attempt(
        self,
        again: Rerun,
        suspects: list[Watched],
        found: Reports,
        share: tuple[int, int],
        room: tuple[int, int],
        screening: Screening | None = None,
    ) -> tuple[bool, bool]:
        judging = Judging(self.subject, suspects, again.engine, found, share, room, screening)
        again.run(lambda: any(judging.lacks))
        return judging.lacks
