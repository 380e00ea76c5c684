"""Which fitted models a store keeps."""

from pathlib import Path

from hpcgnn import api, execute
from hpcgnn.store.studies import read_studies
from tests.support import BRIEF, TINY, launch_here


def search(rules, trials=4):
    space = "space.lr = [1e-9, 0.003, 0.02, 0.05]"
    grid = f"search = {{ prune = false, tolerance = 0, {space}, {rules} }}"
    settings = {key: BRIEF[key] for key in ("hidden", "head_hidden")}
    settings |= {"epochs": 15, "trials": trials, "threads": 1}
    ended = launch_here(grid, datasets=[TINY], models=["gcn"], settings=settings)
    ((study_id, _),) = ended.sweep.studies
    return read_studies(ended.store)[study_id].conclusion(trials)


def kept(kind):
    return {path.name.split(".")[0] for path in Path("results/artifacts").glob(f"*.{kind}.npz")}


def test_a_study_keeps_the_weights_of_its_choice_and_members_alone():
    conclusion = search("ensemble = 4")
    assert kept("probabilities") == set(conclusion.candidates)
    assert kept("model") == {conclusion.choice, *conclusion.members} < kept("probabilities")


def test_a_study_deletes_nothing_that_another_study_or_a_plan_needs():
    api.train(TINY, "gcn", settings=BRIEF | {"epochs": 15, "lr": 1e-9})
    pictured = kept("embeddings")
    assert len(pictured) == 1
    search("ensemble = 3")
    files = set(Path("results/artifacts").iterdir())
    search("ensemble = 1")
    assert set(Path("results/artifacts").iterdir()) == files and pictured < kept("embeddings")


def test_a_study_that_is_still_running_keeps_its_trials_models(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hpcgnn.search.trials.Trials.conclude", lambda _: [])
        assert search("ensemble = 4") is None
    search("ensemble = 1")
    assert len(kept("probabilities")) == len(kept("model")) == 4


def test_a_large_trial_keeps_its_probabilities_and_is_trained_again_for_its_weights(monkeypatch):
    monkeypatch.setattr(execute, "_LARGEST_MODEL_OF_A_TRIAL", 100)
    conclusion = search("ensemble = 0")
    assert (kept("probabilities"), kept("model")) == ({conclusion.choice}, set())
    events = []
    assert api.Predictor(TINY, on_event=events.append).weights()
    assert "was trained again for its weights (val " in str(events)
