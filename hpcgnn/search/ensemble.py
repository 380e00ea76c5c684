"""The average of several runs' class probabilities, scored and stored as a result of its own."""

from collections.abc import Sequence

import numpy as np

from hpcgnn.data.cache import DataCache
from hpcgnn.plan.spec import RunSpec, stable_hash
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs
from hpcgnn.store.schema import write_ensemble
from hpcgnn.task.evaluation import evaluate
from hpcgnn.task.task import make_task


def ensemble_id(members: Sequence[RunSpec]) -> str:
    return stable_hash(["ensemble", sorted(member.run_id for member in members)])


def store_ensemble(members: Sequence[RunSpec], store: Store, data: DataCache) -> list[RunSpec]:
    """Store the ensemble, or return the members whose probabilities must first be trained again."""
    first, lacking = members[0], []
    total = np.zeros((first.dataset.size.nodes, first.dataset.size.classes))
    for member in members:
        if (artifact := read_artifact(store, member.run_id, "probabilities")) is None:
            lacking.append(member)
        else:
            total += artifact["probabilities"]
    if lacking:
        return lacking
    graph = data.load(first.dataset)
    task = make_task(graph, first.settings, first.seed)
    evaluation = evaluate(task, task.test_of(graph), total / len(members))
    rows = [read_runs(store, among=[member.run_id]).row(0, named=True) for member in members]
    write_ensemble(store, ensemble_id(members), rows, evaluation)
    return []
