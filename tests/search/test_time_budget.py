from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.cluster.events import Ended, Progress
from hpcgnn.cluster.schedule import Schedule
from hpcgnn.data.cache import DataCache
from hpcgnn.errors import HpcgnnError
from hpcgnn.predict.choice import Choice
from hpcgnn.search.stored import best_first
from hpcgnn.train.result import Suspended
from tests.search.test_search import SEARCH as STRONG_START
from tests.search.test_search import history, interrupt_after, study_of
from tests.support import TINY, hpcgnn, launch_here, stored_runs

SEARCH = STRONG_START.replace("lr = 0.02", "lr = 0.001")
"""Its first trial is poor, so that an early ensemble is not the last."""
INSTANT = 1e-9


def launch_until(monkeypatch, trials, **options):
    """Time runs out three epochs after that many trials have ended."""
    outcomes, now = [], [0.0]
    original = Schedule.__init__

    def with_clock(self, *arguments, shared, deadline, **rest):
        shared.claims.clock = lambda: now[0]
        original(self, *arguments, shared=shared, deadline=1, **rest)

    def listen(event):
        if isinstance(event, Ended):
            outcomes.append(event.outcome)
        elif isinstance(event, Progress) and len(outcomes) >= trials:
            now[0] += 2 * any(running.epoch == 3 for running in event.running)

    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "__init__", with_clock)
        return launch_here(SEARCH, listen, time_budget=1, **options), outcomes


@pytest.mark.slow
def test_a_search_that_time_cuts_short_is_usable_and_ends_as_an_unbroken_one(monkeypatch):
    for more, spent in [(1, 1), (4, 5)]:
        ended, outcomes = launch_until(monkeypatch, more)
        study = study_of(ended)
        (interim,) = study.conclusions
        assert (study.spent(8), outcomes[-1]) == (spent, Suspended(3))
        assert ended.is_usable and not ended.is_complete
        assert {interim.choice, interim.ensemble} <= set(stored_runs()["run_id"])
        assert {interim.choice, *interim.members} <= {t.run_id for t in study.complete(8)}
        assert api.tables("results").frames
    assert not api.plan("grid.toml").is_usable

    resumed, unbroken = launch_here(SEARCH), launch_here(SEARCH, out="unbroken")
    assert resumed.is_complete and history(study_of(resumed)) == history(study_of(unbroken))
    assert study_of(resumed).conclusions == study_of(unbroken).conclusions
    assert len(stored_runs().filter(model="ensemble")) > 1

    offered = []

    def recording(runs, *rest):
        offered.append(set(runs["run_id"]))
        return best_first(runs, *rest)

    monkeypatch.setattr("hpcgnn.predict.choice.best_first", recording)
    for launch in (resumed, unbroken):
        Choice.find(launch.store, DataCache.default(), launch.sweep.plan.datasets[TINY], None)
    assert offered[0] == offered[1]


@pytest.mark.slow
def test_every_study_gets_a_result_before_other_runs_however_short_the_time():
    grid = SEARCH.replace("[search", "[experiments.search").replace(
        "[experiments.search]",
        '[[experiments]]\nname = "a"\n[[experiments]]\nname = "b"\n[experiments.search]',
    )
    ended = launch_here(grid, seeds=[0, 1], time_budget=INSTANT)
    assert [study.spent(8) for study in ended.contents.studies.values()] == [1, 1]
    assert len(ended.interim) == 2 and ended.tally.missing == 4 and not ended.is_usable


@pytest.mark.slow
def test_studies_take_turns(monkeypatch):
    ended, _ = launch_until(monkeypatch, 4, seeds=[0, 1])
    assert [study.spent(8) for study in ended.contents.studies.values()] == [2, 2]


def test_an_interrupt_within_the_budget_leaves_a_choice():
    with pytest.raises(KeyboardInterrupt):
        launch_here(SEARCH, interrupt_after(1), time_budget=60)
    assert api.plan("grid.toml").interim


@pytest.mark.parametrize("minutes", [0, -1, float("nan"), "5m"])
def test_a_budget_is_a_positive_number(minutes):
    with pytest.raises(HpcgnnError, match="time budget in minutes must be a number above 0"):
        api.plan("best", datasets=[TINY], time_budget=minutes)


def test_a_job_is_given_the_budget():
    assert "--time-budget=2.5" in api.plan("best", datasets=[TINY], time_budget=2.5).options


@pytest.mark.slow
def test_the_command_stops_on_ray_and_succeeds():
    Path("grid.toml").write_text(SEARCH)
    done = hpcgnn("launch", "--grid", "grid.toml", "--time-budget", "0.001")
    assert "1/8" in done.stdout and "1 of 1 study (1 cut short) is in the store" in done.stdout
