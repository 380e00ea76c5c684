"""Keeping a store's files few. One launch at a time sees to it, beside its training."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from hpcgnn.claims import Claims
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.batches import batches
from hpcgnn.store.layout import Store, names_of
from hpcgnn.store.models import undecided_runs
from hpcgnn.store.packing import interrupted_packs, pack, runs_to_pack, take_over
from hpcgnn.store.upgrade import add_columns, drop_runs, older_files, repeated_runs

_CLAIM = "upkeep"
_SECONDS_BETWEEN_ROUNDS = 10.0
_SECONDS_BETWEEN_TRIES = 0.2

Chore = Callable[[], None]


def tidy(store: Store) -> None:
    """Pack what there is to pack and keep each run once, unless another launch is at it."""
    with closing(Claims(store.root)) as claims:
        _round(store, claims, lambda own: chain(_packing(own), _dropping_repeats(own)))


@contextmanager
def tidying(store: Store) -> Iterator[None]:
    """Pack now and then, in the background."""
    is_over = threading.Event()

    def packing_until_over(own: Store) -> Iterator[Chore]:
        return takewhile(lambda _: not is_over.is_set(), _packing(own))

    def keep_tidying() -> None:
        with closing(Claims(store.root)) as claims:
            while not is_over.wait(_SECONDS_BETWEEN_ROUNDS):
                _round(store, claims, packing_until_over)

    thread = threading.Thread(target=keep_tidying, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def upgrade_runs(store: Store, say: Callable[[str], None]) -> None:
    """Give older rows today's columns before a new row joins them."""
    if not older_files(store):
        return
    with closing(Claims(store.root)) as claims:
        if not claims.take(_CLAIM):
            say(f"Waiting for {claims.holder(_CLAIM)}, which is packing or upgrading the store.")
        while not (claims.holds(_CLAIM) or claims.take(_CLAIM)):
            time.sleep(_SECONDS_BETWEEN_TRIES)
        for name in interrupted_packs(store):
            take_over(store, name)
        if older := older_files(store):
            add_columns(store, older)


def _round(store: Store, claims: Claims, chores: Callable[[Store], Iterator[Chore]]) -> None:
    """It only saves files, so a store that refuses is left as it is until the next round."""
    store = Store(store.root)  # damage is for the launch to find and to report
    with suppress(OSError, HpcgnnError):
        if next(chores(store), None) and claims.take(_CLAIM):
            try:
                for chore in chores(store):
                    chore()
            finally:
                claims.release(_CLAIM)


def _dropping_repeats(store: Store) -> Iterator[Chore]:
    yield from (partial(drop_runs, store, *repeat) for repeat in repeated_runs(store).items())


def _packing(store: Store) -> Iterator[Chore]:
    yield from (partial(take_over, store, name) for name in interrupted_packs(store))
    yield from (partial(pack, store, paths) for paths in runs_to_pack(store))
    for folder in (store.root / "failures", store.root / "plans"):
        records = [name for name in names_of(folder) if name.endswith(".json")]
        yield from (partial(store.archive, paths) for paths in batches(folder, records))
    yield from (partial(store.archive, paths) for paths in _artifacts_to_archive(store))


def _artifacts_to_archive(store: Store) -> list[list[Path]]:
    """An archived file cannot be deleted, so those that may still be are left out."""
    folder = store.root / "artifacts"
    names = [n for n in names_of(folder) if n.endswith(".npz") and not n.endswith(".state.npz")]
    if not batches(folder, names):
        return []
    undecided = undecided_runs(store)
    return batches(folder, [name for name in names if name.partition(".")[0] not in undecided])
