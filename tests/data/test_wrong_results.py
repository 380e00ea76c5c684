"""Tables that a naive reading would turn into a wrong result."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from hpcgnn import api
from hpcgnn.data.given_splits import codes_by_time
from hpcgnn.data.graph import TEST, TRAIN, VAL, as_dense
from hpcgnn.errors import HpcgnnError
from tests.data.tables import features_of, imported

RANDOM = np.random.default_rng(0)
ROW = np.arange(100)
NODES = pl.DataFrame({"id": ROW, "size": RANDOM.normal(size=100), "label": ROW // 50})
EDGES = pl.DataFrame({"source": ROW, "target": (ROW + 1) % 100})


def changed(options=None, edges=EDGES, drop=(), **columns):
    nodes = NODES.drop(drop).with_columns(**{k: pl.Series(v) for k, v in columns.items()})
    return api.import_dataset("mine", nodes, edges=edges, **options or {})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", ROW + 1),
        ("n", ROW * 10.0),
        ("n", RANDOM.permutation(150)[:100]),
        ("n", RANDOM.integers(1, 999, 100).cumsum()),
        ("n", RANDOM.integers(10**7, 10**8, 100)),
        ("n", RANDOM.integers(10**10, 10**15, 100)),
        ("shopId", RANDOM.integers(0, 10**5, 100)),
    ],
)
def test_ids_and_counters_are_no_features(name, values):
    assert changed(**{name: values}) == changed()
    assert changed({"number": name}, **{name: values}).size.features == 2
    assert changed(drop="size", **{name: values}).size.features == 65


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.integers(0, 150, 100),
        RANDOM.lognormal(14, 2, 100).astype(int),
        np.sort(RANDOM.integers(1_600_000_000, 1_700_000_000, 100)),
    ],
    ids=["counts", "amounts", "Unix times"],
)
def test_quantities_are_neither_dropped_nor_taken_for_ids(values):
    assert changed(drop="id", paid=values) == changed(paid=values)
    assert changed(paid=values).size.features == 2


def test_the_ids_are_the_column_that_the_edges_refer_to(data):
    dataset = changed(id=ROW + 5000, new=ROW[::-1])
    assert data.node_ids(dataset)[0] == "99"
    assert dataset.size.features == 1


def test_a_copy_of_the_label_is_refused_unless_the_nodes_to_predict_have_it():
    labels, codes = [*(ROW[:90] % 2), *[None] * 10], ROW % 2 + 1
    for copy in ([*codes[:90], *[None] * 10], [*codes[:90], *[0] * 10]):
        with pytest.raises(HpcgnnError, match=r"'code' gives the label away.*--ignore"):
            changed(label=labels, code=copy)
    with pytest.raises(HpcgnnError, match="'kind' gives the label away"):
        changed(kind=np.where(ROW < 50, "cat", "dog"))
    assert changed({"category": "code"}, code=ROW // 50).size.features == 3
    assert changed(label=labels, code=codes).size.features == 2
    assert changed(label=ROW < 6, flag=ROW < 5).size.features == 2


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([f"Town {row}" for row in ROW], "names or quantities"),
        (RANDOM.random(100), "names or quantities"),
        (ROW % 25 / 10, "look like a quantity"),
        (np.where(ROW < 70, ROW % 5, ROW**2), "look like a quantity"),
        (["red", "blue", "red|green", "blue"] * 25, r"'red\|green' holds several labels"),
        (["red", "blue", "red, blue", "blue"] * 25, "several labels"),
        (["['red']", "['red', 'blue']"] * 50, "several labels"),
        ([["red"], ["red", "blue"]] * 50, "several labels"),
        (["1", "2", "Unknown", "1"] * 25, "'Unknown' may be a class or a missing label"),
    ],
)
def test_labels_that_are_no_classes_are_refused(labels, message):
    with pytest.raises(HpcgnnError, match=message):
        changed(label=labels)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["Paris", "Paris, Texas"], {}),
        (["(0, 5]", "(5, 10]"], {}),
        ([0.5, 1.0, 1.5, 2.0], {}),
        (["red", "red|blue"], {"category": "label"}),
    ],
)
def test_classes_may_look_odd(names, options):
    assert changed(options, label=(names * 50)[:100]).size.classes == len(names)


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_an_accountant_s_negatives_are_neither_vectors_nor_names(form):
    with pytest.raises(HpcgnnError, match=r"row 2.*is not a plain number"):
        features_of([form.format(debt) for debt in (1.5, 2.25, 7.5, 3.5, 0.5, 8.75)])


def test_a_row_of_totals_is_no_node_though_it_sums_the_labels():
    rows, edges = NODES.write_csv(), EDGES.write_csv()
    with pytest.raises(HpcgnnError, match=r"row 102.*a row of totals"):
        imported(f"{rows}Total,3.5,50\n", edges)
    assert imported(f"{rows}Total,3.5,1\n", edges).size.nodes == 101


def test_separators_in_titles_and_cells_do_not_hide_a_short_row():
    nodes = NODES.with_columns(size=pl.when(pl.col("id") == 0).then(pl.lit("a, b, c")))
    rows = nodes.select("id", "label", "size").write_csv()
    assert imported(f"Shops,,\n{rows}", EDGES.write_csv()).size.nodes == 100
    with pytest.raises(HpcgnnError, match="row 103: '100' has 1 cells"):
        imported(f"Shops,,\n{rows}100\n", EDGES.write_csv())


def test_half_an_edge_is_no_title():
    with pytest.raises(HpcgnnError, match="row 1: '7' begins with an id"):
        imported(NODES.write_csv(), ",7\n" + EDGES.write_csv(include_header=False))


def test_ids_that_their_type_has_rounded_are_refused():
    ids, edges = ROW + 2**24, EDGES + 2**24
    assert changed(id=ids, edges=edges.cast(pl.Float64)) == changed()
    with pytest.raises(HpcgnnError, match="too large an id for Float32"):
        changed(id=ids, edges=edges.cast(pl.Float32))


def test_a_split_is_found_as_masks_or_under_any_name():
    parts = np.array(["train", "val", "test", "train"] * 25)
    masks = {f"{part}_mask": parts == part for part in ("train", "val", "test")}
    as_numbers = {f"is_{part}": (parts == part) * 1 for part in ("train", "val", "test")}
    expected = changed(split=parts)
    assert expected.size.given_splits == expected.size.features == 1
    assert changed(**masks) == changed(**as_numbers) == changed(subset=parts) == expected
    with pytest.raises(HpcgnnError, match=r"row 1, column 'val_mask'.*second part"):
        changed(**masks | {"val_mask": ROW < 2})


def test_missing_validation_nodes_are_drawn_from_each_class_of_train(data):
    graph = data.load(changed(split=["train", "test"] * 50))
    (codes,) = graph.given_splits
    assert (codes[1::2] == TEST).all()
    assert np.bincount(graph.labels[codes == VAL]).tolist() == [5, 5]


def test_a_split_by_time_leaves_the_time_out_of_the_features(data):
    days = np.datetime64("2024-01-01") + (order := RANDOM.permutation(100)).astype("m8[D]")
    dataset = changed({"time": "day"}, day=days)
    assert dataset == changed(split=np.select([order < 60, order < 80], ["train", "val"], "test"))
    written = pl.Series(days).dt.strftime("%d/%m/%Y")
    assert changed({"time": "day", "date_format": "%d/%m/%Y"}, day=written) == dataset
    with pytest.raises(HpcgnnError, match="--date-format"):
        changed({"time": "day"}, day=written)
    with pytest.raises(HpcgnnError, match="row 1, column 'day': an empty cell is no time"):
        changed({"time": "day"}, day=pl.Series(days).shift())


@given(st.lists(st.integers(0, 9)).filter(lambda times: len(set(times)) > 2))
def test_each_part_by_time_is_strictly_later_than_the_one_before(times):
    times = np.array(times)
    (codes,) = codes_by_time(times, np.zeros(len(times)))
    train, val, test = (times[codes == code] for code in (TRAIN, VAL, TEST))
    assert train.max() < val.min() and val.max() < test.min()


@pytest.mark.parametrize("form", ["{},{},{}", "[{}, {}, {}]", "[ {} {}  {}]", "c({}, {}, {})"])
def test_vectors_in_cells(form):
    vectors = np.random.default_rng(0).normal(size=(6, 3))
    features = features_of([form.format(*vector) for vector in vectors])
    assert np.allclose(features, zscore(vectors), atol=1e-6)


def test_homophily_stands_beside_its_chance_level():
    notes = []
    changed({"on_event": notes.append}, label=ROW < 10)
    expected = "98.0% of the edges between labelled nodes stay within a class, against 82.0%"
    assert any(expected in note.text for note in notes)


def test_an_npz_s_other_names_and_further_arrays_are_used_or_named(data):
    masks = np.array([[[0], [1]], [[1], [2]], [[2], [0]]]) == ROW % 3
    graph = {"node_features": np.eye(100), "node_labels": ROW % 2, "edges": EDGES.to_numpy()}
    np.savez("g.npz", **graph, train_masks=masks[0], val_masks=masks[1], test_masks=masks[2])
    loaded = data.load(api.import_dataset("mine", "g.npz"))
    assert np.array_equal(as_dense(loaded.features), np.eye(100))
    assert loaded.given_splits[:, :3].tolist() == [[1, 2, 3], [3, 1, 2]]

    names, notes = [f"n{row}" for row in ROW], []
    lists = {"train_idx": ROW[:60], "valid_idx": ROW[60:70], "test_idx": ROW[70:]}
    values = {"edge_weight": ROW + 1, "edge_type": ROW % 2, "edge_type_names": ["even", "odd"]}
    np.savez("g.npz", **graph, **lists, **values, node_names=names, year=ROW)
    dataset = api.import_dataset("mine", "g.npz", directed=True, on_event=notes.append)
    loaded = data.load(dataset)
    assert np.bincount(loaded.given_splits[0]).tolist() == [0, 60, 10, 30]
    assert np.array_equal(loaded.edge_weight, loaded.edge_index[0] + 1)
    assert np.array_equal(loaded.edge_type, loaded.edge_index[0] % 2)
    assert loaded.edge_type_names == ("even", "odd")
    assert data.node_ids(dataset).to_list() == names
    assert "Arrays left out: 'year'." in [note.text for note in notes]
    by_time = data.load(api.import_dataset("mine", "g.npz", time="year"))
    assert np.bincount(by_time.given_splits[0]).tolist() == [0, 60, 20, 20]
