import json
import math
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest

from hpcgnn import api, execute
from hpcgnn.cluster.events import Ended, ignore
from hpcgnn.cluster.executor import Executor
from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError
from hpcgnn.search.sampler import first_trials
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.task.splits import random_split
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.support import TINY, launch_here, stored_runs

HEAD = f"""
datasets = ["{TINY}"]
models = ["gcn", "sage"]
[settings]
trials = 8
epochs = 30
head_hidden = 8
threads = 1
"""
SEARCH = f"""{HEAD}
[search]
across_models = true
ensemble = 3
prune_after = 5
first = [{{ model = "gcn", hidden = [16, 16], lr = 0.02, norm = "none" }}]
[search.space]
hidden = {{ layers = [1, 2], width = {{ low = 4, high = 32, step = 4 }} }}
lr = {{ low = 0.001, high = 0.1, log = true }}
norm = ["none", "layer"]
"""


@pytest.fixture
def trained(monkeypatch):
    """The settings of every training that has begun."""
    begun = []

    def counting_fit(graph, model, settings, *args, **kwargs):
        begun.append((model, settings))
        return fit(graph, model, settings, *args, **kwargs)

    monkeypatch.setattr(execute, "fit", counting_fit)
    return begun


def study_of(ended):
    (study,) = ended.contents.studies.values()
    return study


def history(study):
    """All that a study did, without the ids and times."""
    numbers = {trial.run_id: trial.number for trial in study.trials}
    last = study.conclusions[-1]
    return (
        [(trial.model, trial.settings, trial.state, trial.steps) for trial in study.trials],
        [numbers[run_id] for run_id in (last.choice, *last.members)],
    )


def interrupt_after(count):
    endings = []

    def listen(event):
        endings.extend([event] * isinstance(event, Ended))
        if len(endings) == count and not isinstance(event, Ended):
            raise KeyboardInterrupt

    return listen


def test_scrambled_test_labels_change_no_trial_and_no_choice(data, small_graph):
    labels, test = small_graph.labels.copy(), random_split(small_graph, 0).test
    labels[test] = np.random.default_rng(0).integers(3, size=len(test))
    data.add("scrambled", replace(small_graph, labels=labels))
    clean, scrambled = (
        study_of(launch_here(SEARCH, datasets=[name], settings={"trials": 14}))
        for name in (TINY, "scrambled")
    )
    assert history(clean) == history(scrambled)
    assert {trial.state for trial in clean.trials} == {"complete", "pruned"}
    ensembles = stored_runs().filter(model="ensemble")
    assert ensembles["predictions"].n_unique() == 1
    assert ensembles["test_accuracy"].n_unique() == 2


@pytest.mark.slow
def test_an_interrupted_study_ends_as_an_undisturbed_one_and_can_grow(trained):
    with pytest.raises(KeyboardInterrupt):
        launch_here(SEARCH, on_event=interrupt_after(3))
    assert len(trained) == 3
    resumed = study_of(launch_here(SEARCH))
    assert len(resumed.trials) == len(trained) == 8
    assert launch_here(SEARCH).is_complete
    grown = study_of(launch_here(SEARCH, settings={"trials": 12}))
    assert len(grown.trials) == len(trained) == len(set(trained)) == 12
    assert [conclusion.budget for conclusion in grown.conclusions] == [8, 12]
    assert history(grown) == history(
        study_of(launch_here(SEARCH, settings={"trials": 12}, out="b"))
    )


@pytest.mark.slow
def test_parallel_trials_give_one_study_whatever_ends_first(data):
    Path("grid.toml").write_text(SEARCH.replace("ensemble = 3", "ensemble = 3\nparallel = 3"))

    def run(cpus, pick):
        planned = api.plan("grid.toml", settings={"trials": 12}, out=f"{cpus}-{pick}")
        machine, store = Machine(cpus=cpus, memory=1 << 40), planned.store
        env = RunEnvironment(store, data)
        executor = Executor(requests=[], studies=planned.to_search, at_once=3, env=env)
        schedule = executor.schedule([machine], ignore)
        running, most = [], 0
        while running := running + list(iter(schedule.take, None)):
            most = max(most, len(running))
            job = running.pop(pick)
            schedule.end(job, execute.execute(job.request, env, ignore))
        assert (schedule.is_over, most) == (True, min(cpus, 3))
        return history(study_of(api.plan("grid.toml", settings={"trials": 12}, out=store.root)))

    assert run(1, 0) == run(8, 0) == run(8, -1)


