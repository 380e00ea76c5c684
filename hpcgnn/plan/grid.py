"""Grid files: what they may hold, and reading them."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.files import user_path
from hpcgnn.plan.arguments import checked_value, one_by_one
from hpcgnn.plan.record import Role
from hpcgnn.plan.search import MOST_TRIALS, Search, SearchSpace
from hpcgnn.plan.strict import LAUNCH_SETTINGS, StrictModel, Whole
from hpcgnn.train.settings import TASK_SETTINGS, checked_setting

Names = Annotated[list[str], Field(min_length=1)]
Seeds = Annotated[list[Whole], Field(min_length=1)]
Text = Annotated[str, AfterValidator(lambda text: " ".join(text.split())), Field(min_length=1)]
Axes = Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(one_by_one)]


class _Section(StrictModel):
    caption: Text | None = None
    datasets: Names | None = None
    models: Names | None = None
    seeds: Seeds | None = None
    settings: dict[str, Any] = {}
    vary: Axes = {}
    """Every combination of these values is run."""
    search: Search | None = None

    @field_validator("settings")
    @classmethod
    def _valid_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for key in settings.keys() & cls.model_fields.keys():
            raise HpcgnnError(f"{key} is not a setting, so it belongs above [settings].")
        return checked_with_launch_settings(settings)

    @field_validator("vary")
    @classmethod
    def _valid_values(cls, vary: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {name: [checked_value(name, value) for value in vary[name]] for name in vary}


class Experiment(_Section):
    """A part of a grid. What it does not say, it takes from the grid."""

    name: str
    role: Role | None = None
    """By default `noise` where a noise level varies, and otherwise `main`."""


class Definition(StrictModel):
    """A model under a name of the user's, with settings and a search space of its own."""

    model: str | None = None
    """By default, the name itself."""
    settings: dict[str, Any] = {}
    space: SearchSpace = {}

    @field_validator("settings")
    @classmethod
    def _valid_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for name in sorted(settings.keys() & {*TASK_SETTINGS, "data_defaults"}):
            raise HpcgnnError(
                f"{name} poses the task, so it belongs to the grid or an experiment, not a model."
            )
        return checked_with_launch_settings(settings)


class Grid(_Section):
    name: str
    title: Text | None = None
    names: dict[str, Text] = {}
    """What tables call some datasets and models."""
    define: dict[str, Definition] = {}
    experiments: Annotated[list[Experiment], Field(min_length=1)] = [Experiment(name="main")]


def checked_with_launch_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings, and perhaps some of `LAUNCH_SETTINGS`."""
    checked = {name: checked_value(name, value) for name, value in of_runs(settings).items()}
    if "data_defaults" in settings:
        checked["data_defaults"] = value = settings["data_defaults"]
        if not isinstance(value, bool):
            raise HpcgnnError(f"data_defaults must be true or false, not {value!r}.")
    if "trials" in settings:
        checked["trials"] = checked_setting("epochs", settings["trials"], called="trials")
        if checked["trials"] > MOST_TRIALS:
            raise HpcgnnError(f"A study takes {MOST_TRIALS:,} trials at most.")
    return checked


def of_runs(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in LAUNCH_SETTINGS}


def shipped_grids() -> dict[str, Traversable]:
    entries = files("hpcgnn.tuning").iterdir()
    return {e.name.removesuffix(".toml"): e for e in entries if e.name.endswith(".toml")}


def load_grid(name_or_path: str | Path) -> Grid:
    path, shipped = user_path(name_or_path), shipped_grids()
    source = shipped.get(str(name_or_path), path)
    if source is path and not path.exists() and not path.suffix and "/" not in str(name_or_path):
        raise unknown_name("grid", str(name_or_path), shipped)
    try:
        table = _parsed(source.read_text(encoding="utf-8-sig"))
        return Grid.model_validate({"name": path.stem} | table)
    except OSError as error:
        raise HpcgnnError(f"Cannot read the grid {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise HpcgnnError(f"The grid {path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise HpcgnnError(f"In the grid {path}, {place}: {first['msg']}.") from error
    except (ValueError, HpcgnnError) as error:
        raise HpcgnnError(f"In the grid {path}: {error}") from error


def _parsed(text: str) -> dict[str, Any]:
    """tomllib names only the place of a fault, which may be a character that nobody can see."""
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if not (place := re.search(r"at line (\d+)", str(error))):
            raise
        line = text.split("\n")[int(place[1]) - 1]
        if re.search(r"=\s*\d+,\d|\b0,0\d", line):
            hint = "Write decimals with a point."
        elif re.search("[“”‘’]", line):
            hint = "Use straight quotes."
        else:
            hint = "A line holds key = value, a [table] or a # comment, and lists take commas."
        raise HpcgnnError(f"{error}: {line[:100]!r}. {hint}") from error
    if not table:
        raise HpcgnnError("It is empty.")
    return table
