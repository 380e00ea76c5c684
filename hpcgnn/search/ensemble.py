"""The average of a study's top trials, scored and stored as a result of its own."""

from collections.abc import Sequence

from hpcgnn.data.cache import DataCache
from hpcgnn.learners.ensemble import Ensemble, select_members
from hpcgnn.plan.spec import RunSpec, stable_hash
from hpcgnn.store.layout import Store
from hpcgnn.store.models import StoredModel
from hpcgnn.store.runs import read_runs
from hpcgnn.store.schema import write_ensemble
from hpcgnn.task.evaluation import evaluate
from hpcgnn.task.task import make_task


def ensemble_id(members: Sequence[RunSpec]) -> str:
    return stable_hash(["ensemble", sorted(member.run_id for member in members)])


def store_ensemble(candidates: Sequence[RunSpec], store: Store, data: DataCache) -> list[RunSpec]:
    """Store the ensemble of those that are fit to join it, and return them.

    The candidates come best first, and the store has their probabilities.
    """
    first, models = candidates[0], [StoredModel(store, run) for run in candidates]
    graph = data.load(first.dataset)
    task = make_task(graph, first.settings, first.seed)
    models = [models[number] for number in select_members(task, models)]
    evaluation = evaluate(task, task.test_of(graph), Ensemble.of(task, models).probabilities)
    members = [model.run for model in models]
    rows = [read_runs(store, among=[member.run_id]).row(0, named=True) for member in members]
    write_ensemble(store, ensemble_id(members), rows, evaluation)
    return members
