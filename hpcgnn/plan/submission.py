"""All that decides what a launch trains, in a form that a queued job can read back."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from hpcgnn.data.cache import DataCache
from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.expand import Sweep, expand
from hpcgnn.plan.grid import Grid, checked_with_launch_settings
from hpcgnn.plan.parts import Overrides
from hpcgnn.plan.spec import stable_hash
from hpcgnn.train.frozen_modules import FrozenModule, importing_from


@dataclass(frozen=True, kw_only=True)
class Submission:
    grid: Grid
    overrides: Overrides
    datasets: dict[str, Dataset]
    """What each name meant. A generated graph's name says all."""
    modules: dict[str, FrozenModule]
    """The user's own source behind the plug-ins."""
    work: str
    """A hash of the runs and studies that all this expanded to."""

    @classmethod
    def of(cls, grid: Grid, overrides: Overrides, sweep: Sweep) -> Self:
        plug_ins = {plug_in for run in sweep.runs.values() for plug_in in run.plug_ins}
        plug_ins.update(*(study.plug_ins.values() for study in sweep.studies.values()))
        return cls(
            grid=grid,
            overrides=Overrides(
                datasets=list(overrides.datasets or ()),
                models=list(overrides.models or ()),
                seeds=list(overrides.seeds or ()),
                settings=checked_with_launch_settings(overrides.settings),
            ),
            datasets={k: d for k, d in sweep.plan.datasets.items() if d.origin != "generated"},
            modules={name: module for p in plug_ins for name, module in p.modules.items()},
            work=_hash_of_work(sweep),
        )

    def expand(self, data: DataCache) -> Sweep:
        with importing_from(self.modules):
            sweep = expand(self.grid, self.overrides, data, known=self.datasets)
        if _hash_of_work(sweep) != self.work:
            raise HpcgnnError(
                "This job would train other runs than were submitted, because hpcgnn or an "
                "installed plug-in has changed since. Submit it again."
            )
        return sweep

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"grid": self.grid.model_dump(exclude_unset=True)}

    @classmethod
    def from_json(
        cls,
        *,
        grid: dict[str, Any],
        overrides: dict[str, Any],
        datasets: dict[str, Any],
        modules: dict[str, Any],
        work: str,
    ) -> Self:
        return cls(
            grid=Grid.model_validate(grid),
            overrides=Overrides(**overrides),
            datasets={name: Dataset.from_json(fields) for name, fields in datasets.items()},
            modules={name: FrozenModule(*fields) for name, fields in modules.items()},
            work=work,
        )


def _hash_of_work(sweep: Sweep) -> str:
    return stable_hash([sorted(sweep.runs), sorted(sweep.studies)])
