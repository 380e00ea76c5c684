from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from hpcgnn import api
from hpcgnn.data.graph import as_dense
from hpcgnn.errors import HpcgnnError

X = np.diag(np.arange(1.0, 9))
EDGES = np.array([[0, 1, 1, 2, 3, 0], [1, 0, 2, 2, 4, 1]])
Y = np.array([0, 1, 0, 1, 0, 1, 0, -1])
NODE = np.arange(8)
MASKS = {"train_mask": NODE < 3, "val_mask": NODE // 2 == 2, "test_mask": NODE > 5}


def imported(name="mine", save=np.savez, **changes):
    arrays = {"x": X, "edge_index": EDGES, "y": Y} | changes
    save("graph.npz", **{key: value for key, value in arrays.items() if value is not None})
    return api.import_dataset(name, "graph.npz")


def csr(prefix, matrix):
    parts = ("data", "indices", "indptr", "shape")
    return {f"{prefix}_{part}": getattr(sp.csr_array(matrix), part) for part in parts}


def test_edges_become_undirected_without_loops_or_repeats(data):
    graph = data.load(imported(**MASKS))
    assert np.argwhere(np.triu(graph.adjacency.toarray())).tolist() == [[0, 1], [1, 2], [3, 4]]
    assert (graph.adjacency != graph.adjacency.T).nnz == 0
    assert set(graph.adjacency.data) == {1}
    assert np.array_equal(as_dense(graph.features), X)
    assert graph.labels.tolist() == Y.tolist()
    assert graph.given_splits.tolist() == [[1, 1, 1, 0, 2, 2, 3, 3]]


@pytest.mark.parametrize(
    "form",
    [
        {"save": np.savez_compressed},
        {"edge_index": EDGES.T},
        {"edge_index": EDGES[:, ::-1].astype(float)},
        {"x": np.asfortranarray(X.astype(">i2")), "y": Y[:, None]},
        {"y": np.where(Y < 0, np.nan, Y)},
        {"y": np.where(Y < 0, "", Y.astype(str))},
        {"x": None, **csr("attr", X)},
        {"edge_index": None, **csr("adj", sp.coo_array((np.ones(5), EDGES[:, 1:]), shape=(8, 8)))},
        {"notes": np.array({"a pickle": "left unread"})},
    ],
)
def test_other_forms_give_the_same_graph(form):
    assert imported(**form) == imported()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"y": None}, "no array called labels or y; it holds x, edge_index"),
        ({"y": np.zeros(8)}, "there are 8 in 1"),
        ({"y": Y + 0.5}, "Node 0 has the label 0.5"),
        ({"y": Y * 1e30}, "Node 1 has the label 1e"),
        ({"y": np.eye(8)}, "one class for each node"),
        ({"y": np.array([Trap()] * 8)}, "pickles are never read"),
        ({"x": None, "words": X}, "words may hold features"),
        ({"x": X[:5]}, r"shape \(5, 8\)"),
        ({"x": np.where(X == 3, np.inf, X)}, "Feature 2 of node 2 is inf"),
        ({"x": X * 1e60}, "Feature 0 of node 0 is inf in float32"),
        ({"edge_index": EDGES + 4}, "Edge 4 names node 8"),
        ({"edge_index": EDGES[0]}, r"not \(2, edges\)"),
        (csr("attr", X) | {"attr_indices": NODE + 5}, "not a CSR matrix"),
        (csr("attr", X) | {"attr_shape": (8, 10**12)}, "the limit is 1,000,000"),
        (MASKS | {"val_mask": NODE < 5}, "Node 0 is in more than one"),
        (MASKS | {"test_mask": NODE == 7}, "no labelled node in test"),
        ({"train_mask": NODE < 3}, "no labelled node in test"),
        ({"name": "generated"}, "kept for generated graphs"),
        ({"name": "a,b"}, "no comma"),
    ],
)
def test_a_fault_is_named_and_keeps_the_earlier_import(fault, message, data):
    earlier = imported()
    with pytest.raises(HpcgnnError, match=message):
        imported(**fault)
    assert data.find("mine") == earlier
    assert not Path("unpickled").exists()


def test_a_file_cut_short_is_named():
    imported()
    Path("graph.npz").write_bytes(Path("graph.npz").read_bytes()[:500])
    with pytest.raises(HpcgnnError, match="not a whole npz file"):
        api.import_dataset("mine", "graph.npz")


@pytest.mark.parametrize("name", ["../../out", "a_b & <i>%", "=1+1", "Größe/日本"])
def test_any_name_stays_inside_the_cache(name, data, tmp_path):
    assert imported(name) == data.find(name)
    folders = {path.parent for path in tmp_path.rglob("*.npz")}
    assert folders == {tmp_path, data.root / "imported"}


def test_data_that_changed_under_a_plan_is_refused(data):
    earlier = imported()
    assert imported(x=X * 2).fingerprint != earlier.fingerprint
    with pytest.raises(HpcgnnError, match="has changed"):
        data.load(earlier)


def test_arrays_may_be_directed_and_without_features(data):
    np.savez("graph.npz", edge_index=EDGES, y=Y)
    dataset = api.import_dataset("mine", "graph.npz", directed=True)
    graph = data.load(dataset)
    assert np.argwhere(graph.adjacency.toarray().T).tolist() == [[0, 1], [1, 0], [1, 2], [3, 4]]
    assert graph.features.shape == (8, 65)
    assert np.isfinite(as_dense(graph.features)).all()
    assert data.node_ids(dataset).to_list() == NODE.tolist()


def test_table_options_are_not_ignored_for_arrays():
    imported()
    with pytest.raises(HpcgnnError, match="--label applies to tables"):
        api.import_dataset("mine", "graph.npz", label="kind")


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.float,
        torch.Tensor.bfloat16,
        torch.Tensor.to_sparse,
        torch.Tensor.requires_grad_,
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_pyg_data_gives_the_graph_of_its_arrays(form):
    tensors = {k: torch.tensor(v) for k, v in ({"edge_index": EDGES, "y": Y} | MASKS).items()}
    graph = Data(x=form(torch.tensor(X)), **tensors)
    assert api.import_dataset("mine", graph) == imported(**MASKS)


@pytest.mark.parametrize("other", [HeteroData(), {"x": X}])
def test_other_objects_are_refused(other):
    with pytest.raises(HpcgnnError, match=type(other).__name__):
        api.import_dataset("mine", other)
