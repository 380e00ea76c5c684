from dataclasses import replace

import pytest

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import NETWORKS
from hpcgnn.train.build import build_model

CORA = CATALOGUE["cora"].dataset


def run_id(model="gcn", seed=0, dataset=CORA, **changes):
    return RunSpec.of(dataset, model, seed, changes).run_id


def test_stored_ids_hold():
    """If this fails, every user's finished runs would be trained again."""
    assert run_id("one-layer") == "c73a24856904abfb5704"
    assert run_id("gen", patience=100) == "7fd73b356b53b3ed0286"
    assert run_id("sage", patience=100) == "1d693292cd870a9dd4d6"


@pytest.mark.parametrize(
    "same",
    [
        {"threads": 4},
        {"lr": 0.0001, "hidden": [550, 550.0, 550], "patience": "none"},
        {"feature_noise": 0, "label_noise": -0.0, "label_noise_kind": "pair"},
        {"k": 5, "learn_aggregator": True},
        {"dataset": replace(CORA, name="renamed")},
    ],
)
def test_what_does_not_change_the_science_keeps_the_id(same):
    assert run_id(**same) == run_id()


def test_each_change_of_the_science_gets_its_own_id():
    changes = [
        *({}, {"seed": 1}, {"model": "gat"}, {"precision": "bf16"}, {"patience": 5}),
        *({"head": "none"}, {"head_dropout": 0}, {"split": "given"}, {"feature_noise": 0.1}),
        *({"label_noise": 0.1}, {"label_noise": 0.1, "label_noise_kind": "pair"}),
        {"dataset": replace(CORA, fingerprint="other")},
    ]
    assert len({run_id(**change) for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("dataset", "widths"),
    [
        ("cora", [550, 1950, 550, 550, 550, 550]),
        ("pubmed", [1550, 1950, 1550, 550, 550, 550]),
        ("amazon-computers", [1550, 1950, 1550, 550, 550, 550]),
        ("wikics", [1550] * 6),
    ],
)
def test_defaults_are_the_papers(dataset, widths):
    models = ["tag", "sage", "gcn", "gat", "gen", "cheb", "mlp"]
    for model, width in zip(models, [*widths, 550], strict=True):
        settings = RunSpec.of(CATALOGUE[dataset].dataset, model, 0, {}).settings
        assert settings.hidden == (width,) * 3
        assert settings.head_hidden == {550: 700, 1550: 1700, 1950: 2000}[width]
        assert (settings.epochs, settings.lr, settings.patience) == (2000, 1e-4, None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"patiense": 1}, "Did you mean 'patience'"),
        ({"model": "SAGE"}, "Did you mean 'sage'"),
        ({"precision": "fp16"}, "auto, bf16, fp32"),
        ({"hidden": 64}, r"as in \[64, 64\]"),
        ({"hidden": [64, 0]}, "Each width in hidden"),
        ({"epochs": True}, "epochs must be a whole number"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"epochs": 10**400}, "epochs must be a whole number"),
        ({"lr": float("nan")}, "lr must be a number above 0"),
        ({"label_noise": 20}, "from 0 to 1"),
        ({"label_noise_on_val": "yes"}, "true or false"),
        ({"seed": -1}, "A seed is"),
        ({"split": "given", "dataset": CATALOGUE["amazon-photo"].dataset}, "no split of its own"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(HpcgnnError, match=message):
        run_id(**changes)


@pytest.mark.parametrize("model", NETWORKS)
def test_the_estimate_counts_a_model_s_parameters(model):
    spec = RunSpec.of(CORA, model, 0, {"hidden": [300, 300, 200]})
    built = build_model(model, spec.settings, features=1433, classes=7, seed=0)
    actual = sum(parameter.numel() for parameter in built.parameters())
    assert estimate(spec).parameters == pytest.approx(actual, rel=0.01)
