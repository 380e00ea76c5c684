"""Time an epoch of hpcgnn beside stock PyG: the same model, graph and threads, in turn."""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from typing import Annotated, NamedTuple

import torch
import typer

from hpcgnn.data.cache import DataCache
from hpcgnn.train.hardware import choose_precision, default_device, tuned_process
from hpcgnn.train.settings import Settings
from hpcgnn.train.spec import ENCODERS, WIDTH_CLASSES
from hpcgnn.train.trainer import Trainer

_FEWEST_EPOCHS = 3
_SECONDS_A_CASE = 2.0


class Timing(NamedTuple):
    milliseconds: float
    peak_gigabytes: float


def time_epochs(side: str, dataset: str, model: str, settings: Settings) -> Timing:
    """The median epoch after one of warm-up. Both trainers end an epoch by reading its scores."""
    data = DataCache.default()
    graph = data.load(data.find(dataset))
    torch.set_num_threads(settings.threads)
    if side == "stock":
        from benchmarks.stock import StockTrainer

        trainer_type, process = StockTrainer, nullcontext()
    else:
        trainer_type, process = Trainer, tuned_process(settings.threads)
    with process:
        trainer = trainer_type(graph, model, settings, 0, default_device())
        trainer.epoch()
        seconds: list[float] = []
        while len(seconds) < _FEWEST_EPOCHS or sum(seconds) < _SECONDS_A_CASE:
            started = time.perf_counter()
            trainer.epoch()
            seconds.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Timing(statistics.median(seconds) * 1e3, peak / 1e9)


def in_new_process(side: str, dataset: str, model: str, settings: Settings) -> Timing:
    """Neither side inherits the other's allocator state or peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(time_epochs, side, dataset, model, settings).result()


def main(
    datasets: str = "cora,amazon-photo",
    models: str = ",".join(ENCODERS),
    width_class: Annotated[str, typer.Option("--class")] = "C",
    threads: int = 1,
) -> None:
    """Print a Markdown table of milliseconds an epoch, ratios and peak host memory."""
    default = choose_precision("auto", default_device())
    print(
        f"{default_device()}, {threads} thread(s), torch {torch.__version__}, class {width_class}"
    )
    print(f"| Graph | Model | Stock | Ours, {default} | × | Ours, fp32 | × | Stock GB | Our GB |")
    print("|---|---|" + "--:|" * 7)
    data, ratios = DataCache.default(), []
    for dataset in datasets.split(","):
        data.fetch(data.find(dataset))
        for model in models.split(","):
            stock, auto, fp32 = (
                in_new_process(
                    side,
                    dataset,
                    model,
                    Settings(**WIDTH_CLASSES[width_class], precision=precision, threads=threads),
                )
                for side, precision in (("stock", "fp32"), ("ours", "auto"), ("ours", "fp32"))
            )
            ratios.append([stock.milliseconds / ours.milliseconds for ours in (auto, fp32)])
            print(
                f"| {dataset} | {model} | {stock.milliseconds:,.0f} "
                f"| {auto.milliseconds:,.0f} | {ratios[-1][0]:.1f} "
                f"| {fp32.milliseconds:,.0f} | {ratios[-1][1]:.1f} "
                f"| {stock.peak_gigabytes:.1f} | {auto.peak_gigabytes:.1f} |",
                flush=True,
            )
    auto_mean, fp32_mean = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean | | | | **{auto_mean:.1f}** | | **{fp32_mean:.1f}** | | |")


if __name__ == "__main__":
    typer.run(main)
