"""One file with all that scoring needs, and scoring new tables with it.

The file is an npz archive without pickle. It holds a JSON header, the arrays of the fitted model
and those of the encoder.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from hpcgnn import __version__
from hpcgnn.cluster.events import Notice, OnEvent, ignore
from hpcgnn.data.encoder import GraphEncoder
from hpcgnn.data.graph import Graph
from hpcgnn.data.npz import DAMAGED_ARCHIVE
from hpcgnn.data.tables.read import encode_graph
from hpcgnn.data.tables.sources import GraphSource, TableSource
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path
from hpcgnn.learners.base import Fitted
from hpcgnn.learners.calibrated import Calibrated
from hpcgnn.nn.relations import Relations
from hpcgnn.output_files import OutputFolder
from hpcgnn.predict.table import named_columns, prediction_table
from hpcgnn.train.plug_ins import PlugIn
from hpcgnn.words import counted, listed, quoted

FORMAT_VERSION = 1

_HEADER = "header.json"
_DAMAGED = (*DAMAGED_ARCHIVE, LookupError, TypeError, AttributeError)
_ADVICE_FOR_AN_IMPORT = re.compile(
    r"(?<=\.) [A-Z][^.]* --(?!edges|encoding|decimal|date-format)\w[^.]*\."
)
"""A sentence of the table reader's that suggests an option which `apply` does not have."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportedModel:
    dataset: str
    """The name of the graph that it was trained on."""
    summary: str
    """What it is, how it scored, and from which probability it predicts a rare class."""
    class_names: tuple[str, ...]
    plug_ins: Mapping[str, str]
    """The plug-ins that it imports, with their sources' fingerprints."""
    relations: Relations
    encoder: GraphEncoder
    model: Calibrated

    def apply(
        self,
        nodes: GraphSource,
        *,
        edges: TableSource | None = None,
        probabilities: bool = False,
        encoding: str | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        on_event: OnEvent = ignore,
    ) -> pl.DataFrame:
        """Each node's `id`, `prediction` and `probability`, in the order of `nodes`."""
        try:
            graph, notes, ids, _ = encode_graph(
                self.encoder,
                nodes,
                edges,
                encoding=encoding,
                decimal=decimal,
                date_format=date_format,
                sorts_nodes=True,  # sums round by the order of their terms
            )
        except HpcgnnError as error:
            raise HpcgnnError(_ADVICE_FOR_AN_IMPORT.sub("", str(error))) from error
        graph = self._with_known_edges(graph, notes)
        for note in notes:
            on_event(Notice(note.strip()))
        if ids is None:
            ids = pl.int_range(len(graph.labels), eager=True)
        raw = self.model.model.predict_proba(graph)[ids.arg_sort().arg_sort().to_numpy()]
        calibration = self.model.calibration
        calibrated = calibration.apply(raw)
        table = prediction_table(ids, self.class_names, calibrated, calibration.decide(raw))
        if probabilities:
            return table.hstack(named_columns("p", self.class_names, calibrated))
        return table

    def _with_known_edges(self, graph: Graph, notes: list[str]) -> Graph:
        """A few edges of a new kind are to be expected. Most of them mean a changed table."""
        known = self.relations.aligned(graph)
        given, of_new_sign = graph.edge_count, self.relations.count_unknown(known)
        if 2 * (known.edge_count - of_new_sign) < given:
            types = listed([quoted(name) for name in self.relations.type_names])
            raise HpcgnnError(
                "Most of these edges would be left out, since the model never saw their type or "
                "the sign of their weight." + (f" Its types are {types}." if types else "")
            )
        if of_new_sign:
            count = counted(of_new_sign // (1 if graph.is_directed else 2), "edge")
            notes.append(
                f"The built-in layers leave out {count}, since no weight of the same type had "
                "that sign in training."
            )
        return known

    def save(self, to: Path | str, *, force: bool = False) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "written_by": f"hpcgnn {__version__}",
            "dataset": self.dataset,
            "summary": self.summary,
            "class_names": self.class_names,
            "plug_ins": dict(self.plug_ins),
            "relations": self.relations,
        }
        arrays = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
        arrays |= self.model.to_arrays() | self.encoder.to_arrays()
        path = user_path(to)
        with OutputFolder(path.parent).writing(path.name, force=force) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, file: Path | str, *, trust_plug_ins: bool = False) -> Self:
        """Nothing that the file names is imported, unless `trust_plug_ins` allows it."""
        path = user_path(file)
        try:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
                header = json.loads(arrays[_HEADER].tobytes())
                _check(header, path, trust_plug_ins)
                model = Fitted.from_arrays(arrays, trust_plug_ins=trust_plug_ins)
                if not isinstance(model, Calibrated):
                    raise TypeError(type(model))
                return cls(
                    dataset=header["dataset"],
                    summary=header["summary"],
                    class_names=tuple(header["class_names"]),
                    plug_ins=header["plug_ins"],
                    relations=Relations.from_json(header["relations"]),
                    encoder=GraphEncoder.from_arrays(arrays),
                    model=model,
                )
        except OSError as error:
            raise HpcgnnError(f"Cannot read {path}: {error.strerror or error}.") from error
        except _DAMAGED as error:
            raise HpcgnnError(
                f"{path} is not a model that `hpcgnn export-model` wrote, or it is damaged."
            ) from error


def _check(header: Mapping[str, Any], path: Path, trust_plug_ins: bool) -> None:
    if header["format_version"] > FORMAT_VERSION:
        raise HpcgnnError(f"{path} was written by a newer hpcgnn. Upgrade this one.")
    if header["plug_ins"] and not trust_plug_ins:
        raise HpcgnnError(
            f"{path} would import and run {', '.join(map(repr, header['plug_ins']))}. "
            "If you trust the file, add --trust-plug-ins (in Python, trust_plug_ins=True)."
        )
    for name, fingerprint in header["plug_ins"].items():
        # A new release of PyG keeps what its layers compute. An edit of one's own need not.
        if ":" in name and PlugIn.find(name).fingerprint != fingerprint:
            raise HpcgnnError(
                f"The source of {name} is not the one that {path.name} was trained with. "
                "Restore it, or train and export the model again."
            )
