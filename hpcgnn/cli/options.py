"""Options that several commands share, and reading their values."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcgnn.errors import HpcgnnError

DEFAULT_STORE = Path("results")
_MOST_SEEDS = 100_000

Out = Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")]
Folder = Annotated[Path, typer.Argument(metavar="[DIR]", help="The results folder.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting, as in --set patience=100."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that hpcgnn did not write, or you edited.")
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try diverged runs again.")]


def parse_names(text: str | None, option: str) -> list[str] | None:
    if text is None:
        return None
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise HpcgnnError(f"{option} is empty.")
    return names


def parse_seeds(text: str | None) -> list[int] | None:
    seeds: list[int] = []
    for word in parse_names(text, "--seeds") or []:
        first, dash, last = word.partition("-")
        last = last if dash else first
        if not (
            first.isdecimal() and last.isdecimal() and 0 <= int(last) - int(first) < _MOST_SEEDS
        ):
            raise HpcgnnError(f"--seeds takes whole numbers, as in 0,1,2 or 0-9, not {word!r}.")
        seeds += range(int(first), int(last) + 1)
    return seeds or None


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    settings = {}
    for assignment in assignments or []:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise HpcgnnError(f"--set takes KEY=VALUE, not {assignment!r}.")
        settings[key.strip()] = _value(text.strip())
    return settings


def _value(text: str) -> Any:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return float(text)  # TOML has no .5
    return text
