"""From a model's name and settings to its modules."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from hpcgnn.nn.cheb import ChebConv
from hpcgnn.nn.encoder import Encoder
from hpcgnn.nn.foreign import ForeignEncoder
from hpcgnn.nn.gat import GATConv
from hpcgnn.nn.gcn import GCNConv
from hpcgnn.nn.gen import GENConv
from hpcgnn.nn.models import LinearHead, MLPHead, NodeClassifier, NoHead
from hpcgnn.nn.one_layer import OneLayerConv
from hpcgnn.nn.sage import SAGEConv
from hpcgnn.nn.tag import TAGConv
from hpcgnn.plan.spec import check_model, layer_widths
from hpcgnn.task.streams import Stream
from hpcgnn.train.foreign_layers import make_layer
from hpcgnn.train.plug_ins import is_plug_in
from hpcgnn.train.settings import Settings


def build_model(
    model: str, settings: Settings, *, features: int, classes: int, seed: int
) -> NodeClassifier:
    """A model on the CPU, so that a seed gives the same first weights on every device."""
    check_model(model, settings)
    widths = layer_widths(model, settings, features=features, classes=classes)
    head = "none" if model == "one-layer" else settings.head
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(Stream.INITIALISATION.key(seed))
        encoder = (ForeignEncoder if is_plug_in(model) else Encoder)(
            partial(_conv, model, settings),
            widths,
            ends_in_logits=head == "none",
            norm=settings.norm,
            residual=settings.residual,
            linear_skip=settings.linear_skip,
            dropout=settings.dropout,
            input_dropout=settings.input_dropout,
        )
        if head == "mlp":
            mlp = MLPHead(widths[-1], settings.head_hidden, classes, settings.head_dropout)
            return NodeClassifier(encoder, mlp)
        return NodeClassifier(
            encoder, NoHead() if head == "none" else LinearHead(widths[-1], classes)
        )


def _conv(model: str, settings: Settings, inputs: int, outputs: int, is_logits: bool) -> nn.Module:
    if is_plug_in(model):
        return make_layer(model, settings.layer_args, inputs, outputs, is_logits=is_logits)
    layers: dict[str, Callable[[int, int], nn.Module]] = {
        "tag": partial(TAGConv, k=settings.k),
        "sage": SAGEConv,
        "gcn": GCNConv,
        "gat": partial(GATConv, heads=1 if is_logits else settings.gat_heads),
        "gen": partial(GENConv, learn_t=settings.learn_aggregator),
        "cheb": partial(ChebConv, k=settings.k),
        "one-layer": OneLayerConv,
    }
    return layers[model](inputs, outputs)
