"""An epoch of hpcgnn beside stock and best PyG: the same model, graph and threads, in turn."""

from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.cases import Case
from benchmarks.markdown import header, row
from benchmarks.timing import Timing, time_side
from benchmarks.tuned import variants

_OUT_OF_MEMORY = "out of memory"


def compare(cases: Sequence[Case], precision: str, threads: int) -> None:
    """Milliseconds an epoch, ratios, and the peak gigabytes of stock, best and ours."""
    columns = ("Stock", f"Best {precision}", f"Ours {precision}", "× stock", "× best", "Peak GB")
    header("Graph", "Model", *columns, labels=2)
    ratios: list[list[float]] = [[], []]
    for case in cases:
        stock = time_side(case, "stock", "fp32", threads)
        tuned = (time_side(case, side, precision, threads) for side in variants(case.model))
        best = min(filter(None, tuned), default=None)
        ours = time_side(case, "ours", precision, threads)
        cells = [_time(timing) for timing in (stock, best, ours)]
        for baseline, own in zip((stock, best), ratios, strict=True):
            if baseline and ours:
                own.append(baseline.milliseconds / ours.milliseconds)
            cells.append(own[-1] if baseline and ours else "–")
        peaks = (f"{t.peak_gigabytes:.1f}" if t else "–" for t in (stock, best, ours))
        row(case.graph_name, case.model_name, *cells, " / ".join(peaks))
    for name, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        row(name, *[""] * 4, *(f"**{summary(own):.2f}**" if own else "" for own in ratios), "")


def scaling(threads: int) -> None:
    """Generated graphs of one and of ten times the nodes and edges of Amazon Computers."""
    header("Model", "ms", "ms at 10 ×", "Ratio", "GB over idle", "GB at 10 ×", "Ratio")
    for model in ("gcn", "gat", "gen"):
        cases = (Case("amazon-computers", model, scale=scale) for scale in (1, 10))
        # The heap grows for some epochs, which a single long one would count against its size.
        small, large = (time_side(case, "ours", "auto", threads, fewest=4) for case in cases)
        if not (small and large):
            row(model, _time(small), _time(large), *["–"] * 4)
            continue
        less, more = (timing.peak_gigabytes - timing.idle_gigabytes for timing in (small, large))
        slowdown = large.milliseconds / small.milliseconds
        row(model, _time(small), _time(large), slowdown, f"{less:.2f}", f"{more:.2f}", more / less)


def _time(timing: Timing | None) -> float | str:
    return timing.milliseconds if timing else _OUT_OF_MEMORY
