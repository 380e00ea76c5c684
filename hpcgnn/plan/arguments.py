"""Single arguments of plug-ins, such as `model_args.heads`, which can be set, varied and searched.

A run knows only whole tables, so planning folds the single arguments into them.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from hpcgnn.errors import unknown_name
from hpcgnn.train.settings import SETTING_TYPES, checked_setting, describe_settings, written

TABLES = tuple(name for name in SETTING_TYPES if name.endswith("_args"))


def setting_of(name: str) -> str:
    return name.partition(".")[0]


def is_argument(name: str) -> bool:
    if "." in name and setting_of(name) not in TABLES:
        raise unknown_name("table of arguments", setting_of(name), TABLES)
    return "." in name


def checked_value(name: str, value: Any) -> Any:
    """Of a setting or of a single argument."""
    if not is_argument(name):
        return checked_setting(name, value)
    checked_setting(setting_of(name), {name: value})
    return value


def one_by_one(entries: Any) -> Any:
    """TOML reads `model_args.heads = [1, 2]` as a table, which this takes apart again."""
    if not isinstance(entries, dict):
        return entries
    flat: dict[str, Any] = {}
    for name, entry in entries.items():
        if name in TABLES and isinstance(entry, dict):
            flat |= {f"{name}.{key}": value for key, value in entry.items()}
        else:
            flat[name] = entry
    return flat


def names_in(settings: Mapping[str, Any]) -> Iterator[str]:
    """Those of checked settings, and those of the arguments in their tables."""
    for name, value in settings.items():
        yield name
        if name in TABLES:
            yield from (f"{name}.{key}" for key in json.loads(value))


def describe_one_by_one(settings: Mapping[str, Any]) -> str:
    """As `--set` takes them, with `model_args.heads=4` in place of a table's JSON."""
    arguments = one_by_one(
        {name: json.loads(settings[name]) for name in TABLES if name in settings}
    )
    plain = describe_settings({k: v for k, v in settings.items() if k not in TABLES})
    return " ".join([plain, *(f"{k}={written(v)}" for k, v in arguments.items())]).strip()


def folded(settings: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """With each single argument in its table, which starts as `settings` or else `base` has it."""
    whole = {name: value for name, value in settings.items() if not is_argument(name)}
    for name in filter(is_argument, settings):
        table, _, key = name.partition(".")
        earlier = json.loads({**(base or {}), **whole}.get(table, "{}"))
        whole[table] = checked_setting(table, earlier | {key: settings[name]})
    return whole
