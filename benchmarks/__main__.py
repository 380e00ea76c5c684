"""`python -m benchmarks [SUITE]...` prints Markdown tables. Time nothing else beside it."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Literal

import torch
import torch_geometric
import typer

from benchmarks import cases, epoch, gpu, rates, workers
from hpcgnn.errors import unknown_name
from hpcgnn.train.hardware import choose_precision, default_device, describe

_BY_DEFAULT = (
    "target",
    "others",
    "scaling",
    "rates",
    "workers",
    "commands",
    "sweep",
    "short",
    "store",
    "launch",
)


def main(
    suites: Annotated[
        list[str] | None,
        typer.Argument(help=f"quick, subset, gpu, paper, or by default: {', '.join(_BY_DEFAULT)}."),
    ] = None,
    only: Annotated[
        str, typer.Option(help="Compare only cases whose 'GRAPH MODEL' has this pattern.")
    ] = "",
    threads: int = 1,
    precision: Annotated[
        Literal["auto", "fp32", "bf16"], typer.Option(help="Of the CPU epochs beside PyG.")
    ] = "auto",
) -> None:
    device = default_device()

    def chosen(among: list[cases.Case]) -> list[cases.Case]:
        return [case for case in among if re.search(only, f"{case.dataset} {case.model}")]

    def compare(among: list[cases.Case]) -> None:
        epoch.compare(chosen(among), choose_precision(precision, device), threads)

    # Those that are imported late need the batch runner's libraries. The others do without.
    known: dict[str, Callable[[], None]] = {
        "quick": lambda: compare(cases.QUICK),
        "subset": lambda: compare(cases.SUBSET),
        "gpu": lambda: gpu.compare(chosen([*cases.TARGET, *cases.SMALL_AND_NARROW])),
        "paper": gpu.first_paper,
        "target": lambda: compare(cases.TARGET),
        "others": lambda: compare(cases.OTHERS),
        "scaling": lambda: epoch.scaling(threads),
        "rates": lambda: rates.efficiency(threads),
        "workers": workers.divided,
        "two-workers": lambda: import_module("benchmarks.large").two_workers(),
        "products": lambda: import_module("benchmarks.large").products(),
        "products-epoch": lambda: import_module("benchmarks.large").beside_pyg(1, threads),
        "tenth-epoch": lambda: import_module("benchmarks.large").beside_pyg(0.1, threads),
        "shares": lambda: import_module("benchmarks.shares").shares(),
        "sizing": lambda: import_module("benchmarks.shares").sizing(),
        "import": lambda: import_module("benchmarks.importing").million_nodes(),
        "edges": lambda: import_module("benchmarks.edges").weights_and_types(),
        "disputes": lambda: import_module("benchmarks.own_graph").walk_throughs(),
        "commands": lambda: import_module("benchmarks.commands").commands(threads),
        "sweep": lambda: import_module("benchmarks.sweep").beside_a_script(),
        "short": lambda: import_module("benchmarks.sweep").short_runs(),
        "store": lambda: import_module("benchmarks.scale").large_store(),
        "launch": lambda: import_module("benchmarks.scale").long_launch(),
    }
    for name in set(suites or ()) - known.keys():
        raise typer.BadParameter(str(unknown_name("suite", name, known)))
    versions = f"torch {torch.__version__}, PyG {torch_geometric.__version__}"
    print(f"{describe(device)}, {threads} thread(s), {versions}")
    for name in suites or _BY_DEFAULT:
        print(f"\n## {name}", flush=True)
        known[name]()


if __name__ == "__main__":
    typer.run(main)
