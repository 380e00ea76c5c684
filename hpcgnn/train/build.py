"""From a model's name and settings to its modules."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from hpcgnn.data.streams import Stream
from hpcgnn.nn.cheb import ChebConv
from hpcgnn.nn.gat import GATConv
from hpcgnn.nn.gcn import GCNConv
from hpcgnn.nn.gen import GENConv
from hpcgnn.nn.models import Encoder, MLPHead, NodeClassifier, NoHead
from hpcgnn.nn.one_layer import OneLayerConv
from hpcgnn.nn.sage import SAGEConv
from hpcgnn.nn.tag import TAGConv
from hpcgnn.train.settings import Settings
from hpcgnn.train.spec import check_model, layer_widths, settings_in_use

_LAYERS: dict[str, Callable[[int, int, Settings], nn.Module]] = {
    "tag": lambda inputs, outputs, settings: TAGConv(inputs, outputs, settings.k),
    "sage": lambda inputs, outputs, settings: SAGEConv(inputs, outputs),
    "gcn": lambda inputs, outputs, settings: GCNConv(inputs, outputs),
    "gat": lambda inputs, outputs, settings: GATConv(inputs, outputs),
    "gen": lambda inputs, outputs, settings: GENConv(inputs, outputs, settings.learn_aggregator),
    "cheb": lambda inputs, outputs, settings: ChebConv(inputs, outputs, settings.k),
    "one-layer": lambda inputs, outputs, settings: OneLayerConv(inputs, outputs),
}


def build_model(
    model: str, settings: Settings, *, features: int, classes: int, seed: int
) -> NodeClassifier:
    """A model on the CPU, so that a seed gives the same first weights on every device."""
    check_model(model)
    widths = layer_widths(model, settings, features=features, classes=classes)
    has_head = settings_in_use(model, settings).get("head", "none") != "none"
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(Stream.INITIALISATION.key(seed))
        convs = [_LAYERS[model](*shape, settings) for shape in pairwise(widths)]
        head = (
            MLPHead(widths[-1], settings.head_hidden, classes, settings.head_dropout)
            if has_head
            else NoHead()
        )
        return NodeClassifier(Encoder(convs, ends_in_logits=not has_head), head)
