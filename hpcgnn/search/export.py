"""The stored studies as an Optuna database, for optuna-dashboard."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import optuna

from hpcgnn.output_files import OutputFolder
from hpcgnn.plan.space import Space
from hpcgnn.search.sampler import as_optuna_trial
from hpcgnn.store.studies import StudyRecord


def export_to_sqlite(records: Collection[StudyRecord], path: Path, *, force: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "studies.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{draft}")
        for record in records:
            name, space = f"{record.name} ({record.study_id[:6]})", Space.of(**record.space)
            study = optuna.create_study(storage=storage, study_name=name, direction="maximize")
            study.add_trials(as_optuna_trial(space, trial) for trial in record.trials)
        storage.engine.dispose()
        with OutputFolder(path.parent).writing(path.name, force=force) as file:
            file.write(draft.read_bytes())
