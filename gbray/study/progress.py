"""Progress for whoever watches: a live bar in a terminal, plain lines in a job's log."""

import math
import socket
import time
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from gbray.study.clock import Clock
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Plan
from gbray.study.planning.schedule import Schedule
from gbray.study.store.stages import Stage

_SECONDS_BETWEEN_LINES = 20
_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_LIVE_STAGES = 8


class Progress:
    def __init__(self, console: Console, clock: Clock) -> None:
        self.console, self.clock = console, clock
        self.live = Live(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
        self.last_line = time.monotonic()
        self.baseline: tuple[float, float] | None = None
        self.last_look = -float("inf")
        self.told_stages = self.told_tracebacks = 0

    def __enter__(self) -> "Progress":
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.live.stop()

    def update(self, schedule: Schedule) -> None:
        self._tell_news(schedule)
        if time.monotonic() - self.last_look < _SECONDS_BETWEEN_LOOKS:
            return
        self.last_look = time.monotonic()
        share, left = self._estimate(schedule)
        if (until_limit := max(self.clock.end - time.time(), 1)) < (left or math.inf):
            share, left = max(share, 1 - until_limit / self.clock.limit), until_limit
        headline = f"{share:.0%} done, " + (f"about {timedelta(seconds=round(left))} left" if left else "starting")
        stages = [self._describe(schedule, key) for key, figures in schedule.running.items() if figures]
        if schedule.running and not stages:
            stages = [f"{len(schedule.running)} stages are starting, or waiting for room on the cluster"]
        if self.console.is_terminal:
            lines = map(Text, [headline, *stages[:_MOST_LIVE_STAGES]])
            self.live.update(Group(ProgressBar(total=1, completed=share, width=60), *lines))
        elif stages and time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            self.last_line = time.monotonic()
            self.console.print("; ".join([headline, *stages[:2]]))

    def _tell_news(self, schedule: Schedule) -> None:
        for text in schedule.tracebacks[self.told_tracebacks :]:
            self.console.print(f"Attempt failed: {text.splitlines()[0]}")
        self.told_tracebacks = len(schedule.tracebacks)
        for stage, chain in schedule.ran[self.told_stages :]:
            if not stage.test:
                self._tell_finished(schedule.plan, stage, chain)
        self.told_stages = len(schedule.ran)

    def _tell_finished(self, plan: Plan, stage: Stage, chain: Chain) -> None:
        record, images = plan.records[stage.key], len({index for index, _ in stage.extracts})
        what = f"the features of {images} image{'s' * (images > 1)}" if images else f"{chain.label}: {stage.name}"
        metric = stage.step.diagnostic or plan.study.scoring.metric
        line = f"Finished {what} in {record.seconds:.0f} s"
        line += "" if record.node in ("", socket.gethostname()) else f" on {record.node}"
        line += ", from a checkpoint" if record.resumed else ""
        line += f", shortened to {len(record.curves)} of {stage.step.epochs} epochs" if record.hurried else ""
        line += "" if record.score is None else f", validation {metric} {record.score:.3f}"
        self.console.print(line, *record.notes, sep="\n")

    def _estimate(self, schedule: Schedule) -> tuple[float, float | None]:
        """The share of the work that is done, and the seconds left at the pace since the first report."""
        plan, wanted = schedule.plan, schedule.wanted
        done = plan.finished_cost([(wanted[key][0], one.get("progress", 0)) for key, one in schedule.running.items()])
        total = max(plan.expected_cost(), done / 0.99)
        if self.baseline is None and (schedule.ran or any(schedule.running.values())):
            self.baseline = time.monotonic(), done
        if self.baseline is None or done <= self.baseline[1]:
            return done / total, None
        return done / total, (total - done) * (time.monotonic() - self.baseline[0]) / (done - self.baseline[1])

    def _describe(self, schedule: Schedule, key: str) -> str:
        (stage, chain), figures = schedule.wanted[key], schedule.running[key]
        metric = schedule.plan.study.scoring.metric
        score = f", validation {metric} {figures[f'val_{metric}']:.3f}" if f"val_{metric}" in figures else ""
        return f"{chain.label}: {stage.step.name} at {figures['progress']:.0%}{score}"
