import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hpcgnn.data.graph import as_dense
from hpcgnn.task.bins import BINS, MOST_COLUMNS
from hpcgnn.task.scaling import Scaler

NUMBERS = st.floats(-1e6, 1e6, width=32, allow_subnormal=False).filter(bool)


@given(arrays(np.float32, st.integers(3, 60), elements=NUMBERS, unique=True))
def test_ramps_lie_between_the_quantiles_and_add_up_to_the_value(values):
    scaler = Scaler.fit(values[:, None], "bins")
    _, lows, highs = scaler.statistics
    knots = np.unique(np.quantile(values, np.arange(BINS + 1) / BINS, method="lower"))
    assert np.array_equal(np.append(lows, highs[-1]), knots)
    ramps = scaler.apply(values[:, None])
    assert lows[0] + ramps @ (highs - lows) == pytest.approx(values, abs=0.5)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_flags_and_rare_words_stay_as_they_are(form):
    rng = np.random.default_rng(0)
    flag, word = rng.integers(2, size=200), rng.random(200) * (rng.random(200) < 0.05)
    table = np.column_stack([flag, rng.lognormal(size=200), word]).astype(np.float32)
    encoded = Scaler.fit(form(table), "bins").apply(form(table))
    assert isinstance(encoded, type(form(table))) and encoded.dtype == np.float32
    assert encoded.shape == (200, 2 + BINS)
    assert np.array_equal(as_dense(encoded)[:, :2], table[:, [0, 2]])


def test_a_wide_table_grows_by_a_bounded_number_of_columns():
    table = np.random.default_rng(0).normal(size=(100, 300)).astype(np.float32)
    assert Scaler.fit(table, "bins").apply(table).shape[1] == 300 + MOST_COLUMNS * (BINS - 1)
