"""The Slurm jobs that have worked on a store, so that `status` can name them and their logs."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from hpcgnn.store.layout import Store


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    job_id: str
    cluster: str | None = None
    log: str
    last_word: str
    """What the job last said of itself. Slurm knows better while it remembers the job."""
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat())


def write_job(store: Store, job: JobRecord, *, replace: bool = True) -> None:
    store.write_record("jobs", job.job_id, asdict(job), replace=replace)


def read_jobs(store: Store) -> list[JobRecord]:
    """Oldest first."""
    return sorted(store.read_records("jobs", JobRecord), key=lambda job: job.time)
