import statistics
from pathlib import Path

import pytest

from hpcgnn import api
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.layout import Store
from tests.support import BRIEF, TINY


def test_cells_average_the_finished_seeds_of_one_configuration():
    rows = [api.train(TINY, "gcn", seed=seed, settings=BRIEF) for seed in range(4)]
    other = api.train(TINY, "gcn", settings=BRIEF | {"lr": 0.1})
    Store.at("results").run_path(rows.pop()["run_id"]).unlink()
    first, second = api.report().tables
    scores = [100 * row["test_accuracy"] for row in rows]
    cell = f"{statistics.mean(scores):.1f}±{statistics.stdev(scores):.1f}"
    assert first.rows[2:] == [["", "test", cell], ["", "seeds", "3/4"]]
    assert second.rows[2] == ["", "test", f"{100 * other['test_accuracy']:.1f}"]
    assert f"**{cell}**" in Path("results/report/table1.md").read_text()


def test_an_empty_store_says_what_to_run():
    with pytest.raises(HpcgnnError, match="hpcgnn launch"):
        api.report()
