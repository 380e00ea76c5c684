"""Whole models, and layers that need more than `(x, edge_index)`, against PyG called by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as pyg

from benchmarks.ours import epoch_of, our_trainer
from hpcgnn import api
from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.learners.base import Fitted
from hpcgnn.train.layer_or_model import guess_use
from hpcgnn.train.loop import fit
from hpcgnn.train.settings import Settings
from tests.support import BRIEF, TINY

STACK = Settings(hidden=(8, 8, 8), head="none", lr=0.01, epochs=3)


class Propagated(nn.Module):
    def __init__(self, in_channels, out_channels, hidden=16):
        super().__init__()
        self.first, self.second = nn.Linear(in_channels, hidden), nn.Linear(hidden, out_channels)
        self.spread = pyg.APPNP(K=3, alpha=0.1)

    def forward(self, x, edge_index, edge_weight=None):
        return self.spread(self.second(self.first(x).relu()), edge_index, edge_weight)


class OfAPaper(nn.Module):
    """It has its own names for the widths, a float64 weight, and takes a `Data`."""

    def __init__(self, nfeat, nhid, nclass):
        super().__init__()
        self.first, self.second = pyg.GCNConv(nfeat, nhid), pyg.GCNConv(nhid, nclass)
        self.gain = nn.Parameter(torch.tensor(np.ones(1)))

    def forward(self, data):
        hidden = self.first(data.x, data.edge_index).relu()
        return (self.gain * self.second(hidden, data.edge_index)).log_softmax(dim=1)


class Lazy(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = pyg.GCNConv(-1, out_channels, cached=True)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


class SimpleNet(nn.Module):
    def __init__(self, in_channels, out_channels, project=False):
        super().__init__()
        self.before = nn.Linear(in_channels, in_channels) if project else nn.Identity()
        self.conv = pyg.SGConv(in_channels, out_channels, K=2, cached=True)

    def forward(self, x, edge_index):
        return self.conv(self.before(x), edge_index)


class Listener(nn.Linear):
    def forward(self, x, edge_index, edge_type, edge_weight=None, edge_attr=None):
        values = (*edge_index, edge_type, edge_weight, edge_attr)
        Listener.heard = sorted(zip(*(each.tolist() for each in values), strict=True))
        return super().forward(x)


def own(cls):
    return f"{__name__}:{cls.__name__}"


def graph_with(**edges):
    rng = np.random.default_rng(0)
    edges = {"edge_index": rng.integers(40, size=(2, 120)), "directed": True} | edges
    return Graph.build(features=rng.random((40, 5)), labels=np.arange(40) % 3, **edges)


PLAIN = graph_with()
VALUED = graph_with(edge_weight=np.arange(1, 121) / 60, edge_type=np.arange(120) % 3)


def inputs(graph):
    return torch.tensor(graph.features), torch.tensor(graph.edge_index)


def trained(graph, model, settings):
    trainer = our_trainer(graph, model, settings)
    epoch_of(trainer)
    return trainer.network.model.encoder.convs, trainer.network.logits()


@pytest.mark.parametrize(
    ("name", "arguments", "by_hand"),
    [
        ("GCN", {}, lambda: pyg.GCN(5, 8, 3, 3)),
        ("GraphSAGE", {"jk": "cat"}, lambda: pyg.GraphSAGE(5, 8, 3, 3, jk="cat")),
        ("GIN", {"hidden_channels": 4}, lambda: pyg.GIN(5, 4, 3, 3)),
        ("GAT", {"heads": 2, "v2": True}, lambda: pyg.GAT(5, 8, 3, 3, heads=2, v2=True)),
        (own(Propagated), {"hidden": 4}, lambda: Propagated(5, 3, hidden=4)),
    ],
)
def test_a_whole_model_learns_as_in_a_pyg_script(name, arguments, by_hand):
    settings = replace(STACK, head="mlp", model_args=arguments)
    trainer, model = our_trainer(PLAIN, name, settings), by_hand()
    weights = trainer.network.weights().items()
    model.load_state_dict({k.removeprefix("encoder.convs.0."): torch.tensor(w) for k, w in weights})
    nodes, labels = map(torch.tensor, trainer._task.train)
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(3):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(*inputs(PLAIN))[nodes], labels)).backward()
        optimizer.step()
        losses.append(loss.item())
    trainer.run(3)
    assert trainer.curves["train_loss"] == pytest.approx(losses, rel=1e-4)


def test_a_model_may_name_its_widths_freely_and_take_data():
    (model,), logits = trained(PLAIN, own(OfAPaper), Settings(model_args={"nhid": 7}))
    assert (model.first.in_channels, model.first.out_channels, logits.shape) == (5, 7, (40, 3))
    assert model.gain.item() != 1


@pytest.mark.parametrize(
    ("name", "use"),
    [
        *[(own(cls), "model") for cls in (Propagated, OfAPaper, SimpleNet)],
        *[(name, "model") for name in ("GIN", "torch_geometric.nn:GraphSAGE")],
        *[(name, "layer") for name in (own(Lazy), own(Listener), "GINConv")],
    ],
)
def test_layers_and_models_are_told_apart(name, use):
    assert guess_use(name, has_layer_args=False).use == use


def test_planning_says_how_a_class_is_used_and_can_be_told_otherwise():
    def planned(**settings):
        options = {"datasets": [TINY], "models": [own(Propagated)], "seeds": [0]}
        sweep = api.plan("paper", **options, settings=settings).sweep
        return next(iter(sweep.runs.values())), sweep.notes

    run, (note,) = planned()
    assert run.settings.use_as == "model" and "trained as a whole model" in note
    assert planned(hidden=[4], norm="batch")[0].run_id == run.run_id
    stacked, notes = planned(use_as="layer")
    assert (stacked.settings.use_as, notes) == ("layer", []) and stacked.run_id != run.run_id


def test_gcn2_gets_its_first_input_and_its_depth():
    convs, logits = trained(PLAIN, "GCN2Conv", STACK)
    x, edge_index = inputs(PLAIN)
    x = x_0 = convs[0].before(x)
    for depth, wrapped in enumerate(convs, start=1):
        conv = pyg.GCN2Conv(8, alpha=0.1, theta=0.5, layer=depth)
        conv.load_state_dict(wrapped.conv.state_dict())
        x = conv(x.relu() if depth > 1 else x, x_0, edge_index)
    torch.testing.assert_close(logits, convs[2].after(x))


@pytest.mark.parametrize(
    ("name", "takes"),
    [
        ("GINConv", None),
        ("GCNConv", "edge_weight"),
        ("RGCNConv", "edge_type"),
        ("TransformerConv", "edge_attr"),
        ("GINEConv", "edge_attr"),
    ],
)
def test_a_layer_gets_the_edge_values_that_it_takes(name, takes):
    (conv,), logits = trained(VALUED, name, replace(STACK, hidden=(8,)))
    weights, types = torch.tensor(VALUED.edge_weight), torch.tensor(VALUED.edge_type).long()
    attributes = torch.cat([weights[:, None], nn.functional.one_hot(types)], dim=1)
    values = {"edge_weight": weights, "edge_type": types, "edge_attr": attributes}
    torch.testing.assert_close(
        logits, conv(*inputs(VALUED), **({takes: values[takes]} if takes else {}))
    )


def test_both_directions_reach_a_plug_in_as_types():
    edges = {"edge_index": np.array([[0, 2], [1, 1]]), "edge_weight": np.array([2.0, 3.0])}
    trained(graph_with(**edges), own(Listener), replace(STACK, direction="both"))
    assert Listener.heard == [
        (0, 1, 0, 2, [2, 1, 0]),
        (1, 0, 1, 2, [2, 0, 1]),
        (1, 2, 1, 3, [3, 0, 1]),
        (2, 1, 0, 3, [3, 1, 0]),
    ]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        (own(Lazy), {}),
        (own(SimpleNet), {}),
        ("RGCNConv", {}),
        ("GINEConv", {}),
        ("TransformerConv", {"layer_args": {"edge_dim": 1, "heads": 2}}),
        ("SGConv", {"layer_args": {"cached": True}, "hidden": [8]}),
        ("GatedGraphConv", {"layer_args": {"num_layers": 1}}),
    ],
)
def test_it_trains_on_a_plain_graph_and_is_saved(name, changes):
    api.plan("demo", datasets=[TINY], models=[name], settings=BRIEF | changes)
    result, again = (fit(PLAIN, name, Settings(**BRIEF | changes)) for _ in range(2))
    losses = result.curves["train_loss"]
    assert losses[-1] < losses[0] and again.curves == result.curves
    loaded = Fitted.from_arrays(result.fitted.to_arrays(), trust_plug_ins=True)
    np.testing.assert_allclose(loaded.predict_proba(PLAIN), result.fitted.probabilities, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("SGConv", {"layer_args": {"cached": True}}, "SGConv cannot be used. It keeps its input"),
        (own(SimpleNet), {"model_args": {"project": True}}, "keeps its input"),
        (own(SimpleNet), {"input_dropout": 0.5}, "keeps its input"),
        ("TransformerConv", {"layer_args": {"edge_dim": 4}}, "edge_dim=4, but the graph's edges"),
        ("GCN2Conv", {"hidden": [8, 4, 4]}, "GCN2Conv needs the same width"),
        ("GIN", {"hidden": [8, 4, 4]}, "GIN has one hidden width"),
        ("GIN", {"layer_args": {"jk": "cat"}}, "its arguments are model_args, not layer_args"),
        ("PointGNNConv", {}, "The layer PointGNNConv failed"),
        ("EdgeConv", {}, r"The layer EdgeConv failed: [^/]*$"),
        ("mine.py:MyNet", {}, "Name a plug-in as module:Name"),
        ("mine.MyNet", {}, "Name a plug-in as module:Name"),
        ("gcn", {"loss": "mine.loss"}, "Name a plug-in as module:Name"),
        (own(OfAPaper), {}, r"missing 1 required .* Model\(in_channels, out_channels, "),
    ],
)
def test_what_cannot_work_is_refused_by_name_while_planning(name, changes, message):
    with pytest.raises(HpcgnnError, match=message):
        api.plan("demo", datasets=[TINY], models=[name], settings=BRIEF | changes)
