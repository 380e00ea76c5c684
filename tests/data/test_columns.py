"""What each kind of column becomes."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from hpcgnn.data.tables.columns import MOST_CATEGORIES
from hpcgnn.data.tables.rescale import Rescaler
from hpcgnn.errors import HpcgnnError
from tests.data.tables import NODES, features_of, imported, notes_of

AMOUNTS = [1200.5, -3, 0.25, 17, 1234567, 8]


@given(st.lists(st.just(0.0) | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_any_numbers_keep_their_order_on_a_small_scale(numbers):
    values = np.sort(numbers * 3)
    scaled = Rescaler.fit(values).transform(values)
    assert (np.diff(scaled) >= 0).all()
    assert np.abs(scaled).max() <= np.sqrt(len(values))


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_numbers_of_any_scale_are_standardised(scale):
    expected = zscore(AMOUNTS)
    assert np.allclose(features_of(np.array(AMOUNTS) * scale)[:, 0], expected, atol=1e-6)


def test_a_heavy_tail_does_not_flatten_the_rest():
    amounts = np.random.default_rng(0).lognormal(0, 5, 1000)
    assert np.corrcoef(features_of(amounts)[:, 0], np.log(amounts))[0, 1] > 0.99


@pytest.mark.parametrize("spread", [0.1, 5])
def test_a_sparse_column_stays_sparse(spread):
    amounts = np.random.default_rng(0).lognormal(9, spread, 1000) * (np.arange(1000) % 10 == 0)
    scaled = features_of(amounts)[:, 0]
    assert np.array_equal(scaled != 0, amounts != 0)
    assert 0.5 < np.median(scaled[scaled != 0]) < 1.5


@pytest.mark.parametrize("missing", [None, "NA", "NaN", "null", "-"])
def test_a_missing_number_is_the_mean_with_a_flag(missing):
    features = features_of(["1", "2", missing, "3", "4", "5"])
    assert np.allclose(features[:, 0], np.array([-2, -1, 0, 0, 1, 2]) / 2**0.5)
    assert features[:, 1].tolist() == [0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "1200,5|-3|0,25|17|1234567|8",
        "1.200,5|−3|0,25|17|1.234.567|8",
        "1,200.5|-3|.25|+17|1,234,567|8.0",
        "$1,200.50|-$3.00|$0.25|$17|$1,234,567|$8",
        "1.200,5 €|-3 €|0,25 €|17 €|1.234.567 €|8 €",
        "120050%|-300%|25%|1700%|123456700%|800%",
        "1 200,5|-3|2,5E-1|17|1 234 567|8",
    ],
)
def test_notations_give_the_same_numbers(text):
    assert np.array_equal(features_of(text.split("|")), features_of(AMOUNTS))


def test_an_ambiguous_mark_takes_an_option():
    text = ["1,200", "3", "4", "5", "9"]
    with pytest.raises(HpcgnnError, match=r"row 2.*'1,200'.*--decimal"):
        features_of(text)
    assert np.array_equal(features_of(text, decimal="."), features_of([1200, 3, 4, 5, 9]))
    assert np.array_equal(features_of(text, decimal=","), features_of([1.2, 3.0, 4.0, 5.0, 9.0]))
    with pytest.raises(HpcgnnError, match=r"'1\.200'.*--decimal"):
        imported("id;label;x\n1;a;1.200\n2;b;3\n3;a;4\n4;b;5\n5;a;9\n", "1 2\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1|2|twelve|4|5", "row 4, column 'x': 'twelve' is not a plain number"),
        ("1.5|2,5|3.5|4.5|5.5", "'2,5' is not a plain number"),
        ("$1|$2|€3|$4|$5", r"'\$1' is not a plain number"),
        ("1 kg|2 kg|3 kg|4 kg|5 kg", "'1 kg' is not a plain number"),
        ("1|2|007|4|5", "'007' may be a code or a number"),
        ("01/02/2024|" * 4 + "03/02/2024", "'01/02/2024' is not a date like"),
        ("1 Feb 2024|" * 4 + "3 Feb 2024", "'1 Feb 2024' is not a date like"),
    ],
)
def test_a_doubtful_column_is_not_retyped(text, message):
    values = text.split("|")
    with pytest.raises(HpcgnnError, match=message):
        features_of(values)
    assert features_of(values, category="x").shape[1] == len(set(values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TRUE|false|Yes|no|True", [[1], [0], [1], [0], [1]]),
        ("red|blue|Red|NA|blue", [[0, 1], [1, 0], [0, 1], [0, 0], [1, 0]]),
        ("02134|10001|02134|10001|10001", [[1, 0], [0, 1], [1, 0], [0, 1], [0, 1]]),
    ],
)
def test_booleans_and_categories(text, expected):
    assert features_of(text.split("|")).tolist() == expected


@pytest.mark.parametrize("as_text", [True, False])
def test_dates_are_times(as_text):
    hours = [0, 5, 30, 31, 100]
    dates = [datetime(2024, 2, 1 + hour // 24, hour % 24) for hour in hours]
    assert np.allclose(features_of(dates, as_text=as_text)[:, 0], zscore(hours), atol=1e-5)


def test_a_column_of_vectors_gives_a_feature_for_each_place():
    vectors = np.random.default_rng(0).normal(size=(6, 3))
    assert np.allclose(features_of(vectors.tolist(), as_text=False), zscore(vectors), atol=1e-6)
    with pytest.raises(HpcgnnError, match="row 6, column 'x'"):
        features_of([[1, 2]] * 5 + [[1]], as_text=False)


def test_a_column_of_names_does_not_explode():
    nodes = pl.DataFrame({"id": range(3000)}).with_columns(
        label=pl.col("id") % 2,
        review=pl.format("review {}", pl.col("id") % 2900),
        town=pl.format("town {}", pl.col("id") % 1000),
    )
    notes = notes_of(nodes=nodes.write_csv())
    assert "names or ids, unless --category or --text: 'review' (2,900 values)" in notes
    assert f"Features: {MOST_CATEGORIES + 1}." in notes
    assert imported(nodes.write_csv(), category="review").size.features == 2 * (MOST_CATEGORIES + 1)


@pytest.mark.parametrize("name", ["*", "^p.*$", "row", "count", "[x]"])
@pytest.mark.parametrize("column", ["id", "label", "price", "colour"])
def test_a_columns_name_is_only_a_name(name, column):
    options = {column: name} if column in ("id", "label") else {}
    assert imported(NODES.replace(column, name), **options) == imported()
