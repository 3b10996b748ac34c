"""A line now and then that says how far a run has come, and how long the rest may take."""

import time
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread

from probesweep.schedule.estimate import RESULTS_SECONDS, expected_seconds
from probesweep.schedule.plan import Plan

# The pause between lines is a share of the time so far, so that a long run prints few of them.
PAUSE_SHARE = 0.2
MIN_PAUSE_SECONDS = 15
MAX_PAUSE_SECONDS = 15 * 60


def seconds_left(expected: float, share_done: float, elapsed: float) -> float:
    """At first this follows the plan's estimate. The more is done, the more it follows the pace so far."""
    total = elapsed + (1 - share_done) * expected
    return (1 - share_done) * total


def _in_words(seconds: float) -> str:
    if seconds < 55:
        return f"{max(10, round(seconds, -1)):.0f} seconds"
    if seconds < 90 * 60:
        minutes = round(seconds / 60)
        return "1 minute" if minutes == 1 else f"{minutes} minutes"
    return f"{seconds / 3600:.1f} hours"


class Progress:
    def __init__(self, plan: Plan, on_cluster: bool, show: Callable[[str], None]) -> None:
        self._show = show
        self._expected = expected_seconds(plan, on_cluster)
        self._pending = {Path(plan.graph.output(job)): job.seconds for job in plan.jobs}
        self._jobs = len(self._pending)
        self._total_work = sum(self._pending.values()) + RESULTS_SECONDS
        self._started = time.time()
        self._last_job_end = self._started
        self._stopped = Event()

    def start(self) -> None:
        if self._jobs:
            self._show(self.line())
            Thread(target=self._keep_showing, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _keep_showing(self) -> None:
        while self._pending:
            pause = PAUSE_SHARE * (time.time() - self._started)
            if self._stopped.wait(min(max(pause, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)):
                return
            self._show(self.line())

    def line(self) -> str:
        for output in list(self._pending):
            try:
                self._last_job_end = max(self._last_job_end, output.stat().st_mtime)
            except FileNotFoundError:
                continue
            del self._pending[output]
        done = f"{self._jobs - len(self._pending):,} of {self._jobs:,} compute jobs done"
        if not self._pending:
            return f"{done}; making the tables, figures and report."
        share_done = 1 - (sum(self._pending.values()) + RESULTS_SECONDS) / self._total_work
        # The estimate is renewed when a job ends, and counts down from there.
        left = seconds_left(self._expected, share_done, self._last_job_end - self._started)
        left -= time.time() - self._last_job_end
        if left < 0:
            return f"{done}; this is taking longer than estimated."
        return f"{done}; about {_in_words(left)} left."
