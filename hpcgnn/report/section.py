"""A section of the report: the runs of one grid that were launched with the same settings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.report.problem import Problem, heading
from hpcgnn.train.settings import NOISE_KINDS

VAL, TEST = "val_score", "test_score"
"""The columns of each run's own objective."""


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    folder: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    """How the launches changed the training of every model."""
    follows_papers: bool = False
    caption: str | None = None
    captions: Mapping[str, str] = field(default_factory=dict)
    """Of its experiments, by name."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The grid's display names."""
    problems: dict[str, Problem]
    """By the label in the column `dataset`, in the grid's order."""
    launched: list[Dataset]
    """The whole store's datasets, in the order of their launches."""
    asked: pl.DataFrame
    """A row for each result asked for, with a `role`, a `model` label and a `state`, and with
    scores where it is done. A run that has several roles has a row for each."""

    def of_role(self, *roles: str) -> pl.DataFrame:
        return self.asked.filter(pl.col("role").is_in(roles))

    @cached_property
    def contenders(self) -> pl.DataFrame:
        """The results that compete: the main ones, or failing those, the ablations."""
        main = self.of_role("main")
        return self.of_role("ablation") if main.is_empty() else main

    @cached_property
    def is_about_noise(self) -> bool:
        """Whether noise varies, and each contender is there only as a level of it."""
        noisy = self.of_role(*NOISE_KINDS).filter(pl.col("level") > 0)
        return (
            len(noisy) > 0 and self.contenders["experiment"].is_in(set(noisy["experiment"])).all()
        )

    @cached_property
    def places(self) -> dict[str, int]:
        """Each model's place in the grid's order."""
        listed = self.asked.filter(pl.col("role") != "trial").sort("place")["model"]
        return {model: place for place, model in enumerate(listed.unique(maintain_order=True))}

    def heading(self, dataset: str) -> str:
        return heading(dataset, self.problems[dataset], self.names)

    def in_order(self, frame: pl.DataFrame) -> pl.DataFrame:
        """By dataset as the grid lists them, and otherwise as it was."""
        return frame.sort(place_among(self.problems), maintain_order=True)

    @cached_property
    def metric(self) -> str:
        """The objective in words, or `score` if the datasets have different ones."""
        first, *others = {problem.metric for problem in self.problems.values()}
        return "score" if others else first

    def own_metric(self, dataset: str) -> str:
        """A dataset's metric, unless `metric` says it all."""
        return own if (own := self.problems[dataset].metric) != self.metric else ""

    def describe(self, frame: pl.DataFrame, words: Callable[[Problem], str]) -> str:
        """What holds for the frame's datasets: `A`, or else `A (Cora, PubMed); B (shop)`."""
        groups: dict[str, list[str]] = {}
        for dataset in frame["dataset"].unique(maintain_order=True):
            groups.setdefault(words(self.problems[dataset]), []).append(self.heading(dataset))
        if len(groups) == 1:
            return next(iter(groups))
        return "; ".join(f"{text} ({', '.join(names)})" for text, names in groups.items())

    def of_models(self, runs: pl.DataFrame, note: str) -> str:
        """A note that holds for these runs, after their models' names unless it holds for all."""
        models = runs["model"].unique(maintain_order=True)
        return note if set(models) == set(self.places) else f"{', '.join(models)}: {note}"

    def caption_of(self, runs: pl.DataFrame) -> str:
        """What the grid says of these runs' experiments."""
        experiments = runs["experiment"].unique(maintain_order=True)
        return " ".join(self.captions[name] for name in experiments if name in self.captions)


def place_among(datasets: Iterable[str]) -> pl.Expr:
    places = {label: place for place, label in enumerate(datasets)}
    return pl.col("dataset").replace_strict(places, return_dtype=pl.Int64)
