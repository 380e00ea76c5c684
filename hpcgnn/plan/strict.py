"""The base of a grid file's tables."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.train.settings import SETTING_TYPES

LAUNCH_SETTINGS = ("trials", "data_defaults")
"""These are given as settings are, but shape the plan and are no part of a run."""


def _without_zero_decimals(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, BeforeValidator(_without_zero_decimals)]


class StrictModel(BaseModel):
    """No value changes its type, but for `1.0` as `1`, and a misspelt or misplaced key is named."""

    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if key in cls.model_fields:
                continue
            if key in SETTING_TYPES or key in LAUNCH_SETTINGS:
                place = "settings" if "settings" in cls.model_fields else "search.space"
                if "model" in cls.model_fields:
                    raise HpcgnnError(f"{key} is a setting, so write it as settings.{key} here.")
                raise HpcgnnError(f"{key} is a setting, so it belongs under [{place}].")
            raise unknown_name("key", key, cls.model_fields)
        counts = [key for key in table if cls.model_fields[key].annotation is int]
        return table | {key: _without_zero_decimals(table[key]) for key in counts}
