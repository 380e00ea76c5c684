"""From a model's name and settings to its modules."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from hpcgnn.data.graph import Graph
from hpcgnn.nn.encoder import Encoder
from hpcgnn.nn.foreign import ForeignEncoder
from hpcgnn.nn.hetero import HeteroConv
from hpcgnn.nn.models import LinearHead, MLPHead, NodeClassifier, NoHead
from hpcgnn.registry import BETWEEN_LAYERS, Model, check_model, lookup
from hpcgnn.task.streams import Stream
from hpcgnn.train.foreign_modules import ForeignModules
from hpcgnn.train.layer_or_model import with_use_settled
from hpcgnn.train.settings import Settings


def build_model(
    model: str,
    settings: Settings,
    *,
    features: int,
    classes: int,
    seed: int,
    relations: int = 1,
    graph: Graph | None = None,
) -> NodeClassifier:
    """A model on the CPU, so that a seed gives the same first weights on every device.

    Only a plug-in needs the `graph`, whose edges it keeps.
    """
    record = lookup(model)
    settings = with_use_settled(model, settings) if record.is_plug_in else settings
    check_model(model, settings)
    widths = record.widths(settings, features=features, classes=classes)
    head = record.head(settings)
    shape: dict[str, Any] = {n: getattr(settings, n) for n in (*BETWEEN_LAYERS, "input_dropout")}
    shape |= {"ends_in_logits": head == "none", "residual_blocks": record.has_blocks(settings)}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(Stream.INITIALISATION.key(seed, settings.restart))
        encoder: Encoder
        if record.is_plug_in:
            assert graph is not None
            widths = [features, classes] if settings.use_as == "model" else widths
            modules = ForeignModules(model, settings, graph)
            encoder = modules.finished(ForeignEncoder(modules.make, widths, **shape))
        else:
            encoder = Encoder(partial(_conv, record, settings, relations), widths, **shape)
        if head == "mlp":
            mlp = MLPHead(widths[-1], settings.head_hidden, classes, settings.head_dropout)
            return NodeClassifier(encoder, mlp)
        return NodeClassifier(
            encoder, NoHead() if head == "none" else LinearHead(widths[-1], classes)
        )


def _conv(
    model: Model, settings: Settings, relations: int, inputs: int, outputs: int, is_logits: bool
) -> nn.Module:
    arguments = model.arguments(settings, is_logits)
    make = partial(resolve_name(str(model.layer)), inputs, outputs, **arguments)
    if relations == 1 or not model.sees_edges(arguments):
        return make()
    return HeteroConv(make() for _ in range(relations))
