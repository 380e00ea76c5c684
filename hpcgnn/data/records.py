"""Fitted state as JSON and plain arrays, so that it is stored and read back without pickle."""

from typing import Annotated

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def _put_aside(array: np.ndarray, info: SerializationInfo) -> str:
    arrays = info.context
    assert arrays is not None
    arrays[name := f"encoder_{len(arrays)}"] = array
    return name


def _take_back(value: np.ndarray | str, info: ValidationInfo) -> np.ndarray:
    return np.asarray(value) if info.context is None else np.array(info.context[str(value)])


Array = Annotated[np.ndarray, PlainValidator(_take_back), PlainSerializer(_put_aside)]
"""In JSON it is a name, under which the array lies in the mapping that is passed as `context`."""
