"""Single arguments in a search, and searches that could not work."""

import json

import pytest
from typer.testing import CliRunner

from hpcgnn.cli import app
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.checks import Drawer
from tests.plan.test_grid import plan
from tests.support import TINY

HEAD = f'datasets = ["{TINY}"]\nmodels = ["gat"]\n'


def test_an_argument_is_drawn_only_for_the_losses_that_take_it():
    space = """[search.space]
    loss = ["cross_entropy", "symmetric", "generalised"]
    loss_args.q = { low = 0.2, high = 0.9 }
    loss_args.beta = [0.5]"""
    (study,) = plan(HEAD + space).studies.values()
    runs = [study.run(*study.space.draw(Drawer(None, seed))) for seed in range(20)]
    drawn = {(run.settings.loss, *json.loads(run.settings.loss_args)) for run in runs}
    assert drawn == {("cross_entropy",), ("symmetric", "beta"), ("generalised", "q")}


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("hidden = [[7], [9]]\ngat_heads = [2, 4]", "gat_heads"),
        ("loss = ['generalised', 'symmetric']\nloss_args.p = [1]", "argument of loss"),
    ],
)
def test_a_search_without_a_valid_model_fails_a_dry_run(tmp_path, space, cause):
    (tmp_path / "grid.toml").write_text(f"{HEAD}[search.space]\n{space}")
    with pytest.raises(HpcgnnError, match=f"has no valid model.*{cause}"):
        CliRunner().invoke(app, "launch --grid grid.toml --dry-run", catch_exceptions=False)
