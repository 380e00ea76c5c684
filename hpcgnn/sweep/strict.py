"""The base of a grid file's tables."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.train.settings import SETTING_TYPES


class StrictTable(BaseModel):
    """No value changes its type, and a misspelt or misplaced key is named."""

    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key in cls.model_fields:
                continue
            if key in SETTING_TYPES or key == "trials":
                place = "search.space" if "space" in cls.model_fields else "settings"
                raise HpcgnnError(f"{key} is a setting, so it belongs under [{place}].")
            raise unknown_name("key", key, cls.model_fields)
        return table
