"""Reading a store, also while a launch fills it."""

from dataclasses import dataclass
from pathlib import Path

from hpcgnn.cluster.events import Notice, OnEvent, ignore
from hpcgnn.cluster.slurm import queue_state
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path
from hpcgnn.plan.record import Plan
from hpcgnn.report.document import Report, build_report, save_report
from hpcgnn.store.contents import STATUS_COLUMNS, Contents, required_plans
from hpcgnn.store.jobs import JobRecord, read_jobs
from hpcgnn.store.layout import Store
from hpcgnn.store.studies import read_studies

_LATEST_JOBS = 3


@dataclass(frozen=True, kw_only=True)
class Status:
    plans: list[Plan]
    contents: Contents
    damaged: list[Path]
    jobs: list[tuple[JobRecord, str | None]]
    """The latest Slurm jobs, each with Slurm's word on it if there is one."""


def status(out: Path | str = "results") -> Status:
    store = Store.at(out)
    plans = required_plans(store)
    contents = Contents.of(store, plans, STATUS_COLUMNS)
    jobs = [(job, queue_state(job.job_id, job.cluster)) for job in read_jobs(store)[-_LATEST_JOBS:]]
    return Status(plans=plans, contents=contents, damaged=sorted(store.damaged), jobs=jobs)


def export_studies(out: Path | str = "results", *, to: Path | str, force: bool = False) -> int:
    """Write the store's studies as an SQLite file for optuna-dashboard, and return how many."""
    from hpcgnn.search.export import export_to_sqlite  # Optuna is slow to import

    store = Store.at(out)
    if not (studies := read_studies(store)):
        raise HpcgnnError(f"{store.root} holds no study. `hpcgnn launch --grid best` makes some.")
    export_to_sqlite(studies.values(), user_path(to), force=force)
    return len(studies)


def tables(out: Path | str = "results") -> Report:
    """The report's tables, with nothing written. `.frames` holds them as polars frames."""
    return build_report(Store.at(out))


def report(
    source: Path | str | Report = "results",
    *,
    figures: bool = True,
    force: bool = False,
    on_event: OnEvent = ignore,
) -> Report:
    """Write the report of a store, or the one that `tables` made, into its `report/` folder.

    Without `force`, a file there that the user has edited or added stays as it is.
    """
    built = source if isinstance(source, Report) else tables(source)
    save_report(built, figures=figures, force=force, say=lambda text: on_event(Notice(text)))
    return built
