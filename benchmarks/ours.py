"""hpcgnn's side of a comparison, with the interface of the PyG scripts."""

from hpcgnn.data.graph import Graph
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.task.task import make_task
from hpcgnn.train.loop import make_trainer
from hpcgnn.train.settings import Settings
from hpcgnn.train.trainer import Trainer


def our_trainer(
    graph: Graph, model: str, settings: Settings, group: ProcessGroup | None = None
) -> Trainer:
    task = make_task(graph, settings, 0)
    return make_trainer(task, model, settings, group or ProcessGroup())[0]


def epoch_of(trainer: Trainer) -> dict[str, float]:
    """Train one more epoch, and give its point of each curve."""
    trainer.run(1)
    return {name: points[-1] for name, points in trainer.curves.items()}
