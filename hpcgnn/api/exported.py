"""Writing a dataset's best model to one file, and scoring new tables with that file."""

from pathlib import Path

import polars as pl

from hpcgnn.api.predictions import Predictor
from hpcgnn.cluster.events import Notice, OnEvent, ignore
from hpcgnn.data.cache import DataCache
from hpcgnn.data.tables.sources import GraphSource, TableSource
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path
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
    if found.origin != "imported" or (encoder := data.encoder(found)) is None:
        raise HpcgnnError(
            f"Nothing says how the columns of new tables would become the features of {dataset}. "
            "That is kept when a graph is imported from tables, but was not by hpcgnn 0.2. If it "
            "came from tables, import them again under the same name; its results still count if "
            "the graph comes out the same. `hpcgnn predict` works either way."
        )
    predictor = Predictor(
        dataset, out=out, seed=seed, refit=refit, threshold=threshold, on_event=on_event
    )
    runs = [member.run for member in predictor.choice.members]
    exported = ExportedModel(
        dataset=dataset,
        model=predictor.model(),
        summary=predictor.summary(),
        class_names=predictor.class_names,
        plug_ins={run.model: run.plug_in.fingerprint for run in runs if run.plug_in},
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
        on_event=on_event,
    )
    if to is not None:
        write_table(table, user_path(to), force=force, on_event=on_event)
    return table
