"""A dataset with its split, noise and metric. Models are compared only on one such problem."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hpcgnn.data.info import Dataset
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import NOISE_KINDS, TASK_SETTINGS, Settings, describe_settings

DEFAULTS = vars(Settings())

_OF_LABEL_NOISE = ("label_noise_kind", "label_noise_on_val")
_TITLES = {
    "cora": "Cora",
    "citeseer": "CiteSeer",
    "pubmed": "PubMed",
    "corafull": "CoraFull",
    "wikics": "WikiCS",
    "coauthor-cs": "Coauthor CS",
}


@dataclass(frozen=True)
class Problem:
    dataset: Dataset = field(compare=False)
    identity: tuple[str, str]
    """The dataset's name and fingerprint. Releases differ in what else they record of it."""
    changes: frozenset[tuple[str, Any]]
    """The task's settings that are not at their defaults."""

    @classmethod
    def of(cls, dataset: Dataset, settings: Mapping[str, Any]) -> Self:
        changes = {(k, v) for k, v in settings.items() if k in TASK_SETTINGS and v != DEFAULTS[k]}
        return cls(dataset, (dataset.name, dataset.fingerprint), frozenset(changes))

    def __getitem__(self, setting: str) -> Any:
        return dict(self.changes).get(setting, DEFAULTS[setting])

    def without(self, *settings: str) -> Self:
        return replace(self, changes=frozenset(c for c in self.changes if c[0] not in settings))

    @property
    def as_run(self) -> Self:
        """Without the settings that have no effect, so that equal problems compare equal."""
        return self if self["label_noise"] else self.without(*_OF_LABEL_NOISE)

    @property
    def clean(self) -> Self:
        return self.without(*NOISE_KINDS).as_run

    @property
    def metric(self) -> str:
        return METRICS[self["objective"]].title

    @property
    def overlap(self) -> float:
        """Test nodes over training nodes, by which a t-test allows for overlapping splits.

        It is 0 where the seeds share most of their test nodes anyway.
        """
        if self["split"] not in ("random", "stratified"):
            return 0
        train, _, test = self._shares
        return test / train if test <= train else 0

    @property
    def protocol(self) -> str:
        """The split and the noise in words."""
        shares = "/".join(f"{100 * share:.3g}" for share in self._shares)
        match self["split"]:
            case "given":
                words = ["the dataset's own split"]
            case "per_class":
                words = [f"random splits with {self['train_per_class']} training labels a class"]
            case kind:
                words = [f"{kind} {shares} splits"]
        if level := self["feature_noise"]:
            words.append(f"feature noise of {level:g}")
        if level := self["label_noise"]:
            noise = f"{100 * level:g}% {self['label_noise_kind']} noise"
            words.append(f"{noise} on the {self.noisy_labels} labels")
        return " and ".join(words)

    @property
    def noisy_labels(self) -> str:
        return "training and validation" if self["label_noise_on_val"] else "training"

    @property
    def _shares(self) -> tuple[float, float, float]:
        train, val = self["train_fraction"], self["val_fraction"]
        return train, val, round(1 - train - val, 9)


def problem_labels(problems: Iterable[Problem], datasets: list[Dataset]) -> dict[Problem, str]:
    """Each dataset's name, with whatever tells it from another problem of that name.

    `datasets` come in the order of their first launches, which numbers a dataset's versions.
    """
    namesakes: dict[str, list[Problem]] = defaultdict(list)
    for problem in dict.fromkeys(problems):
        namesakes[problem.dataset.name].append(problem)
    labels = {}
    for name, group in namesakes.items():
        shared = frozenset.intersection(*(problem.changes for problem in group))
        versions = list(dict.fromkeys(d.fingerprint for d in datasets if d.name == name))
        for problem in group:
            version = (
                f"version {versions.index(problem.dataset.fingerprint) + 1}" if versions[1:] else ""
            )
            labels[problem] = qualified(
                name, version, describe_settings(dict(problem.changes - shared))
            )
    return labels


def heading(label: str, problem: Problem, names: Mapping[str, str]) -> str:
    """A problem's label as a paper would print it. `names` are the grid's display names."""
    name = problem.dataset.name
    is_built_in = problem.dataset.origin == "built-in"
    title = _TITLES.get(name, name.replace("-", " ").title() if is_built_in else name)
    return names.get(name, title) + label.removeprefix(name)


def qualified(name: str, *details: str) -> str:
    return f"{name} ({text})" if (text := ", ".join(filter(None, details))) else name
