"""How much of a launch's work is done."""

from typing import TYPE_CHECKING

from hpcgnn.cluster.attempts import Attempt
from hpcgnn.cluster.events import Progress, Running
from hpcgnn.plan.cost import likely_epochs

if TYPE_CHECKING:
    from hpcgnn.search.study import Study


class Workload:
    def __init__(self, runs: list[Attempt], work_of_a_trial: dict[Study, float]) -> None:
        self._work_of_a_trial = work_of_a_trial
        self._runs_left, self._work_left = len(runs), sum(run.work for run in runs)
        self._total, self._total_work = self._left()

    def add(self, runs: list[Attempt]) -> None:
        """Runs that a study counted until it had chosen them."""
        self._runs_left += len(runs)
        self._work_left += sum(run.work for run in runs)

    def strike_off(self, run: Attempt) -> None:
        """One of the grid's own runs. A study counts its trials itself."""
        self._runs_left -= 1
        self._work_left -= run.work

    def progress(self, attempts: list[Attempt]) -> Progress:
        runs_left, work_left = self._left()
        running = []
        for attempt in attempts:
            settings = attempt.request.spec.settings
            running.append(Running(str(attempt.request), attempt.epoch, settings.epochs))
            work = self._work_of_a_trial[attempt.study] if attempt.study else attempt.work
            work_left -= work * attempt.epoch / likely_epochs(settings, attempt.epoch)
        fraction = min(1 - work_left / self._total_work, 1) if self._total_work else 0
        return Progress(self._total - runs_left, self._total, fraction, running)

    def _left(self) -> tuple[int, float]:
        runs, work = self._runs_left, self._work_left
        for study, typical in self._work_of_a_trial.items():
            runs, work = runs + study.runs_left, work + study.runs_left * typical
        return runs, work
