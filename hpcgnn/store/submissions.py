"""What Slurm jobs were submitted to train. Each start of a job reads this, and not the grid."""

from hpcgnn.plan.submission import Submission
from hpcgnn.store.expiry import renew
from hpcgnn.store.layout import Store


def write_submission(store: Store, name: str, submission: Submission, *, replace: bool) -> None:
    store.write_record("submissions", name, submission.to_json(), replace=replace)


def read_submission(store: Store, name: str) -> Submission | None:
    renew(store.root / "submissions" / f"{name}.json")
    return next(store.read_records("submissions", Submission.from_json, name), None)
