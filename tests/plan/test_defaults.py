"""Defaults that follow the data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from hpcgnn import api
from hpcgnn.cli import app, views
from hpcgnn.cluster.events import Notice
from hpcgnn.data.graph import TEST, TRAIN, VAL
from hpcgnn.errors import HpcgnnError
from hpcgnn.search.sampler import first_trials
from tests.support import BRIEF

NODES = np.arange(200)
BY_TIME = np.select([NODES < 100, NODES < 140], [TRAIN, VAL], TEST)
EVEN, RARE = NODES % 2, (NODES % 20 == 0).astype(int)


@pytest.fixture
def add(data, small_graph):
    def add(labels, *splits):
        given_splits = np.array(splits, np.int8).reshape(-1, len(NODES))
        names = tuple(map(str, range(labels.max() + 1)))
        graph = replace(small_graph, labels=labels, class_names=names, given_splits=given_splits)
        data.add("mine", graph)

    return add


def protocols(grid="demo", **options):
    sweep = api.plan(grid, datasets=["mine"], **options).sweep
    runs = [*sweep.runs.values(), *(study.typical_run for study in sweep.studies.values())]
    return {(run.settings.split, run.settings.objective) for run in runs}


@pytest.mark.parametrize("grid", ["demo", "best"])
@pytest.mark.parametrize(
    ("labels", "splits", "expected"),
    [
        (EVEN, [], ("random", "accuracy")),
        (EVEN, [BY_TIME], ("given", "accuracy")),
        (RARE, [], ("stratified", "average_precision")),
        (RARE, [BY_TIME], ("given", "average_precision")),
        (np.where(RARE, 2, EVEN), [], ("stratified", "average_precision")),
        (EVEN, [np.where(NODES < 100, TRAIN, TEST)], ("random", "accuracy")),
        # No validation node could have the rare class, so there would be nothing to rank.
        ((NODES < 3).astype(int), [], ("stratified", "accuracy")),
        ((NODES < 9).astype(int), [BY_TIME], ("given", "accuracy")),
    ],
)
def test_the_data_decides_what_is_not_asked_for(add, grid, labels, splits, expected):
    add(labels, *splits)
    assert protocols(grid) == {expected}


def test_what_is_asked_for_wins(add):
    add((NODES % 13 < 2).astype(int), BY_TIME)
    assert protocols(settings={"split": "random"}) == {("random", "average_precision")}
    assert protocols(settings={"objective": "accuracy"}) == {("given", "accuracy")}
    Path("grid.toml").write_text('models = ["gcn"]\nvary.split = ["random", "stratified"]')
    assert {split for split, _ in protocols("grid.toml")} == {"random", "stratified"}
    for unchanged in ("paper", "full"):
        assert protocols(unchanged) == {("random", "accuracy")}
    assert protocols("best", settings={"data_defaults": False}) == {("random", "accuracy")}
    with pytest.raises(HpcgnnError, match="data_defaults must be true or false"):
        protocols(settings={"data_defaults": "no"})


@pytest.mark.parametrize("labels", [EVEN, RARE])
def test_test_labels_have_no_say_where_the_split_is_given(add, labels):
    seen = []
    for test_labels in (labels, 0, 1, np.where(RARE, 2, 0)):
        add(np.where(BY_TIME == TEST, test_labels, labels), BY_TIME)
        seen.append((protocols(), api.plan("demo", datasets=["mine"]).sweep.notes))
    assert seen == seen[:1] * 4


def test_each_given_split_reads_only_its_own_known_labels(add):
    add(np.where(NODES < 140, RARE, 1), BY_TIME, BY_TIME[::-1])
    assert protocols(seeds=[0, 2]) == {("given", "average_precision")}
    assert protocols(seeds=[1]) == {("given", "accuracy")}
    assert len(protocols(seeds=[0, 1])) == 2


def test_a_slurm_job_s_command_line_settles_the_same_runs(add, monkeypatch):
    add(RARE, BY_TIME)
    in_job = []
    monkeypatch.setattr(views, "show_dry_run", lambda planned, _: in_job.append(planned))
    for settings in ({}, {"split": "random"}, {"data_defaults": False}):
        planned = api.plan("demo", datasets=["mine"], settings=settings)
        assert CliRunner().invoke(app, ["launch", *planned.options, "--dry-run"]).exit_code == 0
        assert in_job.pop().sweep.runs == planned.sweep.runs


def test_defaults_are_printed_and_stored_as_plain_values(add, capsys):
    add(RARE, BY_TIME)
    events = []
    row = api.train("mine", "gcn", settings=BRIEF, on_event=events.append)
    notices = " ".join(event.text for event in events if isinstance(event, Notice))
    planned = api.plan("demo", datasets=["mine"])
    views.show_dry_run(planned, None)
    for text in (notices, capsys.readouterr().out):
        assert "mine gets split=given by default" in text
        assert "objective=average_precision" in text and "5.0%" in text
    (cell,) = api.status().plans[0].cells
    assert cell.defaults.items() >= {"split": "given", "objective": "average_precision"}.items()
    spelt_out = BRIEF | cell.defaults | {"data_defaults": False}
    again = api.plan("demo", datasets=["mine"], models=["gcn"], seeds=[0], settings=spelt_out)
    assert list(again.sweep.runs) == [row["run_id"]]


@pytest.mark.parametrize(
    ("grid", "is_directed", "is_weighted", "expected"),
    [
        ("best", False, False, ("forward", False)),
        ("best", False, True, ("forward", True)),
        ("best", True, False, ("both", True)),
        ("demo", True, True, ("both", False)),
    ],
)
def test_defaults_follow_the_edges(data, small_graph, grid, is_directed, is_weighted, expected):
    weights = np.full(small_graph.adjacency.nnz, 2, np.float32) if is_weighted else None
    data.add("mine", replace(small_graph, edge_weight=weights, is_directed=is_directed))
    sweep = api.plan(grid, datasets=["mine"]).sweep
    runs = list(sweep.runs.values())
    for study in sweep.studies.values():
        # The deep recipes ask for no degrees themselves.
        deep = [t for t in first_trials(study) if len(t.settings.get("hidden", ())) == 16]
        runs += [study.run(trial.model, trial.settings) for trial in deep]
    assert {(run.settings.direction, run.settings.degree_features) for run in runs} == {expected}
