"""What the commands print on stdout."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from rich.console import Console

from hpcgnn.api import Launch, Report, Status
from hpcgnn.cli.progress import duration
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer
from hpcgnn.data.info import Dataset
from hpcgnn.plan.cost import estimate
from hpcgnn.plan.record import Cell, Plan
from hpcgnn.plan.spec import RunSpec
from hpcgnn.report.formats import to_terminal
from hpcgnn.report.table import ReportTable
from hpcgnn.report.wording import GUESS_MARK, describe_scores, is_no_better_than_guessing
from hpcgnn.store.contents import Contents
from hpcgnn.store.failures import Failure
from hpcgnn.store.studies import StudyRecord
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import Settings, describe_settings
from hpcgnn.words import counted

_MOST_FAILURES_SHOWN = 20
_MOST_REPORT_ROWS = 60
_WIDTH_OFF_A_TERMINAL = 200


def outlook(planned: Launch) -> str:
    sweep, parts = planned.sweep, []
    if runs := planned.runs:
        done, to_train = planned.tally.done, len(planned.to_train)
        diverged = len(runs) - done - to_train
        earlier = f"{diverged} diverged earlier, " if diverged else ""
        parts.append(f"{counted(len(runs), 'run')}, {done} done, {earlier}{to_train} to run")
    if sweep.studies:
        total = sum(budget for _, budget in sweep.studies)
        spent = sum(planned.contents.trials_spent(*key) for key in sweep.studies)
        size = f"{counted(total, 'trial')} in {counted(len(sweep.studies), 'study', 'studies')}"
        parts.append(f"{size}, {spent} done, {total - spent} to run")
    if repeats := sum(len(study.other_seeds) for study in planned.to_search):
        parts.append(f"then {counted(repeats, 'more run')} of the chosen settings")
    return f"Grid {sweep.plan.grid}: {'; '.join(parts)}."


def show_dry_run(planned: Launch, machines: list[Machine] | None) -> None:
    sweep, plan, contents = planned.sweep, planned.sweep.plan, planned.contents
    placer = planned.placer(machines) if machines else None
    groups: dict[tuple[str, ...], list[Cell]] = defaultdict(list)
    for cell in plan.cells:
        groups[cell.experiment, cell.dataset, cell.label or cell.model].append(cell)
    to_train, rows = {spec.run_id for spec in planned.to_train}, []
    for group, cells in groups.items():
        ids = {run_id for cell in cells for run_id in cell.run_ids}
        counts = (len(ids), contents.tally(ids).done, len(ids & to_train))
        runs = [sweep.runs[cell.run_ids[0]] for cell in cells]
        rows.append([*group, *map(str, counts), *_needs(runs, placer)])
    for search in plan.searches:
        total = search.trials * len(study_ids := set(search.study_ids))
        spent = sum(contents.trials_spent(key, search.trials) for key in study_ids)
        if search.tuned_on is not None:
            others = set(search.seeds) - {search.tuned_on}
            total += len(others)
            spent += sum(contents.choice(search, seed) in contents.finished for seed in others)
        typical = sweep.studies[search.study_ids[0], search.trials].typical_run
        counts, needs = (total, spent, total - spent), _needs([typical], placer)
        group = (search.experiment, search.dataset, search.label or search.model)
        rows.append([*group, *map(str, counts), *needs])
    labels = ["experiment", "dataset", "model"]
    header = [*labels, "runs", "done", "to run", "GB", "TFLOP", "placed on"]
    notes = ["GB a worker and TFLOP are estimates for a row's largest run, or a typical trial."]
    if not machines:
        notes.append("With --address or --sbatch, the size and so the placement are not known yet.")
    elif machines[0].gpus and not machines[0].gpu_memory:
        notes.append("Set HPCGNN_GPU_GB to the GPUs' size to see which runs share or spread.")
    title = describe_settings(plan.settings)
    _show(
        ReportTable(title=title, header=header, rows=rows, label_columns=len(labels), notes=notes)
    )
    caveats = dict.fromkeys(search.caveat for search in plan.searches if search.caveat)
    spaces = dict.fromkeys(
        f"{study.name or study.label} searches {', '.join(study.search.space)}."
        for study in sweep.studies.values()
        if study.search.space
    )
    print(*spaces, *sweep.notes, *caveats, outlook(planned), sep="\n")


def _needs(runs: list[RunSpec], placer: Placer | None) -> list[str]:
    costs = [estimate(run) for run in runs]
    memories = (placer.training_bytes(run) if placer else estimate(run).memory for run in runs)
    return [
        f"{max(memories) / 1e9:,.1f}",
        f"{2 * max(cost.work for cost in costs) / 1e12:,.1f}",
        " or ".join(dict.fromkeys(str(placer.resources(run)) for run in runs)) if placer else "",
    ]


def show_ending(ended: Launch) -> None:
    sweep, root = ended.sweep, ended.store.root
    _show_studies([sweep.plan], ended.contents)
    _show_failures(ended.contents.failures.values())
    for study in ended.fruitless:
        print(f"No trial of {study} finished. Change the search's space or settings.")
    if ended.time_budget and (ended.interim or ended.tally.missing):
        chose = " Each study has chosen among its finished trials." if ended.interim else ""
        print(f"The time budget is spent.{chose} Launch again to go on.")
    concluded = len(sweep.studies) - len(ended.to_search) - len(ended.fruitless)
    runs, studies = counted(len(ended.runs), "run"), counted(len(sweep.studies), "study", "studies")
    parts = [f"{ended.tally.done} of {runs}"] if ended.runs else []
    interim = f" ({len(ended.interim)} cut short)" if ended.interim else ""
    parts += [f"{concluded + len(ended.interim)} of {studies}{interim}"] if sweep.studies else []
    verb = "is" if len(ended.runs) + len(sweep.studies) == 1 else "are"
    folder = root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root
    print(
        f"{' and '.join(parts)} {verb} in the store. "
        f"For the tables: hpcgnn report {shlex.quote(str(folder))}"
    )


def show_run(row: dict[str, Any]) -> None:
    columns = {part: f"{part}_{row['objective']}" for part in ("train", "val", "test")}
    parts = {p: (row[c], row.get(f"{p}_baseline")) for p, c in columns.items() if c in row}
    print(
        f"{row['dataset']} {row['model']} seed {row['seed']}: "
        f"{describe_scores(row['objective'], **parts)} (epoch {row['best_epoch']} of "
        f"{row['epochs_run']}; {duration(row['train_seconds'])} on {row['device']} in "
        f"{row['precision_used']}; run {row['run_id']})"
    )


def show_status(status: Status) -> None:
    rows = []
    for plan in status.plans:
        experiments = defaultdict(list)
        for cell in plan.cells:
            experiments[cell.experiment, describe_settings(cell.defaults)].append(cell)
        for (name, _), cells in experiments.items():
            tally = status.contents.tally(run_id for cell in cells for run_id in cell.run_ids)
            datasets = _some_of(cell.dataset for cell in cells)
            models = _some_of(cell.label or cell.model for cell in cells)
            changes = cells[0].changes.items()
            shared = {k: v for k, v in changes if all(cell.changes.get(k) == v for cell in cells)}
            settings = describe_settings(cells[0].defaults | plan.settings | shared)
            rows.append([plan.grid, name, datasets, models, settings, *map(str, tally)])
    header = ["grid", "experiment", "datasets", "models", "settings", "done", "failed", "missing"]
    _show(ReportTable(header=header, rows=rows, label_columns=5))
    _show_studies(status.plans, status.contents)
    _show_failures(status.contents.failures.values())
    _show_damaged(status.damaged)
    for job, state in status.jobs:
        slurm = f"{state}; " if state else ""
        print(f"Slurm job {job.job_id}: {slurm}last noted as: {job.last_word}. Log: {job.log}")
    planned = (run_id for plan in status.plans for run_id in plan.run_ids)
    total = status.contents.tally([*planned, *status.contents.repeats.values()])
    if any(total):
        print(f"Runs in all: {total.done} done, {total.failed} failed, {total.missing} missing.")


def show_tables(report: Report) -> None:
    """Each section's leading tables. The answers come last, where they stay in sight."""
    for part in (*report.parts, report.closer_look, report.answers):
        if tables := list(filter(part.leads, part.tables)):
            print(f"== {part.title} ==\n")
        for table in tables:
            _show(table, most_rows=_MOST_REPORT_ROWS)