@pytest.mark.slow
def test_a_rebuilt_study_beats_random_search_on_a_known_optimum(monkeypatch, small_graph):
    def objective(lr, dropout):
        return 1 / (1 + math.log10(lr / 0.01) ** 2 + 16 * (dropout - 0.3) ** 2)

    template = fit(small_graph, "gcn", Settings(hidden=(2,), epochs=1))

    def made_up_fit(graph, model, settings, *_, **__):
        return replace(
            template, curves={"val_accuracy": [objective(settings.lr, settings.dropout)]}
        )

    monkeypatch.setattr(execute, "fit", made_up_fit)
    grid = f"""{HEAD}[search.space]
lr = {{ low = 1e-6, high = 1, log = true }}
dropout = {{ low = 0, high = 0.9 }}"""
    regrets = []
    for seed in range(10):
        options = {"models": ["gcn"], "seeds": [seed], "settings": {"trials": 30}, "out": str(seed)}
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                launch_here(grid, on_event=interrupt_after(7), **options)
        regrets.append(1 - study_of(launch_here(grid, **options)).complete(30)[0].score)
    rng = np.random.default_rng(0)
    draws = np.vectorize(objective)(
        10 ** rng.uniform(-6, 0, (999, 30)), rng.uniform(0, 0.9, (999, 30))
    )
    assert np.mean(regrets) < np.mean(1 - draws.max(axis=1)) / 2


@pytest.mark.slow
def test_a_pruned_trial_is_no_run_and_small_models_are_spared():
    ended = launch_here(SEARCH, settings={"trials": 20})
    study, stored = study_of(ended), set(stored_runs()["run_id"])
    pruned = [trial for trial in study.trials if trial.state == "pruned"]
    assert pruned
    assert stored == {t.run_id for t in study.complete(20)} | {study.conclusions[0].ensemble}
    for trial in pruned:
        assert 5 <= trial.epochs_run < 30
        before = study.complete(trial.number)
        comparable = [t.parameters for t in before if t.score > before[0].score - 0.00501]
        assert trial.parameters >= min(comparable)


def test_the_ensemble_averages_the_top_trials_on_validation(small_graph):
    ended = launch_here(SEARCH)
    runs, (conclusion,) = stored_runs(), study_of(ended).conclusions
    (row,) = runs.filter(model="ensemble").to_dicts()
    members = json.loads(row["settings_json"])["members"]
    singles = runs.filter(runs["model"] != "ensemble")
    top = singles.filter(singles["run_id"].is_in(members))
    candidates = singles.filter(singles["run_id"].is_in(conclusion.candidates))
    assert sorted(candidates["val_accuracy"]) == sorted(singles["val_accuracy"])[-3:]
    assert members[0] == conclusion.candidates[0] and {*members} <= {*conclusion.candidates}
    assert (row["run_id"], members) == (conclusion.ensemble, conclusion.members)

    each = [read_artifact(ended.store, key, "probabilities")["probabilities"] for key in members]
    assert each[0].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (
        each[0].argmax(axis=1).tolist() == top.filter(run_id=members[0])["predictions"][0].to_list()
    )
    predictions, test = np.mean(each, axis=0).argmax(axis=1), random_split(small_graph, 0).test
    assert row["predictions"] == predictions.tolist()
    assert row["test_accuracy"] == np.mean(predictions[test] == small_graph.labels[test])
    assert len(list(Path("results/artifacts").glob("*probabilities*"))) == 3
    pictured = [path.name for path in Path("results/artifacts").glob("*embeddings*")]
    assert pictured == [f"{conclusion.choice}.embeddings.npz"]


def test_lost_artifacts_and_rows_are_trained_again():
    before = study_of(launch_here(SEARCH))
    shutil.rmtree("results/artifacts")
    for run_id in before.conclusions[0].run_ids:
        Path(f"results/runs/{run_id}.parquet").write_text("damaged")
    ended = launch_here(SEARCH)
    assert ended.is_complete
    assert history(study_of(ended)) == history(before)


def test_a_small_space_and_a_grid_s_runs_are_trained_once(trained):
    grid = f"""{HEAD}
[[experiments]]
name = "plain"
settings = {{ hidden = [8] }}
[[experiments]]
name = "search"
search = {{ prune = false, space = {{ hidden = [[4], [8], [4, 4]] }} }}"""
    study = study_of(launch_here(grid, models=["gcn"]))
    assert Counter(trial.state for trial in study.trials) == {"complete": 3, "repeat": 5}
    assert len(trained) == 3


def test_a_diverged_trial_spends_budget_and_fails_nothing():
    grid = f"{HEAD}hidden = [4, 4]\n[search.space]\nlr = [1e30, 0.01]"
    ended = launch_here(grid, models=["gcn"], settings={"trials": 2})
    assert sorted(trial.state for trial in study_of(ended).trials) == ["complete", "diverged"]
    assert ended.is_complete
    assert not Path("results/failures").exists()
    assert not launch_here(grid, models=["gcn"], settings={"lr": 1e30}).is_complete


