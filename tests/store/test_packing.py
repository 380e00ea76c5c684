"""Packing saves files, and never changes what hpcgnn or polars alone reads."""

import errno
import os
import random
import shutil
import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.layout import Store
from hpcgnn.store.packing import pack
from hpcgnn.store.runs import finished_runs, read_runs
from hpcgnn.store.schema import SCHEMA, read_summary, write_run
from hpcgnn.store.upkeep import tidy, upgrade_runs
from hpcgnn.train.loop import fit
from tests.support import BRIEF, TINY, launch_here, run_files, stored_runs

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("hpcgnn.store.batches.FILES_OF_A_BATCH", 3)


def four_old_rows(folder="results"):
    Path(folder, "runs").mkdir(parents=True)
    for path in sorted(FORMAT_1.glob("results/runs/*"))[:4]:
        shutil.copy(path, Path(folder, "runs"))
    return Store.at(folder), stored_runs(folder)


def assert_holds(store, rows):
    assert_frame_equal(stored_runs(store.root), rows)
    assert (finished_runs(store), store.damaged) == (set(rows["run_id"]), set())


def assert_is_packed(store):
    assert sorted(path.name.startswith("pack-") for path in run_files(store.root)) == [False, True]
    assert not list(store.root.glob("packing/*"))


def before_step(patch, number, act):
    """Calls `act` just before that change to the file system. Says afterwards if it came to it."""
    steps, acted = count(), []

    def step(real, *args, **kwargs):
        if next(steps) == number:
            acted.append(act())
        return real(*args, **kwargs)

    for name in ("rename", "replace", "unlink", "symlink", "mkdir", "rmdir"):
        patch.setattr(os, name, partial(step, getattr(os, name)))
    return acted


def test_a_store_frozen_at_any_step_holds_each_row_once_and_is_packed_later(monkeypatch):
    """A copy made between two steps is what SIGKILL would leave there."""
    for number in count():
        (store, rows), killed = four_old_rows(f"{number}"), Store.at(f"{number}-killed")

        def freeze(store=store, killed=killed):
            shutil.copytree(store.root, killed.root, symlinks=True)

        with monkeypatch.context() as patch:
            acted = before_step(patch, number, freeze)
            pack(store, sorted(run_files(store.root))[:3])
        if not acted:
            break
        assert_holds(killed, rows)
        tidy(killed)
        assert_holds(killed, rows)
        assert len(run_files(killed.root)) <= 3 and not list(killed.root.glob("packing/*"))
    assert number > 15
    assert_is_packed(store)


def test_a_packer_that_is_taken_for_dead_at_any_step_does_no_harm(monkeypatch):
    for number in count():
        store, rows = four_old_rows(f"{number}")
        with monkeypatch.context() as patch:
            acted = before_step(patch, number, lambda store=store: tidy(store))
            try:
                pack(store, sorted(run_files(store.root))[:3])
            except FileNotFoundError, HpcgnnError:
                assert acted
        assert_holds(store, rows)
        if not acted:
            break
    assert number > 15


@pytest.mark.parametrize("reading", ["os.listdir", "polars.scan_parquet"])
def test_rows_that_are_packed_while_they_are_read_are_not_missed(monkeypatch, reading):
    store, rows = four_old_rows()
    real = os.listdir if reading == "os.listdir" else pl.scan_parquet

    def read_and_pack(*args, **kwargs):
        monkeypatch.setattr(reading, real)
        read = real(*args, **kwargs)
        tidy(store)
        return read

    monkeypatch.setattr(reading, read_and_pack)
    assert (finished_runs(store), store.damaged) == (set(rows["run_id"]), set())
    assert_is_packed(store)


def test_a_file_system_without_symbolic_links_is_packed_too(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "symlink", refuse)
    store, rows = four_old_rows()
    tidy(store)
    assert_is_packed(store)
    assert_holds(store, rows)


def test_a_packed_run_is_neither_trained_nor_written_again(monkeypatch, small_graph):
    ended = launch_here("seeds = [0, 1, 2, 3]", datasets=[TINY], models=["gcn"], settings=BRIEF)
    store, rows = ended.store, stored_runs()
    assert ended.is_complete
    assert_is_packed(store)
    monkeypatch.setattr("hpcgnn.execute.fit", lambda *_, **__: pytest.fail("trained again"))
    for row in rows.iter_rows(named=True):
        assert read_summary(store, row["run_id"]).train_seconds == row["train_seconds"]
        again = api.train(TINY, "gcn", seed=row["seed"], settings=BRIEF)
        assert again["finished_at"] == row["finished_at"]
    for spec in ended.sweep.runs.values():
        write_run(store, spec, fit(small_graph, "gcn", spec.settings))
    assert_holds(store, rows)


def test_a_damaged_file_is_not_packed_and_a_damaged_pack_is_trained_again():
    store, _ = four_old_rows("old")
    broken = min(run_files(store.root))
    broken.write_text("damaged")
    tidy(store)
    assert (len(finished_runs(store)), store.damaged) == (3, {broken})
    options = {"datasets": [TINY], "models": ["gcn"], "settings": BRIEF}
    launch_here("seeds = [0, 1, 2]", **options)
    losses, (path,) = stored_runs()["train_loss"], run_files()
    path.write_bytes(path.read_bytes()[:-9])
    assert api.status().damaged == [path.absolute()]
    assert launch_here("seeds = [0, 1, 2]", **options).is_complete
    assert stored_runs()["train_loss"].equals(losses)
    assert Path("results/damaged", path.name).exists()


def test_packs_gain_new_columns_and_stores_that_are_copied_together_keep_each_run_once():
    (store, rows), (other, _) = four_old_rows(), four_old_rows("other")
    tidy(store)
    pack(other, sorted(run_files(other.root))[1:])
    expected = read_runs(store)
    shutil.copytree(other.root / "runs", store.root / "runs", dirs_exist_ok=True)
    assert len(stored_runs()) == 8
    assert_frame_equal(read_runs(store), expected)
    tidy(store)
    upgrade_runs(store, print)
    assert stored_runs().columns == SCHEMA.names
    assert_frame_equal(stored_runs().sort("run_id"), expected)
    assert_frame_equal(stored_runs().select(rows.columns), rows)


WRITER = """
import sys, uuid
from contextlib import suppress
from hpcgnn.claims import Claims
from hpcgnn.store import batches, schema, upkeep
from hpcgnn.store.layout import Store
batches.FILES_OF_A_BATCH, Claims.take = 5, lambda *_: True
store = Store.at("results")
while True:
    schema._write(store, {"run_id": (run_id := uuid.uuid4().hex), "predictions": []})
    print(run_id, flush=True)
    upkeep.tidy(store)
"""


@pytest.mark.slow
def test_launches_that_all_pack_at_once_and_are_killed_lose_and_repeat_nothing():
    """Their claims are switched off, as if each took the others for dead."""
    store, written, draws = Store.at("results"), set(), random.Random(0)
    command = [sys.executable, "-c", WRITER]
    for _ in range(3):
        writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
        try:
            for _ in range(15):
                written.update(writer.stdout.readline().strip() for writer in writers)
                assert written <= finished_runs(store)
            time.sleep(draws.uniform(0, 0.2))
        finally:
            for writer in writers:
                writer.kill()
                written.update(writer.stdout.read().split())
                writer.communicate()
        stored = stored_runs()["run_id"]
        assert written <= set(stored) and stored.is_unique().all() and not store.damaged
    tidy(store)
    assert len(run_files()) < len(written) / 2
