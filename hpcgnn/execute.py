"""One run from the store's point of view. `train` and every Ray worker come through here."""

import gc
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache

import torch

from hpcgnn.data.cache import DataCache
from hpcgnn.errors import CannotWrite, HpcgnnError
from hpcgnn.kernels.process_group import PeerLost, ProcessGroup, joined
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.artifacts import artifact_path, read_artifact, stored_outcome, write_artifact
from hpcgnn.store.failures import Failure, Kind, Outcome
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.store.schema import write_run
from hpcgnn.train.faults import is_out_of_memory, poisons_process
from hpcgnn.train.loop import Progress, fit
from hpcgnn.train.plug_ins import described
from hpcgnn.train.result import Diverged, Pruned, Suspended

OnEpoch = Callable[[int], bool | None]
"""Takes the epochs done. If it returns True, the run saves its state and stops."""

_LARGEST_MODEL_OF_A_TRIAL = 32 << 20
"""In bytes. A larger one is trained again by whatever needs more than its probabilities."""

_load_once = cache(DataCache.load)


def execute(request: RunRequest, env: RunEnvironment, on_epoch: OnEpoch) -> Outcome:
    """Train the run, from its saved state if it has one, and store its row or why there is none."""
    outcome = _execute(request, env, on_epoch)
    gc.collect(1)  # a user's model may refer to itself, and then holds the next run's memory
    return outcome


def _execute(request: RunRequest, env: RunEnvironment, on_epoch: OnEpoch) -> Outcome:
    store = env.store
    outcome: Outcome
    try:
        with _group(request, env) as group, request.spec.as_planned():
            stored = stored_outcome(store, request)
            is_stored = group.total(stored is not None) == group.size
            outcome = stored if stored and is_stored else _train(request, env, group, on_epoch)
    except PeerLost:
        raise
    except Diverged as error:
        outcome = Failure.record(store, request, "diverged", str(error))
    except CannotWrite as error:
        return Failure.record(store, request, "unwritable", str(error))
    except HpcgnnError as error:
        return Failure.record(store, request, "error", str(error))
    except Exception as error:
        return Failure.record(
            store, request, _kind(error), described(error), traceback.format_exc()
        )
    if not isinstance(outcome, Suspended):
        artifact_path(store, request.spec.run_id, "state").unlink(missing_ok=True)
    return outcome


def _kind(error: Exception) -> Kind:
    """After `lost`, the caller must train nothing more in this process."""
    if poisons_process(error):
        return "lost"
    return "memory" if is_out_of_memory(error) else "error"


def _group(request: RunRequest, env: RunEnvironment) -> AbstractContextManager[ProcessGroup]:
    device = torch.device(env.device)
    if env.rendezvous is None:
        return nullcontext(ProcessGroup(device, in_blocks=env.in_blocks))
    rank, path, owners = env.rendezvous
    workers = request.spec.settings.workers
    return joined(ProcessGroup(device, rank, workers, owners, env.in_blocks), path)


def _train(
    request: RunRequest, env: RunEnvironment, group: ProcessGroup, on_epoch: OnEpoch
) -> Outcome:
    """All workers hold the same state and result, and the leader writes them."""
    spec, store, thresholds = request.spec, env.store, dict(request.thresholds)
    last_save = time.monotonic()

    def should_suspend(trainer: Progress) -> bool:
        nonlocal last_save
        if on_epoch(trainer.epoch):
            write_artifact(store, spec.run_id, "state", trainer.checkpoint())
            return True
        if time.monotonic() - last_save >= env.seconds_between_saves:
            with suppress(HpcgnnError):  # a disk too full for the state may still hold the row
                write_artifact(store, spec.run_id, "state", trainer.checkpoint())
            last_save = time.monotonic()
        return False

    result = fit(
        (_load_once if group.size == 1 else DataCache.map)(env.data, spec.dataset),
        spec.model,
        spec.settings,
        spec.seed,
        group=group,
        rerun=spec.rerun,
        keep=request.keep,
        checkpoint=read_artifact(store, spec.run_id, "state"),
        prune_thresholds=thresholds,
        should_suspend=should_suspend,
    )
    if isinstance(result, Pruned | Suspended):
        return result
    if not group.is_main:
        return result.summary
    try:
        for kind, arrays in result.artifacts.items():
            size = sum(array.nbytes for array in arrays.values())
            if not (request.trial and kind == "model" and size > _LARGEST_MODEL_OF_A_TRIAL):
                write_artifact(store, spec.run_id, kind, arrays)
    finally:
        if spec.rerun is None:
            write_run(store, spec, result)
    return result.summary
