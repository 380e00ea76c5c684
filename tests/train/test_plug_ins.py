import gc
import importlib
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from benchmarks.ours import epoch_of, our_trainer
from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.train.loop import fit
from hpcgnn.train.plug_ins import PlugIn
from hpcgnn.train.settings import Settings
from tests.nn.parity import GRAPHS
from tests.slurm.conftest import science
from tests.support import BRIEF, BRIEF_OPTIONS, TINY, hpcgnn, launch_here, stored_runs

MINE = "mine.layers:MyConv"
LAYERS = """
import weakref
import torch
from torch_geometric.nn import GraphConv
from .helpers import squash

class MyConv(GraphConv):
    def __init__(self, in_channels, out_channels, gain=1.0):
        super().__init__(in_channels, out_channels)
        self.gain = gain

    def forward(self, x, edge_index):
        x = torch.nn.functional.dropout(x, 0.3, self.training)
        return squash(self.gain * super().forward(x, edge_index))

class Broken(MyConv):
    def forward(self, x, edge_index):
        return x[99]

class Meddling(MyConv):
    def forward(self, x, edge_index):
        edge_index[0] = edge_index[0].roll(1)
        return super().forward(x.mul_(2), edge_index)

class Polite(Meddling):
    def forward(self, x, edge_index):
        return super().forward(x.clone(), edge_index.clone())

class Circular(MyConv):
    alive = weakref.WeakSet()

    def forward(self, x, edge_index):
        self.alive.add(self)
        self.itself = [self]
        return super().forward(x, edge_index)

class Narrow(MyConv):
    def forward(self, x, edge_index):
        return x[:, :1]
"""


