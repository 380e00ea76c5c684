"""Figures and t-SNE layouts are slow, so each is kept under a digest of what it was made from."""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from hpcgnn.report.figures.embeddings import TSNE
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.store.layout import Store

SUFFIXES = ("png", "pdf")

_PERPLEXITY, _STEPS, _ANGLE = 30, 400, 0.9


class FigureCache:
    def __init__(self, store: Store, say: Callable[[str], None]) -> None:
        self._store, self._say = store, say
        self._folder = store.root / "report" / ".cache"
        self._used: set[str] = set()
        sources = (
            "figures/draw.py",
            "figures/draw_classes.py",
            "figures/style.py",
            "papers/draw.py",
        )
        self._drawing_code = [(files("hpcgnn.report") / n).read_text("utf-8") for n in sources]

    def files(self, figure: FigureSpec, fonts: list[str]) -> dict[str, bytes]:
        """The content of the figure's files, by suffix."""
        if figure.drawing == TSNE:
            laid_out = {
                name: sample | {"points": self._layout(name, sample["embeddings"])}
                for name, sample in figure.panels.items()
            }
            figure = replace(figure, panels=laid_out)
        key = _digest([self._drawing_code, figure.drawing, figure.panels, figure.labels, fonts])
        rendered: dict[str, bytes] = {}

        def render(suffix: str) -> bytes:
            if not rendered:
                self._say(f"Drawing {figure.name}")
                from hpcgnn.report.figures import draw  # matplotlib is slow to import

                rendered.update(draw.render(figure, fonts))
            return rendered[suffix]

        return {s: self._cached(f"{key}.{s}", partial(render, s)) for s in SUFFIXES}

    def forget_unused(self) -> None:
        for path in self._folder.glob("*"):
            if path.name not in self._used:
                path.unlink(missing_ok=True)

    def _layout(self, dataset: str, embeddings: np.ndarray) -> np.ndarray:
        def compute() -> bytes:
            self._say(f"Laying out {len(embeddings):,} nodes of {dataset} with t-SNE")
            np.save(file := io.BytesIO(), _tsne(embeddings.astype(np.float32)))
            return file.getvalue()

        return np.load(io.BytesIO(self._cached(f"{_digest(embeddings)}.npy", compute)))

    def _cached(self, name: str, make: Callable[[], bytes]) -> bytes:
        self._used.add(name)
        path = self._folder / name
        if not path.exists():
            content = make()
            with self._store.writing(path) as file:
                file.write(content)
        return path.read_bytes()


def _tsne(embeddings: np.ndarray) -> np.ndarray:
    from sklearn import manifold
    from threadpoolctl import threadpool_limits

    # A dead model gives every node the same embedding, and PCA would divide by that spread.
    start = "pca" if embeddings.shape[1] > 1 and embeddings.std(axis=0).any() else "random"
    perplexity = min(_PERPLEXITY, (len(embeddings) - 1) / 3)
    layout = manifold.TSNE(
        perplexity=perplexity, init=start, max_iter=_STEPS, angle=_ANGLE, random_state=0
    )
    # OpenMP's threads spin at every step while they wait for one that a busy machine holds up.
    with threadpool_limits(1):
        return layout.fit_transform(embeddings)


def _digest(content: Any) -> str:
    def of_array(array: np.ndarray) -> str:
        return f"{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"

    return hashlib.sha256(json.dumps(content, default=of_array).encode()).hexdigest()[:20]
