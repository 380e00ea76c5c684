"""From a model's name and settings to its modules."""

from functools import partial
from pkgutil import resolve_name

import torch
from torch import nn

from hpcgnn.nn.encoder import Encoder
from hpcgnn.nn.foreign import ForeignEncoder
from hpcgnn.nn.hetero import HeteroConv
from hpcgnn.nn.models import LinearHead, MLPHead, NodeClassifier, NoHead
from hpcgnn.registry import Model, check_model, lookup
from hpcgnn.task.streams import Stream
from hpcgnn.train.foreign_layers import make_layer
from hpcgnn.train.settings import Settings


def build_model(
    model: str, settings: Settings, *, features: int, classes: int, seed: int, relations: int = 1
) -> NodeClassifier:
    """A model on the CPU, so that a seed gives the same first weights on every device."""
    check_model(model, settings)
    record = lookup(model)
    widths = record.widths(settings, features=features, classes=classes)
    head = record.head(settings)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(Stream.INITIALISATION.key(seed))
        encoder = (ForeignEncoder if record.is_plug_in else Encoder)(
            partial(_conv, record, settings, relations),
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


def _conv(
    model: Model, settings: Settings, relations: int, inputs: int, outputs: int, is_logits: bool
) -> nn.Module:
    if model.is_plug_in:
        return make_layer(model.name, settings.layer_args, inputs, outputs, is_logits=is_logits)
    arguments = model.arguments(settings, is_logits)
    make = partial(resolve_name(str(model.layer)), inputs, outputs, **arguments)
    if relations == 1 or not model.sees_edges(arguments):
        return make()
    return HeteroConv(make() for _ in range(relations))
