"""What each search has tried and chosen. Optuna's state is rebuilt from this and nothing else."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from hpcgnn.store.layout import Store
from hpcgnn.train.result import Steps

State = Literal["asked", "complete", "pruned", "diverged", "lost", "memory", "repeat"]
"""`asked` is running or was interrupted. `repeat` means that the space had nothing new left."""

_OPTIONAL = ("is_interim", "withdrawn")


@dataclass(kw_only=True)
class Trial:
    number: int
    params: dict[str, Any]
    """As Optuna drew them."""
    model: str
    settings: dict[str, Any]
    """What `params` mean, on top of the study's fixed settings."""
    run_id: str
    parameters: int
    state: State = "asked"
    steps: Steps = field(default_factory=list)
    """The intermediate values: the best validation score so far, at each epoch where it rose."""
    epochs_run: int = 0
    train_seconds: float = 0.0

    @property
    def score(self) -> float:
        return self.steps[-1][1]


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    budget: int
    choice: str | None
    """A run's id, unless no trial finished."""
    ensemble: str | None = None
    members: list[str] = field(default_factory=list)
    candidates: list[str] = field(default_factory=list)
    """The top trials, of which the ensemble took its `members`."""
    is_interim: bool = False
    """Whether time ran out first, so that it rests on the trials that had finished by then."""

    @property
    def run_ids(self) -> set[str]:
        return {run_id for run_id in (self.choice, self.ensemble) if run_id}


@dataclass(kw_only=True)
class StudyRecord:
    study_id: str
    name: str
    space: dict[str, Any]
    """The models, the fixed settings and the searched ones."""
    trials: list[Trial] = field(default_factory=list)
    conclusions: list[Conclusion] = field(default_factory=list)
    """One for each budget."""
    withdrawn: list[str] = field(default_factory=list)
    """The ensembles of interim conclusions that have been replaced. Their rows stay."""

    @classmethod
    def from_json(cls, *, trials: list[Any], conclusions: list[Any], **rest: Any) -> Self:
        return cls(
            trials=[Trial(**fields) for fields in trials],
            conclusions=[Conclusion(**fields) for fields in conclusions],
            **rest,
        )

    def conclusion(self, budget: int) -> Conclusion | None:
        return next((found for found in self.conclusions if found.budget == budget), None)

    def final_conclusion(self, budget: int) -> Conclusion | None:
        found = self.conclusion(budget)
        return None if found is None or found.is_interim else found

    def conclude(self, conclusion: Conclusion) -> None:
        if earlier := self.conclusion(conclusion.budget):
            self.conclusions.remove(earlier)
            if earlier.is_interim and earlier.ensemble:
                self.withdrawn.append(earlier.ensemble)
        self.conclusions.append(conclusion)

    def trial_of(self, run_id: str | None) -> Trial | None:
        return next((trial for trial in self.trials if trial.run_id == run_id), None)

    def spent(self, budget: int) -> int:
        return sum(trial.state != "asked" for trial in self.trials[:budget])

    def complete(self, budget: int) -> list[Trial]:
        """The finished ones of the first trials, best first, and the earlier on a tie."""
        finished = (trial for trial in self.trials[:budget] if trial.state == "complete")
        return sorted(finished, key=lambda trial: -trial.score)


def write_study(store: Store, record: StudyRecord) -> None:
    """A study that time never cut short is written without the fields for that."""

    def present(items: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in items if value or name not in _OPTIONAL}

    store.write_record("studies", record.study_id, asdict(record, dict_factory=present))


def withdrawn_ensembles(store: Store) -> set[str]:
    studies = read_studies(store).values()
    standing = {conclusion.ensemble for study in studies for conclusion in study.conclusions}
    return {run_id for study in studies for run_id in study.withdrawn} - standing


def read_studies(store: Store, study_id: str = "*") -> dict[str, StudyRecord]:
    records = store.read_records("studies", StudyRecord.from_json, study_id)
    return {record.study_id: record for record in records}
