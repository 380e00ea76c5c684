"""A small shop as two tables, for the tests of import."""

from pathlib import Path

import polars as pl

from hpcgnn import api
from hpcgnn.data.cache import DataCache
from hpcgnn.data.graph import as_dense

NODES = """\
id,label,price,colour,sold,part
17,toys,12.5,red,true,train
3,tools,0.25,blue,false,train
40,toys,1450.75,red,true,val
8,,7.5,green,false,
5,tools,,blue,true,test
61,toys,99.9,,false,test
"""
EDGES = "source,target\n17,3\n3,40\n40,3\n8,5\n5,5\n61,17\n17,3\n"


def imported(nodes=NODES, edges=EDGES, name="shop", **options):
    for file, content in (("nodes.csv", nodes), ("edges.csv", edges)):
        Path(file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return api.import_dataset(name, "nodes.csv", edges="edges.csv", **options)


def notes_of(**arguments):
    notes = []
    imported(**arguments, on_event=notes.append)
    return "\n".join(note.text for note in notes)


def features_of(values, *, as_text=True, **options):
    """What a column named x becomes, next to ids and labels."""
    count = len(values)
    nodes = pl.DataFrame({"id": range(count), "label": (["a", "b"] * count)[:count], "x": values})
    if as_text:
        dataset = imported(nodes.write_csv(), "source,target\n0,1\n", **options)
    else:
        edges = pl.DataFrame({"source": [0], "target": [1]})
        dataset = api.import_dataset("shop", nodes, edges=edges, **options)
    return as_dense(DataCache.default().load(dataset).features)
