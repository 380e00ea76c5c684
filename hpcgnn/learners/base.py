"""What every learner and every fitted model offers."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, Self
from zipfile import BadZipFile

import numpy as np

from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import atomic_write
from hpcgnn.task.calibration import log_probabilities
from hpcgnn.task.task import Task
from hpcgnn.train.result import History, Pruned, Suspended

if TYPE_CHECKING:
    from hpcgnn.train.loop import Control
    from hpcgnn.train.settings import Settings

type State = dict[str, Any]
"""Arrays, fitted models and JSON's values, in lists and dicts."""

_FORMAT_VERSION = 1
_INDEX = "model.json"


class Learner(Protocol):
    def fit(self, task: Task, control: "Control | None" = None) -> "Trained | Pruned | Suspended":
        """Only a `control` can prune or suspend it."""


class WrappedLearner(Protocol):
    """A run's learner as its method sees it."""

    model: str
    settings: "Settings"

    def fit(self, task: Task, **changes: Any) -> "Trained":
        """A model trained from scratch, with `changes` to the run's settings."""


class Method(Protocol):
    def fit(self, learner: WrappedLearner, task: Task) -> "Trained":
        """One of the models that `learner.fit` gave.

        It runs on every worker, and again when a run resumes, so it must make the same calls each
        time: whatever it draws at random comes from `task.seed`.
        """


class Fitted(ABC):
    @property
    @abstractmethod
    def probabilities(self) -> np.ndarray:
        """[nodes, classes] for the graph of the task that it was fitted on. They are not saved."""

    @abstractmethod
    def predict_proba(self, graph: Graph) -> np.ndarray:
        """[nodes, classes] for any graph with the same features. No label is read."""

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Its arrays by number, and a JSON index that says where each belongs."""
        arrays: dict[str, np.ndarray] = {}

        def encode(value: Fitted | np.ndarray) -> State:
            if isinstance(value, np.ndarray):
                arrays[key := str(len(arrays))] = value
                return {"$array": key}
            return value.described()

        index = json.dumps({"format_version": _FORMAT_VERSION, "model": self}, default=encode)
        return arrays | {_INDEX: np.frombuffer(index.encode(), np.uint8)}

    def described(self) -> State:
        module = type(self).__module__.removeprefix(f"{__package__}.")
        return {"$class": f"{module}:{type(self).__name__}", "state": self.state()}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray], *, trust_plug_ins: bool = False) -> "Fitted":
        def decode(value: State) -> Any:
            if "plug_in" in value and not trust_plug_ins:
                raise HpcgnnError(
                    f"The model would import and run {value['plug_in']}. "
                    "If you trust it, load it with trust_plug_ins=True."
                )
            if "$array" in value:
                return arrays[value["$array"]]
            if "$class" in value:
                return _fitted_class(value["$class"]).from_state(value["state"])
            return value

        index = arrays[_INDEX].tobytes()
        if json.loads(index)["format_version"] > _FORMAT_VERSION:
            raise HpcgnnError("The model was saved by a newer hpcgnn. Upgrade this one.")
        return json.loads(index, object_hook=decode)["model"]

    def save(self, path: Path | str) -> None:
        """As an npz archive, without pickle."""
        with atomic_write(Path(path), scratch=Path(path).parent) as file:
            np.savez(file, allow_pickle=False, **self.to_arrays())

    @staticmethod
    def load(path: Path | str, *, trust_plug_ins: bool = False) -> "Fitted":
        try:
            with Path(path).open("rb") as file, np.load(file) as arrays:
                return Fitted.from_arrays(arrays, trust_plug_ins=trust_plug_ins)
        except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile) as error:
            raise HpcgnnError(f"Cannot load a model from {path}: {error}") from error


class Trained(Fitted):
    """A single model. It has a `history` when a learner has just made it, and none once loaded."""

    history: History

    @property
    def probabilities(self) -> np.ndarray:
        return self.history.probabilities

    def embeddings(self, graph: Graph) -> np.ndarray:
        """A row for each node. A model without hidden layers gives its log probabilities."""
        return log_probabilities(self.predict_proba(graph)).astype(np.float32)


def _fitted_class(name: str) -> type[Fitted]:
    """A file chooses among this package's fitted models, and can reach nothing else."""
    with suppress(ImportError, AttributeError):
        if re.fullmatch(r"\w+:\w+", name):
            found = resolve_name(f"{__package__}.{name}")
            if isinstance(found, type) and issubclass(found, Fitted):
                return found
    raise HpcgnnError(f"The saved model is a {name!r}, which this hpcgnn does not know.")


def check_features(graph: Graph, features: int) -> None:
    if (given := graph.features.shape[1]) != features:
        raise HpcgnnError(f"The model takes {features} features, and the graph has {given}.")
