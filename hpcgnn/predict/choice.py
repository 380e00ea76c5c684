"""Which of a store's results predicts. Only validation scores decide."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from hpcgnn.data.cache import DataCache
from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.defaults import DataDefaults
from hpcgnn.plan.spec import RunSpec
from hpcgnn.search.stored import COLUMNS, best_first
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs
from hpcgnn.store.studies import withdrawn_ensembles


class FinishedRun(NamedTuple):
    run: RunSpec
    best_epoch: int


@dataclass(frozen=True)
class Choice:
    members: list[FinishedRun]
    """One run, or an ensemble's runs with the best on validation first."""
    network: FinishedRun | None
    """The best neural network among them, or else among the other results. Trees are none."""

    @classmethod
    def find(cls, store: Store, data: DataCache, dataset: Dataset, seed: int | None) -> Self:
        runs = read_runs(store, [*COLUMNS, "best_epoch"])
        runs = runs.filter(~runs["run_id"].is_in(withdrawn_ensembles(store)))
        rows = {row["run_id"]: row for row in runs.iter_rows(named=True)}
        ranked = list(best_first(runs, dataset, DataDefaults(dataset, data.labels).values(), seed))

        def usable() -> Iterator[list[FinishedRun]]:
            for run_id in ranked:
                ids = json.loads(rows[run_id]["settings_json"]).get("members", [run_id])
                members = [member for key in ids if (member := _finished(rows[key], dataset))]
                if len(members) == len(ids):
                    yield members

        if members := next(usable(), None):
            networks = (one for result in usable() for one in result if one.run.record.is_network)
            return cls(members, next(networks, None))
        wanted, options = dataset.name, ["--datasets", dataset.name]
        if seed is not None:
            wanted, options = f"{wanted} and seed {seed}", [*options, "--seeds", str(seed)]
        if ranked:
            wanted += ", whose layer is as it was"
        options += ["--out", str(store.root)]
        raise HpcgnnError(
            f"{store.root} holds no run without noise for the present data of {wanted}. "
            f"Start with: hpcgnn launch --grid best {shlex.join(options)}"
        )

    def __str__(self) -> str:
        first, count = self.members[0].run, len(self.members)
        what = f"the ensemble of {count} models" if count > 1 else first.model
        return f"{what} of seed {first.seed}"


def _finished(row: dict[str, Any], dataset: Dataset) -> FinishedRun | None:
    """None for a run that cannot be made again, because its layer's source has changed."""
    settings = json.loads(row["settings_json"]) | {"workers": 1}
    run = RunSpec.of(dataset, row["model"], row["seed"], settings)
    return FinishedRun(run, row["best_epoch"]) if run.run_id == row["run_id"] else None
