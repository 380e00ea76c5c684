"""One run from the store's point of view. `train` and every Ray worker come through here."""

import time
import traceback
from collections.abc import Callable
from functools import cache

from hpcgnn.data.cache import DataCache
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.artifacts import write_artifact
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import write_run
from hpcgnn.train.loop import fit
from hpcgnn.train.order import Order, Pruned, rises
from hpcgnn.train.result import Diverged

_load_once = cache(DataCache.load)


class _BelowBar(Exception):
    pass


def execute(
    order: Order, store: Store, data: DataCache, on_epoch: Callable[[int], None]
) -> Outcome:
    """Train the run and store its row, or else say why there is none."""
    spec, bar = order.spec, dict(order.bar)
    curve: list[float] = []
    started = time.perf_counter()

    def watch(epoch: int, best_score: float) -> None:
        curve.append(best_score)
        if best_score < bar.get(epoch, 0) and epoch < spec.settings.epochs:
            raise _BelowBar
        on_epoch(epoch)

    try:
        graph = _load_once(data, spec.dataset)
        result = fit(graph, spec.model, spec.settings, spec.seed, keep=order.keep, on_epoch=watch)
        for kind, arrays in result.artifacts.items():
            write_artifact(store, spec.run_id, kind, arrays)
        write_run(store, spec, result)
    except _BelowBar:
        return Pruned(rises(curve), len(curve), time.perf_counter() - started)
    except Diverged as error:
        return Failure.record(store, order, "diverged", str(error))
    except HpcgnnError as error:
        return Failure.record(store, order, "error", str(error))
    except Exception as error:
        cause = traceback.format_exception_only(error)[0].splitlines()[0]
        return Failure.record(store, order, "error", cause, traceback.format_exc())
    return result.summary
