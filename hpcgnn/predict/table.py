"""The table of predictions, which `predict` and `apply` both write."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl


def prediction_table(
    ids: pl.Series, class_names: Sequence[str], probabilities: np.ndarray, predictions: np.ndarray
) -> pl.DataFrame:
    """Each node's id, its predicted class, and that class's probability."""
    of_predicted = probabilities[np.arange(len(predictions)), predictions]
    return pl.DataFrame(
        {
            "id": ids,
            "prediction": pl.Series(class_names).gather(predictions),
            "probability": of_predicted.astype(np.float32),
        }
    )


def named_columns(prefix: str, names: Iterable[object], values: np.ndarray) -> pl.DataFrame:
    schema = [f"{prefix}_{name}" for name in names]
    return pl.DataFrame(values.astype(np.float32), schema=schema, orient="row")
