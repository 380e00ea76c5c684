"""What tables call each model: the grid's name for it, and no more than it takes to tell it apart.

Namesakes are told apart by the settings that their experiment varies, then by the experiment's
name, then by a search's budget, and last by a version number in the order of the launches.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.registry import WIDTH_CLASSES
from hpcgnn.report.entries import Entry
from hpcgnn.report.problem import qualified
from hpcgnn.train.settings import describe_settings, written
from hpcgnn.words import counted

_NAMED_BY_VALUE = ("method", "loss")


def model_labels(
    entries: list[Entry], names: Mapping[str, str], *, follows_papers: bool
) -> dict[Entry, str]:
    """`entries` come in the order of their launches."""
    name = _names(entries, names)
    # A model that several experiments share is called as the first of them calls it.
    twins = _grouped(entries, lambda e: (name[e], e.cell.dataset, e.variant))
    first = {entry: group[0] for group in twins.values() for entry in group}
    shown: dict[Entry, dict[str, Any]] = {}
    for group in _grouped(entries, lambda e: (name[e], e.cell.experiment)).values():
        varied = _varied(group)
        for entry in group:
            is_all = follows_papers and entry.role != "ablation"
            wanted = (varied | entry.departures.keys()) if is_all else varied
            unnamed = entry.changes.keys() & entry.cell.unnamed_changes.keys()
            shown[entry] = {key: entry.changes[key] for key in wanted & unnamed}
    details = {entry: [_in_brief(shown[first[entry]])] for entry in entries}

    def namesakes() -> Iterable[list[Entry]]:
        return _grouped(entries, lambda e: qualified(name[e], *details[e])).values()

    for group in namesakes():
        has_variants = _is_ambiguous(group, lambda e: e.variant, lambda e: e.cell.dataset)
        for entry in group:
            is_changed = bool(entry.departures.keys() - shown[first[entry]].keys())
            if first[entry].role == "ablation" and is_changed:
                details[entry].append(first[entry].cell.experiment)
            elif has_variants and (is_changed or entry.trials):
                experiment = first[entry].cell.experiment
                details[entry].append(experiment if experiment != "main" else "")
    for tell_apart in (_experiments, _budgets, _versions):
        for group in namesakes():
            if _is_ambiguous(group, lambda e: e.key, lambda e: e.problem.as_run):
                for entry, detail in tell_apart(group).items():
                    details[entry].append(detail)
    return {entry: qualified(name[entry], *details[entry]) for entry in entries}


def _names(entries: list[Entry], names: Mapping[str, str]) -> dict[Entry, str]:
    """A model that a later launch renamed has its new name in the earlier launches too."""
    models = {entry.cell.model for entry in entries}
    classes = _grouped(models, lambda model: model.rpartition(":")[2])

    def of(entry: Entry) -> str:
        model, short = entry.cell.model, entry.cell.model.rpartition(":")[2]
        name = entry.cell.label or names.get(model) or (model if classes[short][1:] else short)
        if entry.part != ENSEMBLE:
            return f"{name} {entry.part}".rstrip()
        ensemble = names.get(ENSEMBLE, ENSEMBLE)
        return (
            ensemble if (model, entry.cell.label) == (ACROSS_MODELS, None) else f"{name} {ensemble}"
        )

    found: dict[Entry, str] = {}
    for group in _grouped(entries, lambda e: e.key).values():
        current = [of(entry) for entry in group if entry.plan is group[-1].plan]
        found |= {entry: of(entry) if of(entry) in current else current[0] for entry in group}
    return found


def _varied(entries: list[Entry]) -> set[str]:
    """The settings in which these differ on some dataset."""
    varied: set[str] = set()
    for group in _grouped(entries, lambda e: e.cell.dataset).values():
        values = [{(k, written(v)) for k, v in entry.departures.items()} for entry in group]
        varied |= {key for key, _ in set.union(*values) - set.intersection(*values)}
    return varied


def _in_brief(settings: dict[str, Any]) -> str:
    words = [settings[key] for key in _NAMED_BY_VALUE if key in settings]
    settings = {key: value for key, value in settings.items() if key not in _NAMED_BY_VALUE}
    for letter, widths in WIDTH_CLASSES.items():
        if all(written(settings.get(key)) == written(value) for key, value in widths.items()):
            words.append(f"class {letter}")
            settings = {key: value for key, value in settings.items() if key not in widths}
    return ", ".join(filter(None, [*words, describe_settings(settings)]))


def _experiments(group: list[Entry]) -> dict[Entry, str]:
    if not _is_ambiguous(group, lambda e: e.cell.experiment, lambda e: e.problem.as_run):
        return {}
    first = {key: same[0] for key, same in _grouped(group, lambda e: e.key).items()}
    return {entry: first[entry.key].cell.experiment for entry in group}


def _budgets(group: list[Entry]) -> dict[Entry, str]:
    if len({entry.trials for entry in group}) == 1:
        return {}
    return {entry: counted(entry.trials, "trial") for entry in group if entry.trials}


def _versions(group: list[Entry]) -> dict[Entry, str]:
    """A launch begins a new version when it asks for something else than the version before."""
    numbers: dict[str, int] = {}
    versions: list[dict[Hashable, str]] = [{}]
    for launch in _grouped(group, lambda e: id(e.plan)).values():
        new = [entry for entry in launch if entry.key not in numbers]
        for entry in sorted(new, key=lambda e: e.problem.as_run not in versions[-1]):
            if versions[-1].get(entry.problem.as_run, entry.key) != entry.key:
                versions.append({})
            versions[-1][entry.problem.as_run] = entry.key
            numbers[entry.key] = len(versions)
    return {entry: f"version {numbers[entry.key]}" for entry in group}


def _is_ambiguous(
    group: list[Entry], what: Callable[[Entry], Hashable], where: Callable[[Entry], Hashable]
) -> bool:
    return any(len(set(map(what, rivals))) > 1 for rivals in _grouped(group, where).values())


def _grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