def write_package(squash="tanh"):
    Path("mine").mkdir(exist_ok=True)
    Path("mine/layers.py").write_text(LAYERS)
    Path("mine/helpers.py").write_text(f"from torch import {squash} as squash\n")
    for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def package(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    write_package()


@pytest.mark.parametrize("graph", ["one-way edges", "sparse features"])
@pytest.mark.parametrize(
    ("ours", "theirs", "changes"),
    [
        ("gcn", "GCNConv", {"dropout": 0.3, "norm": "layer", "residual": True}),
        ("sage", "SAGEConv", {"input_dropout": 0.3, "linear_skip": True, "feature_noise": 0.1}),
        ("gat", "GATConv", {"gat_heads": 2, "layer_args": {"heads": 2}}),
        ("gen", "GENConv", {"head": "none"}),
        ("cheb", "ChebConv", {"layer_args": {"K": 3}}),
    ],
)
def test_pyg_s_layer_trains_as_our_own_does(graph, ours, theirs, changes):
    settings = Settings(hidden=(8, 8, 8), head_hidden=8, lr=1e-3, precision="fp32", **changes)
    own, plugged = (our_trainer(GRAPHS[graph], name, settings) for name in (ours, theirs))
    plugged.network.load(own.network.weights())
    for _ in range(4):
        assert epoch_of(plugged) == pytest.approx(epoch_of(own), rel=1e-4)


@pytest.mark.parametrize("graph", ["plain", "sparse features"])
def test_a_layer_that_changes_its_arguments_in_place_harms_nothing(graph):
    graph, settings = GRAPHS[graph], Settings(**BRIEF, linear_skip=True)
    fingerprint = graph.fingerprint()
    meddling, polite = (fit(graph, f"mine.layers:{n}", settings) for n in ("Meddling", "Polite"))
    assert graph.fingerprint() == fingerprint
    assert meddling.curves == polite.curves


def test_heads_are_averaged_into_the_logits_and_bf16_must_be_asked_for(small_graph):
    settings = Settings(hidden=(8, 8), head="none", layer_args={"heads": 4})
    for asked, used in (("auto", "fp32"), ("bf16", "bf16")):
        trainer = our_trainer(small_graph, "GATv2Conv", replace(settings, precision=asked))
        epoch_of(trainer)
        assert (trainer.network.logits().shape, trainer.network.precision) == ((200, 3), used)


def test_a_layer_s_own_randomness_is_seeded_and_survives_a_resume(monkeypatch):
    state = torch.get_rng_state()
    api.train(TINY, MINE, settings=BRIEF, out="whole")
    assert torch.equal(state, torch.get_rng_state())

    def interrupt(event):
        if any(run.epoch == 3 for run in getattr(event, "running", ())):
            raise KeyboardInterrupt

    monkeypatch.setenv("HPCGNN_SAVE_SECONDS", "0")
    with pytest.raises(KeyboardInterrupt):
        api.train(TINY, MINE, settings=BRIEF, out="parts", on_event=interrupt)
    torch.manual_seed(5)
    api.train(TINY, MINE, settings=BRIEF, out="parts")
    assert science("parts").equals(science("whole"))


def test_editing_a_module_that_the_layer_imports_makes_new_runs_and_studies():
    grid = f'datasets = ["{TINY}"]\nmodels = ["{MINE}"]\n[[experiments]]\nname = "plain"\n'
    grid += '[[experiments]]\nname = "search"\nsearch = { trials = 1, space.dropout = [0.1] }'
    launch_here(grid, settings=BRIEF)
    Path("mine/unrelated.py").write_text("")
    write_package()
    assert api.plan("grid.toml", settings=BRIEF).is_complete
    write_package("sigmoid")
    with pytest.raises(HpcgnnError, match="whose layer is as it was"):
        api.predict(TINY)
    launch_here(grid, settings=BRIEF)
    assert len(stored_runs()) == 4 and len(api.predict(TINY)) == 200
    labels = api.tables().parts[0].section.contenders["model"]
    assert labels.str.contains(r"version [12]\)").all() and labels.n_unique() == 4


@pytest.mark.slow
def test_a_launch_takes_arguments_from_the_grid_and_the_layer_from_its_folder():
    Path("grid.toml").write_text(
        f'datasets = ["{TINY}"]\nmodels = ["gcn"]\nvary.layer_args = [{{}}, {{ gain = 2 }}]'
    )
    program = [Path(sys.executable).with_name("hpcgnn")]
    hpcgnn("launch", "--grid", "grid.toml", "--models", MINE, *BRIEF_OPTIONS, program=program)
    assert stored_runs()["train_loss"].n_unique() == 2
    assert ' (layer_args={"gain":2})' in hpcgnn("report", "--no-figures").stdout


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("mine.layer:MyConv", {}, "No module named 'mine.layer'"),
        ("mine.layers:MyCnv", {}, "Did you mean 'MyConv'"),
        ("GATV2Conv", {}, "Did you mean 'GATv2Conv'"),
        ("APPNP", {}, "Did you mean 'appnp'"),
        ("ChebConv", {}, "missing 1 required positional argument: 'K'"),
        ("mine.layers:Broken", {}, r"IndexError.*mine/layers.py, line 18"),
        ("mine.layers:Narrow", {}, r"gave \[30, 1\] in place of \[30, 8\]"),
        ("GATConv", {"layer_args": {"heads": 3}}, "must divide the width 8"),
        (MINE, {"layer_args": 3}, "layer_args must be a table"),
        (MINE, {"workers": 2}, "workers=1 at most"),
        ("__main__:MyConv", {}, "in a module of its own"),
    ],
)
def test_a_layer_that_cannot_work_is_refused_while_planning(model, settings, message):
    with pytest.raises(HpcgnnError, match=message):
        api.plan("demo", datasets=[TINY], models=[model], settings=BRIEF | settings)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("mine/made.py", "from .layers import MyConv\nConv = partial(MyConv, gain={})"),
        ("late.py", "GAIN = {}"),
    ],
)
def test_the_source_includes_a_partial_s_module_and_a_late_import(file, text):
    def fingerprint(gain):
        write_package()
        late = "from .layers import MyConv\ndef Conv(*widths):\n    import late\n"
        Path("mine/made.py").write_text(late)
        Path(file).write_text(f"from functools import partial\n{text.format(gain)}")
        importlib.invalidate_caches()
        return PlugIn.find("mine.made:Conv").fingerprint

    assert fingerprint(1) == fingerprint(1) != fingerprint(20)


def test_pyg_s_generated_modules_leave_no_file_behind(tmp_path, monkeypatch):
    (temp := tmp_path / "temp").mkdir()
    Path("tidy.py").write_text("from torch_geometric.nn import GATConv\nclass Conv(GATConv): ...")
    importlib.invalidate_caches()
    importlib.import_module("torch_geometric.nn")
    monkeypatch.setattr("tempfile.tempdir", str(temp))
    api.plan("demo", datasets=[TINY], models=["tidy:Conv"])
    assert Path(sys.modules["tidy_Conv_propagate"].__file__).parent == temp
    assert not list(temp.rglob("*.py*"))


def test_a_layer_that_refers_to_itself_is_freed_when_its_run_ends():
    gc.disable()
    try:
        api.train(TINY, "mine.layers:Circular", settings=BRIEF)
    finally:
        gc.enable()
    assert not sys.modules["mine.layers"].Circular.alive
