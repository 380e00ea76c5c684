"""Which tables and figures the report holds, and in which order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from hpcgnn.report import searches
from hpcgnn.report.answers import answers
from hpcgnn.report.diagnostics import diagnoses
from hpcgnn.report.figures import embeddings
from hpcgnn.report.figures import scores as score_figures
from hpcgnn.report.figures.classes import of_classes
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.finishing import finished, with_cautions
from hpcgnn.report.papers import beside
from hpcgnn.report.papers.figures import one_layer
from hpcgnn.report.papers.numbering import numbered
from hpcgnn.report.section import Section
from hpcgnn.report.significance import model_pairs
from hpcgnn.report.table import ReportTable
from hpcgnn.report.tables import comparisons, inventory, noise, scores, verdicts
from hpcgnn.report.tables.classes import per_class
from hpcgnn.report.tables.datasets import datasets
from hpcgnn.report.tables.gains import gains
from hpcgnn.report.tables.metrics import metrics
from hpcgnn.report.whole_store import whole_store
from hpcgnn.report.winners import best_results
from hpcgnn.store.contents import Contents
from hpcgnn.store.layout import Store

_NOISE = ("feature-noise", "label-noise")


@dataclass(kw_only=True)
class Part:
    """A stretch of the report, under one heading."""

    section: Section
    title: str
    tables: list[ReportTable]
    make_figures: Callable[[list[str]], Iterable[FigureSpec]] = lambda _: ()
    """It adds a line to the list on each picture that cannot be made."""
    figures: list[FigureSpec] = field(default_factory=list)
    leading: tuple[str, ...] | None = None
    """How the names end of the tables and figures that stand in the open. By default, all do."""

    def path(self, item: ReportTable | FigureSpec) -> str:
        """Of its files within the report's folder, without a suffix."""
        return f"{self.section.folder}/{item.name}".lstrip("/")

    def leads(self, item: ReportTable | FigureSpec) -> bool:
        return self.leading is None or item.name.endswith(self.leading)


def section_part(
    section: Section, sections: list[Section], contents: Contents, store: Store
) -> Part:
    pairs, trials = model_pairs(section), searches.scored_trials(section, contents)
    main, under_noise = [*scores.main_table(section)], [*noise.scores(section)]
    tables = [
        *(under_noise + main if section.is_about_noise else main + under_noise),
        *inventory.gaps(section, contents),
        *noise.gains(section),
        *scores.by_part(section),
        *gains(section),
        *scores.ablations(section),
        *metrics(section),
        *beside.earlier_methods(section),
        *beside.measured_and_published(section),
        *noise.resistance(section),
        verdicts.best_models(section, pairs),
        verdicts.graph_helps(section),
        *comparisons.pairs(section, pairs),
        *comparisons.ranks(section),
        *inventory.choices(section, contents),
        *searches.settings_that_mattered(trials),
        *datasets(section),
    ]

    def figures(notes: list[str]) -> Iterable[FigureSpec]:
        specs = [*score_figures.noise(section)]
        if not section.is_about_noise:
            specs += [*score_figures.heat_map(section), *score_figures.cost(section)]
        specs = [with_cautions(section, spec) for spec in specs]
        specs += searches.progress(section, trials)
        if embeddings.is_pictured(section):
            pool = embeddings.picture_pool(section, sections)
            specs += [*embeddings.tsne(pool, store, notes), *one_layer(section, store, notes)]
        return map(numbered, specs) if section.follows_papers else specs

    leading = (*_NOISE, "gaps") if section.is_about_noise else ("main-table", *_NOISE, "gaps")
    return Part(
        section=section,
        title=section.title,
        tables=finished(section, tables),
        make_figures=figures,
        leading=leading,
    )


def whole_store_parts(sections: list[Section], store: Store) -> tuple[Part, Part]:
    """What opens the report, and the closer look at each dataset's best result that ends it."""
    whole = whole_store(sections)
    pairs, best = model_pairs(whole), best_results(whole, whole.contenders)
    found = diagnoses(best, store)
    tables = [answers(whole, sections, best, pairs, found)]
    if len(sections) > 1:
        # Grids differ in their seeds, so the highest mean may only have had the easiest split.
        means = scores.main_table(whole, has_bold=False)
        across = (*means, *comparisons.pairs(whole, pairs.drop_nulls("p")))
        tables += [
            replace(table, name=name, title=f"{table.title}, across all grids")
            for table, name in zip(across, ("all-scores", "all-paired-tests"), strict=True)
        ]
    own = {
        whole.heading(label): diagnosis
        for label, diagnosis in found.items()
        if whole.problems[label].dataset.origin == "imported"
    }

    def figures(notes: list[str]) -> Iterable[FigureSpec]:
        yield from of_classes(own)
        if not all(map(embeddings.is_pictured, sections)):
            yield from embeddings.tsne(whole, store, notes)

    return (
        Part(section=whole, title="Answers", tables=finished(whole, tables), leading=("answers",)),
        Part(
            section=whole,
            title="A closer look at the best results",
            tables=finished(whole, per_class(own)),
            make_figures=figures,
        ),
    )
