"""The same models from PyG's own layers: the reference for the tests and the benchmarks."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

from hpcgnn.data.graph import Graph, as_dense
from hpcgnn.task.scaling import scale_features
from hpcgnn.task.splits import random_split
from hpcgnn.task.task import make_task
from hpcgnn.train.settings import Settings


def stock_layer(model: str, inputs: int, outputs: int, settings: Settings) -> nn.Module:
    return {
        "tag": lambda: pyg.TAGConv(inputs, outputs, K=settings.k),
        "sage": lambda: pyg.SAGEConv(inputs, outputs),
        "gcn": lambda: pyg.GCNConv(inputs, outputs),
        "gat": lambda: pyg.GATConv(inputs, outputs // settings.gat_heads, settings.gat_heads),
        "gen": lambda: pyg.GENConv(inputs, outputs, learn_t=settings.learn_aggregator),
        "cheb": lambda: pyg.ChebConv(inputs, outputs, K=settings.k),
        "one-layer": lambda: StockOneLayer(inputs, outputs),
        "appnp": lambda: StockAPPNP(inputs, outputs, settings.k),
    }[model]()


class StockOneLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = pyg.Linear(inputs, outputs, bias=False, weight_initializer="glorot")
        self.sum = pyg.SimpleConv(aggr="sum", combine_root="sum")
        self.q = nn.Parameter(torch.zeros(2))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        c = self.q.softmax(dim=0)
        return self.lin(c[0] * x + c[1] * self.sum(x, edge_index)) + self.bias


class StockAPPNP(nn.Module):
    def __init__(self, inputs: int, outputs: int, steps: int) -> None:
        super().__init__()
        self.lin, self.propagation = nn.Linear(inputs, outputs), pyg.APPNP(K=steps, alpha=0.1)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.propagation(self.lin(x), edge_index)


class StockModel(nn.Module):
    """It names its parameters as hpcgnn does, so weights load in both directions."""

    def __init__(self, model: str, settings: Settings, features: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.has_head = model not in ("one-layer", "appnp") and settings.head != "none"
        hidden = {"mlp": [], "one-layer": [classes]}.get(model, list(settings.hidden))
        if not self.has_head:
            hidden[-1] = classes
        self.first = int(settings.residual_blocks and model not in ("mlp", "one-layer"))
        widths = [features, *settings.hidden[: self.first], *hidden]
        shapes = list(pairwise(widths))
        self.hidden_layers = len(shapes) - (not self.has_head)
        parts = {name: nn.ModuleList() for name in ("convs", "skips", "norms", "residuals")}
        for layer, (inputs, outputs) in enumerate(shapes):
            if layer < self.first:
                parts["convs"].append(nn.ModuleDict({"lin": nn.Linear(inputs, outputs)}))
                continue
            if layer == self.hidden_layers:
                one_head = replace(settings, gat_heads=1)
                parts["convs"].append(stock_layer(model, inputs, outputs, one_head))
                break
            parts["convs"].append(stock_layer(model, inputs, outputs, settings))
            if model == "appnp":
                parts["convs"][-1].propagation.K = 0  # only the logits are propagated
            if settings.linear_skip:
                parts["skips"].append(nn.Linear(inputs, outputs, bias=False))
            if settings.norm != "none":
                norm = {"layer": nn.LayerNorm, "batch": nn.BatchNorm1d}[settings.norm]
                parts["norms"].append(norm(outputs))
            if (settings.residual or self.first) and layer and inputs == outputs:
                parts["residuals"].append(nn.Identity())
            elif settings.residual or self.first:
                parts["residuals"].append(nn.Linear(inputs, outputs, bias=False))
        self.encoder, self.head = nn.ModuleDict(parts), nn.ModuleDict()
        if self.has_head and settings.head == "mlp":
            self.head["hidden"] = nn.Linear(widths[-1], settings.head_hidden)
            widths.append(settings.head_hidden)
        if self.has_head:
            self.head["output"] = nn.Linear(widths[-1], classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        convs, skips, norms, residuals = self.encoder.values()
        x = torch.dropout(x, self.settings.input_dropout, self.training)
        drop = partial(torch.dropout, p=self.settings.dropout, train=self.training)
        if self.first:
            x = drop(convs[0]["lin"](x))
        for layer in range(self.hidden_layers - self.first):
            out = convs[self.first + layer](x, edge_index)
            out = out + skips[layer](x) if skips else out
            out = (norms[layer](out) if norms else out).relu()
            if self.first:
                x = residuals[layer](x) + drop(out)
            else:
                x = drop(out + residuals[layer](x) if residuals else out)
        if not self.has_head:
            return convs[-1](x, edge_index)
        if "hidden" in self.head:
            x = self.head["hidden"](x).relu()
            x = torch.dropout(x, self.settings.head_dropout, self.training)
        return self.head["output"](x)


def edge_index_of(graph: Graph) -> Tensor:
    targets, sources = graph.adjacency.tocoo().coords
    return torch.from_numpy(np.stack([sources, targets])).long()


class StockTrainer:
    """The script that most people write: fp32, Adam, and a second pass for validation."""

    def __init__(
        self, graph: Graph, model: str, settings: Settings, seed: int, device: torch.device
    ) -> None:
        features = make_task(graph, settings, seed).features()
        self.x = torch.from_numpy(as_dense(scale_features(features, settings.feature_scaling))).to(
            device
        )
        self.y = torch.from_numpy(graph.labels).to(device)
        self.edge_index = edge_index_of(graph).to(device)
        self.train, self.val, _ = (
            torch.from_numpy(n).to(device) for n in random_split(graph, seed)
        )
        self.model = StockModel(model, settings, self.x.shape[1], len(graph.class_names)).to(device)
        self.forward = self.model
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), lr=settings.lr, weight_decay=settings.weight_decay
        )

    def epoch(self) -> dict[str, float]:
        names = ("train_loss", "val_loss", "val_accuracy")
        return dict(zip(names, self.scores_of_epoch().tolist(), strict=True))

    def run(self, epochs: int) -> None:
        for _ in range(epochs):
            self.epoch()

    def scores_of_epoch(self) -> Tensor:
        self.model.train()
        self.optimizer.zero_grad()
        logits = self.forward(self.x, self.edge_index)
        loss = nn.functional.cross_entropy(logits[self.train], self.y[self.train])
        loss.backward()
        self.optimizer.step()
        self.model.eval()
        with torch.no_grad():
            logits, labels = self.forward(self.x, self.edge_index)[self.val], self.y[self.val]
            accuracy = (logits.argmax(dim=1) == labels).float().mean()
            return torch.stack([loss, nn.functional.cross_entropy(logits, labels), accuracy])