def show_saved(report: Report) -> None:
    page = f"The report is {report.folder / 'index.html'}"
    print(*report.missing_pictures, *report.notes, page, sep="\n")


def show_datasets(datasets: dict[Dataset, bool]) -> None:
    counts = ["nodes", "edges", "features", "classes"]
    rows = [
        [
            dataset.name,
            dataset.origin,
            "yes" if is_cached else "no",
            *(f"{getattr(dataset.size, count):,}" for count in counts),
        ]
        for dataset, is_cached in datasets.items()
    ]
    header, notes = ["name", "origin", "cached", *counts], ["An undirected edge counts twice."]
    _show(ReportTable(header=header, rows=rows, label_columns=3, notes=notes))


def _show_studies(plans: Iterable[Plan], contents: Contents) -> None:
    """Each study that has begun, at the largest budget asked of it."""
    searches = sorted((s for plan in plans for s in plan.searches), key=lambda s: s.trials)
    asked = {study_id: search for search in searches for study_id in search.study_ids}
    begun = {key: contents.studies[key] for key in asked if key in contents.studies}
    names, rows, notes = Counter(study.name for study in begun.values()), [], {}
    for study_id, study in begun.items():
        name, search = study.name, asked[study_id]
        if names[name] > 1:
            name += f" [{search.tag}]"
            models = ", ".join(study.space["models"])
            fixed = describe_settings(study.space["fixed"])
            searched = f"{models} with {fixed}" if fixed else models
            notes[search.tag] = f"[{search.tag}] searches {searched}."
        rows.append([name, *_standing(study, search.trials, contents)])
    header = ["study", "choice", "trials", "pruned", "failed", "best val"]
    _show(ReportTable(header=header, rows=rows, label_columns=2, notes=list(notes.values())))
    if len(begun) < len(asked):
        print(f"Not begun: {len(asked) - len(begun)} of {counted(len(asked), 'study', 'studies')}.")


