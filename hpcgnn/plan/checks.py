"""Checking runs and searches while they are planned. Only plug-ins make this need torch."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.train.plug_ins import PlugInFailed

_DRAWS = 200


def check_run(run: RunSpec) -> None:
    for role, plug_in in run.plug_in_roles.items():
        from hpcgnn.train.plug_in_checks import try_plug_in

        try_plug_in(plug_in, role, run.settings, run.dataset.size)


def check_study(spec: StudySpec) -> list[RunSpec]:
    """Some valid runs of the search: those at both ends of its ranges, and one for each plug-in."""
    runs: list[RunSpec] = []
    errors, untried = [], set(spec.plug_ins)
    for drawer in islice(_drawers(), _DRAWS):
        try:
            run = spec.run(*spec.space.draw(drawer))
            names = {plug_in.name for plug_in in run.plug_ins}
            if not runs or drawer.end is not None or names & untried:
                check_run(run)
                runs.append(run)
                untried -= names
        except PlugInFailed:
            raise
        except HpcgnnError as error:
            errors.append(error)
        if runs and drawer.end != 0 and not untried:
            break
    if not runs:
        raise HpcgnnError(f"The search {spec} has no valid model. {errors[0]}")
    return runs


class Drawer:
    """Stands in for an Optuna trial. It takes one end of everything, or else draws at random."""

    def __init__(self, end: int | None, seed: int = 0, given: Mapping[str, Any] = {}) -> None:
        self.end, self._random, self._drawn = end, random.Random(seed), dict(given)

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        choice = self._random.choice(choices) if self.end is None else choices[self.end]
        return self._drawn.setdefault(name, choice)

    def suggest_int(self, name: str, low: int, high: int, *, step: int, log: bool) -> int:
        return self.suggest_categorical(name, range(low, high + 1, step))

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None, log: bool
    ) -> float:
        return self.suggest_categorical(name, (low, high))


def _drawers() -> Iterator[Drawer]:
    yield from (Drawer(end=0), Drawer(end=-1))
    yield from (Drawer(None, seed) for seed in count())
