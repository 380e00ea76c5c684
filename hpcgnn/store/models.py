"""The fitted models that a store keeps, and for how long it keeps them."""

from collections.abc import Collection
from dataclasses import dataclass, field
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
    _arrays: dict[Artifact, dict[str, np.ndarray]] = field(default_factory=dict, repr=False)
    """What `has` has read, until it is used."""

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._take("probabilities")["probabilities"]

    @cached_property
    def loaded(self) -> Trained:
        # The run's id vouches for the source of its plug-in.
        model = Fitted.from_arrays(self._take("model"), trust_plug_ins=bool(self.run.plug_in))
        assert isinstance(model, Trained)
        return model

    def predict_proba(self, graph: Graph) -> np.ndarray:
        return self.loaded.predict_proba(graph)

    def state(self) -> State:
        return self.loaded.state()

    def described(self) -> State:
        return self.loaded.described()

    def has(self, *kinds: Artifact) -> bool:
        """Only reading an artifact shows that it is whole."""
        for kind in set(kinds) - self._arrays.keys():
            if not (arrays := read_artifact(self.store, self.run.run_id, kind)):
                return False
            self._arrays[kind] = arrays
        return True

    def _take(self, kind: Artifact) -> dict[str, np.ndarray]:
        if not self.has(kind):
            raise HpcgnnError(f"The store lost the {kind} of {self.run} meanwhile. Run this again.")
        return self._arrays.pop(kind)


def discard_unneeded(store: Store, run_ids: Collection[str]) -> None:
    """Delete those artifacts of these runs that no study and no plan of the store needs."""
    needed = {(run_id, "embeddings") for plan in read_plans(store) for run_id in plan.run_ids}
    needed.update(*map(_needed_by, read_studies(store).values()))
    for kind in _KINDS:
        for run_id in run_ids:
            if (run_id, kind) not in needed:
                artifact_path(store, run_id, kind).unlink(missing_ok=True)


def undecided_runs(store: Store) -> set[str]:
    """The trials whose artifacts their studies may yet delete."""
    return {run_id for study in read_studies(store).values() for run_id in _undecided(study)}


_KINDS: tuple[Artifact, ...] = ("probabilities", "model", "embeddings")


def _needed_by(study: StudyRecord) -> set[tuple[str, str]]:
    needed: set[tuple[str, str]] = set()
    for conclusion in study.conclusions:
        # A larger budget builds its ensemble from these candidates and its own new trials.
        needed |= {(run_id, "probabilities") for run_id in conclusion.candidates}
        needed |= {(run_id, k) for run_id in conclusion.members for k in ("probabilities", "model")}
        needed |= {(conclusion.choice, kind) for kind in _KINDS if conclusion.choice}
    return needed | {(run_id, kind) for run_id in _undecided(study) for kind in _KINDS}


def _undecided(study: StudyRecord) -> list[str]:
    concluded = max((c.budget for c in study.conclusions if not c.is_interim), default=0)
    return [t.run_id for t in study.trials[concluded:] if t.state in ("asked", "complete")]
