"""Run one width search with and without pruning, each into a store of its own, and compare."""

import statistics
from pathlib import Path

import typer

from hpcgnn import api
from hpcgnn.plan.grid import load_grid
from hpcgnn.store.runs import read_runs


def main(out: Path, grid_file: Path = Path(__file__).parent / "grids/pruning.toml") -> None:
    """Print a Markdown table. The stores are kept under OUT, so a second call only reads them."""
    grid = load_grid(grid_file)
    print("| Graph | Pruning | Training seconds | Pruned | Chosen parameters | Test accuracy |")
    print("|---|---|--:|--:|--:|--:|")
    for arm, prune in (("off", False), ("on", True)):
        search = grid.search.model_copy(update={"prune": prune})
        ended = api.launch(api.plan(grid.model_copy(update={"search": search}), out=out / arm))
        for cell in ended.sweep.plan.searches:
            studies = [ended.contents.studies[study_id] for study_id in cell.study_ids]
            trials = [trial for study in studies for trial in study.trials]
            choices = [study.conclusion(cell.trials).choice for study in studies]
            chosen = read_runs(ended.store, among=choices).sort("seed")
            sizes = ", ".join(f"{count / 1000:,.0f}k" for count in chosen["parameters"])
            scores = (100 * chosen["test_accuracy"]).to_list()
            print(
                f"| {cell.dataset} | {arm} | {sum(trial.train_seconds for trial in trials):.0f} "
                f"| {sum(trial.state == 'pruned' for trial in trials)} of {len(trials)} | {sizes} "
                f"| {statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
