import polars as pl

from hpcgnn.store import schema
from tests.support import launch_here, stored_runs

GRID = """
datasets = ["generated:nodes=200:features=20"]
models = ["gcn"]
seeds = [0]
settings = { hidden = [8], epochs = 2 }
"""


def test_a_large_graphs_predictions_lie_beside_its_row(monkeypatch, tmp_path):
    launch_here(GRID)
    (in_row,) = stored_runs()["predictions"]
    (tmp_path / "results").rename("small")
    monkeypatch.setattr(schema, "_MOST_NODES_IN_A_ROW", 199)
    launch_here(GRID)
    ((run_id, predictions),) = stored_runs()["run_id", "predictions"].rows()
    beside = pl.read_parquet(f"results/predictions/{run_id}.parquet")["prediction"]
    assert predictions is None and beside.to_list() == in_row.to_list()
