"""Deals the faults in rounds: orderly restarts, then one crash, then a storm around a broker's outage.

The seed fixes the order of faults and each writer's choices. How they interleave is up to the machine.
"""

import functools
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from chaos import faults
from chaos.faults import Fault, Outage, Stage
from chaos.timeline import Timeline, Weather
from harness.waiting import wait_for

FAULTS_PER_ROUND = 42
LONGEST_LULL_SECONDS = 0.25
LONGEST_WARM_UP_SECONDS = 1.5
LARGEST_BACKLOG = 30_000
DRAIN_SECONDS = 180


def drain(stage: Stage) -> None:
    """Waits for all that is committed by now, mending the poison events in its way."""

    def drained() -> bool:
        faults.poison_mended(stage)
        # A wait that times out starts over with newer events, so it is long unless poison may lie ahead.
        troubled = stage.db.value("SELECT EXISTS (SELECT FROM outbox.parked WHERE size > 1000)")
        return bool(stage.db.value("SELECT outbox.wait(%s::interval)", ["100ms" if troubled else "5s"]))

    try:
        wait_for(drained, timeout=DRAIN_SECONDS, what="the outbox to drain")
    except TimeoutError as error:
        raise TimeoutError(f"stuck: {stage.db.value('SELECT to_json(s) FROM outbox.status s')}") from error


class Schedule:
    def __init__(self, stage: Stage, timeline: Timeline, total_faults: int, total_events: int) -> None:
        self._stage, self._timeline = stage, timeline
        self._total_faults, self._total_events = total_faults, total_events
        self._crashes = itertools.cycle(faults.CRASHES)
        self._outages = itertools.cycle(faults.OUTAGES)
        self._storm = self._shuffled_decks()

    @property
    def struck(self) -> int:
        return self._timeline.tally().total()

    def play_round(self) -> None:
        goal = min(self.struck + FAULTS_PER_ROUND, self._total_faults)
        self._timeline.begin(Weather.CLEAN)
        self._emit_until(self._events_due(self.struck))
        self._calm(faults.CLEAN)
        self._timeline.begin(Weather.CRASH)
        self._calm([next(self._crashes)])
        if self.struck < goal:
            self._rage(goal)
        self._stage.db.cluster.configure(outbox_retention=None)

    def top_up(self) -> None:
        """Crashes have undone some commits that the writers counted."""
        self._timeline.begin(Weather.CLEAN)
        witnessed = "SELECT coalesce(sum(events), 0) FROM witness"
        while (short := self._total_events - self._stage.db.value(witnessed)) > 0:
            self._emit_until(self._stage.load.committed + short)

    def _events_due(self, struck: int) -> int:
        return self._total_events * min(struck, self._total_faults) // self._total_faults

    def _feed(self, goal: int) -> bool:
        """Bounds the backlog, or a storm's faults would all meet the same old events. True at the goal."""
        load, backlog = self._stage.load, self._stage.db.value("SELECT pending FROM outbox.status")
        load.quota = min(goal, load.committed + LARGEST_BACKLOG - backlog)
        return load.committed >= goal

    def _emit_until(self, goal: int) -> None:
        while self._stage.load.committed < goal:
            step = min(goal, self._stage.load.committed + 10 * LARGEST_BACKLOG)
            wait_for(functools.partial(self._feed, step), timeout=DRAIN_SECONDS, what="the backlog to shrink")

    def _shuffled_decks(self) -> Iterator[Fault]:
        while True:
            yield from self._stage.chance.sample(faults.STORM, len(faults.STORM))

    def _calm(self, chosen: list[Fault]) -> None:
        for fault in chosen:
            self._strike(fault)
        drain(self._stage)

    def _rage(self, goal: int) -> None:
        self._timeline.begin(Weather.STORM)
        node = self._stage.chance.choice(self._stage.brokers.nodes)
        with ThreadPoolExecutor(1) as background:
            outage = background.submit(self._take_down, next(self._outages), node)
            while self.struck + (not outage.done()) < goal:
                self._strike(next(self._storm))
            outage.result()
        faults.replace_client(self._stage)
        drain(self._stage)

    def _take_down(self, outage: Outage, node: int) -> None:
        brokers = self._stage.brokers
        self._timeline.note(outage.__name__, time.time())
        outage(brokers, node)
        brokers.await_in_sync()
        began = time.time()
        if brokers.restore_leaders():
            self._timeline.note("leaders_moved", began)

    def _strike(self, fault: Fault) -> None:
        """Raises the quota first, so that the fault meets a relay that is sending a burst."""
        stage = self._stage
        faults.relay_pid(stage.db)
        self._feed(self._events_due(self.struck + 1))
        stage.brokers.proxy.await_produce(LONGEST_WARM_UP_SECONDS)
        time.sleep(stage.chance.uniform(0, LONGEST_LULL_SECONDS))
        began = time.time()
        if fault(stage):
            self._timeline.note(fault.__name__, began)
