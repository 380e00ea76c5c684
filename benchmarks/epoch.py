"""An epoch of hpcgnn beside stock and best PyG: the same model, graph and threads, in turn."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.cases import Case
from benchmarks.markdown import header, row
from benchmarks.timing import Timing, time_side
from benchmarks.tuned import variants

_OUT_OF_MEMORY = "out of memory"


def compare(cases: Sequence[Case], precisions: Sequence[str], threads: int) -> None:
    """Milliseconds an epoch, ratios, and the peak gigabytes of stock, best and ours."""
    columns = (f"{name} {p}" for p in precisions for name in ("Best", "Ours", "× stock", "× best"))
    header("Graph", "Model", "Stock", *columns, "Peak GB", labels=2)
    ratios: dict[tuple[str, int], list[float]] = defaultdict(list)
    for case in cases:
        stock = time_side(case, "stock", "fp32", threads)
        cells, peaks = [_time(stock)], []
        for precision in precisions:
            tuned = (time_side(case, side, precision, threads) for side in variants(case.model))
            best = min(filter(None, tuned), default=None)
            ours = time_side(case, "ours", precision, threads)
            cells += [_time(best), _time(ours)]
            for number, baseline in enumerate((stock, best)):
                if baseline and ours:
                    ratios[precision, number].append(baseline.milliseconds / ours.milliseconds)
                cells.append(ratios[precision, number][-1] if baseline and ours else "–")
            peaks = peaks or [f"{t.peak_gigabytes:.1f}" if t else "–" for t in (stock, best, ours)]
        row(case.graph_name, case.model_name, *cells, " / ".join(peaks))
    for name, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        figures = {key: f"**{summary(values):.2f}**" for key, values in ratios.items()}
        means = (figures.get((p, number), "") for p in precisions for number in (-2, -1, 0, 1))
        row(name, "", "", *means, "")


def scaling(threads: int) -> None:
    """Generated graphs of one and of ten times the nodes and edges of Amazon Computers."""
    header("Model", "ms", "ms at 10 ×", "Ratio", "GB over idle", "GB at 10 ×", "Ratio")
    for model in ("gcn", "gat", "gen"):
        cases = (Case("amazon-computers", model, scale=scale) for scale in (1, 10))
        small, large = (time_side(case, "ours", "auto", threads) for case in cases)
        if not (small and large):
            row(model, _time(small), _time(large), *["–"] * 4)
            continue
        less, more = (timing.peak_gigabytes - timing.idle_gigabytes for timing in (small, large))
        slowdown = large.milliseconds / small.milliseconds
        row(model, _time(small), _time(large), slowdown, f"{less:.2f}", f"{more:.2f}", more / less)


def _time(timing: Timing | None) -> float | str:
    return timing.milliseconds if timing else _OUT_OF_MEMORY