def _standing(study: StudyRecord, budget: int, contents: Contents) -> list[str]:
    trials, complete = study.trials[:budget], study.complete(budget)
    conclusion = contents.conclusion(study.study_id, budget)
    choice = study.trial_of(conclusion.choice) if conclusion else None
    shape = {k: v for k, v in choice.settings.items() if "hidden" in k} if choice else {}
    best = ""
    if complete:
        metric = METRICS[study.space["fixed"].get("objective", Settings.objective)]
        baseline = contents.runs.filter(run_id=complete[0].run_id)["val_baseline"].first()
        is_guess = is_no_better_than_guessing(complete[0].score, cast("float | None", baseline))
        best = f"{complete[0].score:.1%} {metric.title}{GUESS_MARK if is_guess else ''}"
    return [
        f"{choice.model} {describe_settings(shape)}" if choice else "",
        f"{study.spent(budget)}/{budget}",
        str(sum(trial.state == "pruned" for trial in trials)),
        str(sum(trial.state in ("diverged", "lost", "memory") for trial in trials)),
        best,
    ]


def _show(table: ReportTable, most_rows: int | None = None) -> None:
    if not table.rows:
        return
    if most_rows and len(table.rows) > most_rows:
        note = f"{len(table.rows) - most_rows:,} more rows are in the report's files."
        table = replace(table, rows=table.rows[:most_rows], notes=[note, *table.notes])
    console = Console(width=None if Console().is_terminal else _WIDTH_OFF_A_TERMINAL)
    for renderable in to_terminal(table, console.width):
        console.print(renderable)


def _show_failures(failures: Iterable[Failure]) -> None:
    failures = list(failures)
    for failure in failures[:_MOST_FAILURES_SHOWN]:
        print(f"{failure} (run {failure.run_id})")
    if len(failures) > _MOST_FAILURES_SHOWN:
        print(f"{len(failures) - _MOST_FAILURES_SHOWN} more are in the store's failures/ folder.")
    if any(failure.kind == "diverged" for failure in failures):
        print("Diverged runs stay failed. Change their settings, or pass --retry-failed.")


def _show_damaged(paths: list[Path]) -> None:
    for path in paths:
        print(f"{path} is damaged and was left out. Launch again to replace it.")


def _some_of(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct) if len(distinct) <= 2 else f"{distinct[0]} +{len(distinct) - 1}"
