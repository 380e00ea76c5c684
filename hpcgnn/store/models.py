"""The fitted models that a store keeps, and for how long it keeps them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.learners.base import Fitted, State, Trained
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.artifacts import artifact_path, read_artifact
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import read_plans
from hpcgnn.store.studies import StudyRecord, read_studies
from hpcgnn.train.result import Artifact


@dataclass(frozen=True, eq=False)
class StoredModel(Fitted):
    """A run's model. Its probabilities are kept beside it, so most uses never load its weights."""

    store: Store
    run: RunSpec

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._read("probabilities")["probabilities"]

    @cached_property
    def loaded(self) -> Trained:
        # The run's id vouches for the source of its plug-in.
        model = Fitted.from_arrays(self._read("model"), trust_plug_ins=bool(self.run.plug_in))
        assert isinstance(model, Trained)
        return model

    def predict_proba(self, graph: Graph) -> np.ndarray:
        return self.loaded.predict_proba(graph)

    def state(self) -> State:
        return self.loaded.state()

    def described(self) -> State:
        return self.loaded.described()

    def has(self, *kinds: Artifact) -> bool:
        return all(read_artifact(self.store, self.run.run_id, kind) for kind in kinds)

    def _read(self, kind: Artifact) -> dict[str, np.ndarray]:
        if (arrays := read_artifact(self.store, self.run.run_id, kind)) is None:
            raise HpcgnnError(f"The store lost the {kind} of {self.run} meanwhile. Run this again.")
        return arrays


def discard_unneeded(store: Store, run_ids: Collection[str]) -> None:
    """Delete those artifacts of these runs that no study and no plan of the store needs."""
    needed = {(run_id, "embeddings") for plan in read_plans(store) for run_id in plan.run_ids}
    needed.update(*map(_needed_by, read_studies(store).values()))
    for kind in _KINDS:
        for run_id in run_ids:
            if (run_id, kind) not in needed:
                artifact_path(store, run_id, kind).unlink(missing_ok=True)


_KINDS: tuple[Artifact, ...] = ("probabilities", "model", "embeddings")


def _needed_by(study: StudyRecord) -> set[tuple[str, str]]:
    needed: set[tuple[str, str]] = set()
    for conclusion in study.conclusions:
        # A larger budget builds its ensemble from these candidates and its own new trials.
        needed |= {(run_id, "probabilities") for run_id in conclusion.candidates}
        needed |= {(run_id, k) for run_id in conclusion.members for k in ("probabilities", "model")}
        needed |= {(conclusion.choice, kind) for kind in _KINDS if conclusion.choice}
    concluded = max((conclusion.budget for conclusion in study.conclusions), default=0)
    undecided = (t for t in study.trials[concluded:] if t.state in ("asked", "complete"))
    return needed | {(trial.run_id, kind) for trial in undecided for kind in _KINDS}
