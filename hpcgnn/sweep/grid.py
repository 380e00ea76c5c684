"""Grid files: what they may hold, and reading them."""

import tomllib
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.store.plans import Role
from hpcgnn.train.settings import SETTING_TYPES, checked_setting, checked_settings

Names = Annotated[list[str], Field(min_length=1)]
Seeds = Annotated[list[int], Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    datasets: Names | None = None
    models: Names | None = None
    seeds: Seeds | None = None
    settings: dict[str, Any] = {}
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Every combination of these values is run."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key in SETTING_TYPES:
                raise HpcgnnError(f"{key} is a setting, so it belongs under [settings].")
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return table

    @field_validator("settings")
    @classmethod
    def _valid_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for key in settings.keys() & cls.model_fields.keys():
            raise HpcgnnError(f"{key} is not a setting, so it belongs above [settings].")
        return checked_settings(settings)

    @field_validator("vary")
    @classmethod
    def _valid_values(cls, vary: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {name: [checked_setting(name, value) for value in vary[name]] for name in vary}


class Experiment(_Section):
    """A part of a grid. What it does not say, it takes from the grid."""

    name: str
    role: Role = "main"


class Grid(_Section):
    name: str
    experiments: Annotated[list[Experiment], Field(min_length=1)] = [Experiment(name="main")]


def shipped_grids() -> dict[str, Traversable]:
    entries = files("hpcgnn.tuning").iterdir()
    return {e.name.removesuffix(".toml"): e for e in entries if e.name.endswith(".toml")}


def load_grid(name_or_path: str | Path) -> Grid:
    path, shipped = Path(name_or_path).expanduser(), shipped_grids()
    source = shipped.get(str(name_or_path), path)
    if source is path and not path.exists() and not path.suffix and len(path.parts) < 2:
        raise unknown_name("grid", str(name_or_path), shipped)
    try:
        table = tomllib.loads(source.read_text(encoding="utf-8-sig"))
        return Grid.model_validate({"name": path.stem} | table)
    except OSError as error:
        raise HpcgnnError(f"Cannot read the grid {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise HpcgnnError(f"The grid {path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise HpcgnnError(f"In the grid {path}, {place}: {first['msg']}.") from error
    except (tomllib.TOMLDecodeError, HpcgnnError) as error:
        raise HpcgnnError(f"In the grid {path}: {error}") from error
