"""Trying a run's plug-ins on a tiny graph, so that a fault shows before anything trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from hpcgnn.data.graph import Graph, as_dense
from hpcgnn.data.info import GraphSize
from hpcgnn.errors import HpcgnnError
from hpcgnn.nn.context import GraphContext
from hpcgnn.nn.models import NodeClassifier
from hpcgnn.nn.relations import Relations
from hpcgnn.train.build import build_model
from hpcgnn.train.components import lookup_component
from hpcgnn.train.foreign_edges import as_plug_ins_see, ring_like
from hpcgnn.train.foreign_modules import Unsuitable
from hpcgnn.train.losses import make_loss
from hpcgnn.train.plug_ins import PlugIn, PlugInFailed, described
from hpcgnn.train.settings import Settings

_CONTRACTS = {
    "layer": "A layer is made as Layer(in_channels, out_channels, **layer_args), is called as "
    "layer(x, edge_index), and returns [nodes, out_channels].",
    "model": "A model is made as Model(in_channels, out_channels, **model_args), is called as "
    "model(x, edge_index), and returns [nodes, out_channels] logits.",
    "loss": "A loss is a function loss(logits, labels, **loss_args), or a class that is made as "
    "Loss(**loss_args) and then called so. It returns [nodes], or their mean.",
    "method": "A method is made as Method(**method_args), and has fit(learner, task).",
}
_DECIDE_THE_OUTCOME = {
    "model": ("use_as", "layer_args", "model_args", "hidden", "head", "input_dropout", "direction"),
    "loss": ("loss", "loss_args"),
    "method": ("method", "method_args"),
}


def try_plug_in(plug_in: PlugIn, role: str, settings: Settings, size: GraphSize) -> None:
    """`role` is `model`, which includes layers, `loss` or `method`."""
    deciding = Settings(**{name: getattr(settings, name) for name in _DECIDE_THE_OUTCOME[role]})
    _try_once(plug_in, role, deciding, size)


def count_parameters(model: str, settings: Settings, size: GraphSize) -> int:
    with _blaming(settings.use_as, model):
        network = _built(model, settings, ring_like(size, size.features))
    return sum(parameter.numel() for parameter in network.parameters())


@cache
def _try_once(plug_in: PlugIn, role: str, settings: Settings, size: GraphSize) -> None:
    kind = settings.use_as if role == "model" else role
    with _blaming(kind, plug_in.name), torch.random.fork_rng(devices=[]), torch.enable_grad():
        if role == "model":
            _try_model(plug_in.name, settings, ring_like(size, size.features))
        elif role == "loss":
            _try_loss(settings, size.classes)
        else:
            _ = lookup_component("method", settings.method).make(settings.method_args).fit


@contextmanager
def _blaming(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except (Unsuitable, PlugInFailed):
        raise
    except HpcgnnError as error:
        raise PlugInFailed(f"The {kind} {name} cannot be used. {error}") from error
    except Exception as error:
        cause = described(error).rstrip(".")
        cause += "" if cause.endswith("?") else "."
        raise PlugInFailed(f"The {kind} {name} failed: {cause} {_CONTRACTS[kind]}") from error


def _built(name: str, settings: Settings, ring: Graph) -> NodeClassifier:
    features, classes = ring.features.shape[1], len(ring.class_names)
    graph = as_plug_ins_see(ring, Relations.fit(ring, settings.direction))
    return build_model(name, settings, features=features, classes=classes, seed=0, graph=graph)


def _try_model(name: str, settings: Settings, ring: Graph) -> None:
    """A model that has been called must follow new weights just as one that has not."""
    used, fresh = _built(name, settings, ring).eval(), _built(name, settings, ring).eval()
    if not any(parameter.requires_grad for parameter in used.parameters()):
        raise HpcgnnError("It has no weights to train.")
    features = torch.from_numpy(as_dense(ring.features))

    def encoded(model: NodeClassifier, x: Tensor = features) -> Tensor:
        out = model.encoder(x, GraphContext(ring.adjacency))
        assert isinstance(out, Tensor)
        return out

    with torch.no_grad():
        encoded(used)
        for parameter in used.parameters():
            parameter.mul_(1.5)
        fresh.load_state_dict(used.state_dict())
        other = features.flip(0) if settings.input_dropout else features
        again, first = encoded(used, other), encoded(fresh, other)
    if (again - first).abs().max() > 1e-3 * first.abs().max():
        raise HpcgnnError(
            "It keeps its input from the first call and ignores later ones, as cached=true makes "
            "some layers do, so whatever comes before it would never be trained. Switch that off."
        )
    if (out := encoded(fresh.train())).requires_grad:
        out.sum().backward()


def _try_loss(settings: Settings, classes: int) -> None:
    criterion = lookup_component("loss", settings.loss).make(settings.loss_args)
    if isinstance(criterion, nn.Module) and any(p.requires_grad for p in criterion.parameters()):
        raise HpcgnnError("It has weights of its own, which nothing would train.")
    labels = torch.arange(3 * classes) % classes
    logits, shares = torch.randn(len(labels), classes), torch.ones(len(labels))
    loss = make_loss("softmax", settings, torch.device("cpu"))
    loss.assess(logits, labels, shares, classes, True)
