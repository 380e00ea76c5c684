"""Progress on stderr: a live display on a terminal, and plain lines elsewhere."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hpcgnn.cluster.events import Downloading, Ended, Event, Notice, Progress
from hpcgnn.report.wording import describe_scores
from hpcgnn.steps import STEPS
from hpcgnn.store.failures import Failure
from hpcgnn.train.result import Pruned, Suspended
from hpcgnn.words import counted

_SECONDS_BETWEEN_PLAIN_LINES, _SECONDS_BETWEEN_PLAIN_STEPS = 60, 20
_MOST_RUNS_SHOWN = 12
_BAR_WIDTH = 24


class Display:
    def __init__(self, console: Console, *, activity: str, announce_runs: bool) -> None:
        self._console = console
        self._activity: str | None = activity
        self._announce_runs = announce_runs
        self._state: Downloading | Progress | None = None
        self._first_progress: tuple[float, float] | None = None
        self._last_line = time.monotonic()

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(text):
                self.say(text)
            case Downloading(file):
                if not (isinstance(self._state, Downloading) and self._state.file == file):
                    self._say_if_plain(f"Fetching {file}")
                self._state, self._activity = event, None
            case Progress():
                self._state, self._activity = event, None
                if self._first_progress is None and event.fraction > 0:
                    self._first_progress = (time.monotonic(), event.fraction)
                if time.monotonic() - self._last_line > _SECONDS_BETWEEN_PLAIN_LINES:
                    runs = (f"{r.run} at epoch {r.epoch}" for r in event.running[:_MOST_RUNS_SHOWN])
                    self._say_if_plain(f"[{self._standing()}] {', '.join(runs)}")
            case Ended() if self._announce_runs:
                self.say(f"[{self._standing()}] {_ending(event)}")

    def step(self, text: str) -> None:
        self._activity = text
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_PLAIN_STEPS:
            self._say_if_plain(f"Now {text}")

    def say(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)
        self._last_line = time.monotonic()

    def __rich__(self) -> RenderableType:
        bars = Table.grid(padding=(0, 1))

        def add(label: str, done: float, total: float | None, detail: str) -> None:
            bars.add_row(Text(label), ProgressBar(total, done, _BAR_WIDTH), Text(detail))

        match self._state:
            case Downloading(file, received, size):
                add(file, received, size, decimal(received))
            case Progress(fraction=fraction, running=running):
                for run, epoch, epochs in running[:_MOST_RUNS_SHOWN]:
                    add(run, epoch, epochs, f"epoch {epoch}/{epochs}")
                add("all runs", fraction, 1, self._standing())
        if self._activity:
            add(self._activity, 0, None, "")
        return bars

    def _say_if_plain(self, text: str) -> None:
        if not self._console.is_interactive:
            self.say(text)

    def _standing(self) -> str:
        assert isinstance(self._state, Progress)
        ended, total, fraction, _ = self._state
        # The pace is taken from the first epoch on, so that start-up does not count.
        since, base = self._first_progress or (0, 1)
        elapsed = time.monotonic() - since
        if ended == total or fraction <= base or elapsed < 1:
            return f"{ended}/{total}"
        return (
            f"{ended}/{total}, about {duration(elapsed * (1 - fraction) / (fraction - base))} left"
        )


class _StepHandler(logging.Handler):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        self._display.step(record.getMessage())


@contextmanager
def showing_progress(
    *, activity: str = "starting", announce_runs: bool = True
) -> Iterator[Display]:
    console = Console(stderr=True)
    display = Display(console, activity=activity, announce_runs=announce_runs)
    STEPS.setLevel(logging.INFO)
    STEPS.addHandler(handler := _StepHandler(display))
    try:
        if console.is_interactive:
            with Live(display, console=console, transient=True):
                yield display
        else:
            yield display
    except KeyboardInterrupt:
        display.say("Interrupted. What was finished is kept: run the same command to go on.")
        raise
    finally:
        STEPS.removeHandler(handler)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def _ending(event: Ended) -> str:
    if isinstance(outcome := event.outcome, Failure):
        return str(outcome)
    if isinstance(outcome, Suspended):
        return f"{event.run}: saved at epoch {outcome.epochs_run}"
    if isinstance(outcome, Pruned):
        return f"{event.run}: pruned at epoch {outcome.epochs_run}"
    parts = {"val": (outcome.val_score, outcome.val_baseline)}
    if not event.is_trial:  # whoever watched a search's test scores would choose by them
        parts["test"] = (outcome.test_score, outcome.test_baseline)
    return (
        f"{event.run}: {describe_scores(outcome.objective, **parts)} "
        f"({counted(outcome.epochs_run, 'epoch')}, {duration(outcome.train_seconds)})"
    )
