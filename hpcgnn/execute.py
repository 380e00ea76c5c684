"""One run from the store's point of view. `train` and every Ray worker come through here."""

import traceback
from functools import cache

from hpcgnn.data.cache import DataCache
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.failures import Failure
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import write_run
from hpcgnn.train.loop import OnEpoch, fit
from hpcgnn.train.result import Diverged, Summary
from hpcgnn.train.spec import RunSpec

_load_once = cache(DataCache.load)


def execute(
    spec: RunSpec, store: Store, data: DataCache, on_epoch: OnEpoch | None = None
) -> Summary | Failure:
    """Train the run and store its row, or else store why there is none."""
    try:
        graph = _load_once(data, spec.dataset)
        result = fit(graph, spec.model, spec.settings, spec.seed, on_epoch=on_epoch)
        write_run(store, spec, result)
    except Diverged as error:
        return Failure.record(store, spec, "diverged", str(error))
    except HpcgnnError as error:
        return Failure.record(store, spec, "error", str(error))
    except Exception as error:
        cause = traceback.format_exception_only(error)[0].splitlines()[0]
        return Failure.record(store, spec, "error", cause, traceback.format_exc())
    return result.summary
