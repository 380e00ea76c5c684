"""How many trials a search gets on a graph, where it is given minutes.

It follows from the graph's size alone, so every machine plans the same search.
"""

from contextlib import suppress
from statistics import fmean

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.checks import Drawer
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.search import StudySpec
from hpcgnn.task.traits import Traits

FEWEST_TRIALS = 10
_WORK_A_MINUTE = 60 * 45e9
"""Of one core with AVX2, in the units of `Cost.work`."""
_EPOCHS_A_PATIENCE = 4


def affordable_trials(spec: StudySpec) -> int:
    """If each costs as much as the mean recipe."""
    search, costs = spec.search, []
    if search.minutes is None:
        return search.trials
    for params in spec.first_params(Traits.of(spec.dataset.size)):
        with suppress(HpcgnnError):
            run = spec.run(*spec.space.draw(Drawer(end=0, given=params)))
            epochs, patience = run.settings.epochs, run.settings.patience
            share = min(1, _EPOCHS_A_PATIENCE * (patience or epochs) / epochs)
            costs.append(estimate(run).work * share)
    cost = fmean(costs or [estimate(spec.typical_run).work])
    return min(search.trials, max(FEWEST_TRIALS, int(search.minutes * _WORK_A_MINUTE / cost)))