def test_an_error_halts_a_study_without_spending_its_budget(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(execute, "fit", lambda *_, **__: 1 / 0)
        halted = launch_here(SEARCH)
    assert not halted.is_complete
    assert study_of(halted).spent(8) == 0
    assert "ZeroDivisionError" in str(*halted.contents.failures.values())
    assert launch_here(SEARCH).is_complete


def test_a_study_whose_objective_is_undefined_halts_and_says_why(data, small_graph):
    labels = small_graph.labels.copy()
    labels[random_split(small_graph, 0).val] = 0
    data.add("lopsided", replace(small_graph, labels=labels))
    events, options = [], {"settings": {"objective": "roc_auc"}}
    ended = launch_here(SEARCH, events.append, datasets=["lopsided"], **options)
    assert not ended.is_complete
    assert any("class" in str(event) and "validation nodes" in str(event) for event in events)


@pytest.mark.slow
def test_a_study_prunes_alike_whatever_the_store_holds(trained):
    options = {"settings": {"trials": 14}}
    fresh = study_of(launch_here(SEARCH, **options))
    pruned = [trial for trial in fresh.trials if trial.state == "pruned"]
    assert pruned
    for trial in pruned:
        settings = fresh.space["fixed"] | trial.settings | {"threads": 1}
        api.train(TINY, trial.model, settings=settings, out="filled")
    trained.clear()
    filled = study_of(launch_here(SEARCH, out="filled", **options))
    assert history(filled) == history(fresh)
    assert [t.epochs_run for t in filled.trials] == [t.epochs_run for t in fresh.trials]
    assert len(trained) == 14 - len(pruned)


@pytest.mark.parametrize(
    ("fixed", "searched"),
    [
        ({}, "label_noise = [0, 0.4]"),
        ({"label_noise": 0.2}, 'label_noise_kind = ["uniform", "pair"]'),
    ],
)
def test_label_noise_is_searched_only_while_validation_labels_stay_the_same(fixed, searched):
    Path("grid.toml").write_text(SEARCH + searched)
    assert api.plan("grid.toml", settings=fixed).to_search
    with pytest.raises(HpcgnnError, match=f"{searched.split()[0]} cannot be searched"):
        api.plan("grid.toml", settings=fixed | {"label_noise_on_val": True})


def test_the_width_search_begins_with_the_papers_classes():
    (spec,) = api.plan("full", datasets=["cora"], models=["sage"], seeds=[0]).to_search
    first = first_trials(spec)
    assert [trial.settings["head_hidden"] for trial in first] == [700, 1700, 2000]
    (table_1,) = api.plan("paper", datasets=["cora"], models=["sage"], seeds=[0]).sweep.runs
    assert first[2].run_id == table_1


def test_set_fixes_a_searched_setting():
    study = study_of(launch_here(SEARCH, settings={"lr": 0.05, "trials": 3}, models=["tag"]))
    assert all("lr" not in trial.params for trial in study.trials)
    assert set(stored_runs().select("model", "lr").iter_rows()) == {
        ("tag", 0.05),
        ("ensemble", 0.05),
    }


@pytest.mark.slow
def test_best_runs_on_an_unseen_graph():
    options = {"trials": 20, "epochs": 3, "objective": "macro_f1", "split": "stratified"}
    ended = launch_here(
        Path(__file__).parents[2].joinpath("tuning/best.toml").read_text(),
        datasets=[TINY],
        settings=options,
    )
    assert ended.is_complete
    singles = stored_runs().filter(stored_runs()["model"] != "ensemble")
    chosen = singles.filter(run_id=study_of(ended).conclusions[0].choice)
    assert chosen["val_macro_f1"][0] == singles["val_macro_f1"].max()


@pytest.mark.slow
def test_exported_studies_open_in_optuna():
    study = study_of(launch_here(SEARCH))
    assert api.export_studies(to="studies.db") == 1
    with pytest.raises(HpcgnnError, match="exists"):
        api.export_studies(to="grid.toml")
    exported = optuna.load_study(study_name=None, storage="sqlite:///studies.db")
    assert [trial.params for trial in exported.trials] == [trial.params for trial in study.trials]
    assert exported.best_value == pytest.approx(study.complete(8)[0].score)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\nnorm =", "\nnrom =", "Did you mean 'norm'"),
        ("\nnorm =", "\nsplit =", "split cannot be searched"),
        ("low = 0.001", "low = 1", "low no greater than high"),
        ("log = true", "lg = true", "Did you mean 'log'"),
        ("step = 4", "step = 5", "must lead from low to high"),
        ("lr = 0.02", "lr = 0.5", "lr of recipe 1 lies outside"),
        ("layers = [1, 2]", "layers = 0", "hidden.layers must be a whole number"),
        ('model = "gcn"', "model = 1", "Unknown model '1'"),
        ("trials = 8", "trials = 0", "trials must be a whole number"),
        ("ensemble = 3", "ensembel = 3", "Did you mean 'ensemble'"),
    ],
)
def test_a_bad_search_is_explained(old, new, message):
    with pytest.raises(HpcgnnError, match=message):
        launch_here(SEARCH.replace(old, new))
