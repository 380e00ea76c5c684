"""Writing a dataset's best model to one file, and scoring new tables with that file."""

from pathlib import Path

import polars as pl

from hpcgnn.api.predictions import Predictor
from hpcgnn.cluster.events import Notice, OnEvent, ignore
from hpcgnn.data.cache import DataCache
from hpcgnn.data.tables.sources import GraphSource, TableSource
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path
from hpcgnn.nn.relations import Relations
from hpcgnn.predict.exported import ExportedModel
from hpcgnn.predict.files import TABLE_SUFFIXES, check_model_target, check_target, write_table


def export_model(
    dataset: str,
    *,
    to: Path | str,
    out: Path | str = "results",
    seed: int | None = None,
    refit: bool = False,
    threshold: float | None = None,
    force: bool = False,
    on_event: OnEvent = ignore,
) -> ExportedModel:
    """What `predict` would use with these options, and how the import read the tables."""
    check_model_target(user_path(to), force=force)
    data = DataCache.default()
    found = data.find(dataset)
    if found.origin != "imported":
        raise HpcgnnError(
            f"{dataset} was not imported, so it has no columns that new tables could repeat. Only "
            "a graph from your own tables can be exported. `hpcgnn predict` works on any."
        )
    if (encoder := data.encoder(found)) is None:
        raise HpcgnnError(
            f"{dataset} has no record of how columns become its features, so new tables cannot be "
            "scored. Only an import from tables keeps one, and those of hpcgnn 0.2 did not. Import "
            "its tables under the same name: the results still count if the graph comes out the "
            "same. `hpcgnn predict` works either way."
        )
    predictor = Predictor(
        dataset, out=out, seed=seed, refit=refit, threshold=threshold, on_event=on_event
    )
    runs = [member.run for member in predictor.choice.members]
    exported = ExportedModel(
        dataset=dataset,
        model=predictor.model(),
        summary=predictor.summary(),
        class_names=predictor.graph.class_names,
        plug_ins={run.model: run.plug_in.fingerprint for run in runs if run.plug_in},
        relations=Relations.fit(predictor.graph),
        encoder=encoder,
    )
    exported.save(to, force=force)
    on_event(Notice(exported.summary))
    return exported


def apply(
    file: Path | str,
    nodes: GraphSource,
    *,
    edges: TableSource | None = None,
    to: Path | str | None = None,
    probabilities: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    trust_plug_ins: bool = False,
    force: bool = False,
    on_event: OnEvent = ignore,
) -> pl.DataFrame:
    """Each node's `id`, `prediction` and `probability`, from the file of `export_model` alone."""
    if to is not None:
        check_target(user_path(to), TABLE_SUFFIXES, force=force)
    table = ExportedModel.load(file, trust_plug_ins=trust_plug_ins).apply(
        nodes,
        edges=edges,
        probabilities=probabilities,
        encoding=encoding,
        decimal=decimal,
        date_format=date_format,
        on_event=on_event,
    )
    if to is not None:
        write_table(table, user_path(to), force=force, on_event=on_event)
    return table
