"""A search as a grid file asks for it, and one study of it: a dataset, a seed and its models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.arguments import folded, one_by_one, setting_of
from hpcgnn.plan.recipes import SUITS, check_suits, suits
from hpcgnn.plan.space import Categorical, Space, parse_dimension
from hpcgnn.plan.spec import ACROSS_MODELS, TRAINING_VERSION, RunSpec, plug_in_names, stable_hash
from hpcgnn.plan.strict import StrictModel, Whole
from hpcgnn.plan.validation import Validation, validation_settings
from hpcgnn.registry import WIDTH_CLASSES, check_model, is_plug_in, paper_settings
from hpcgnn.task.traits import Traits
from hpcgnn.train.components import COMPONENTS
from hpcgnn.train.plug_ins import PlugIn
from hpcgnn.train.settings import science

MOST_TRIALS = 1000


def _valid_space(space: dict[str, Any]) -> dict[str, Any]:
    for name, entry in space.items():
        parse_dimension(name, entry)
    return space


SearchSpace = Annotated[dict[str, Any], BeforeValidator(one_by_one), AfterValidator(_valid_space)]


class Search(StrictModel):
    space: SearchSpace = Field(default_factory=dict)
    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] = 20
    minutes: Annotated[float, Field(gt=0)] | None = None
    """Unless a launch sets `trials`, a graph gets fewer if they would take one core longer."""
    first: list[dict[str, Any]] | None = None
    """Recipes to try before any draw. By default, the papers' classes that lie in the space."""
    usual: dict[str, Any] = Field(default_factory=dict)
    """What a recipe has for the settings that it omits, unless the data has a default."""
    cheapest_first: bool = True
    """Otherwise the recipes are tried as they are listed."""
    across_models: bool = False
    """One study chooses among the models, instead of one study for each."""
    tolerance: Annotated[float, Field(ge=0, le=100)] = 0.5
    """The choice is the smallest model within this many points of the best."""
    ensemble: Annotated[int, Field(ge=0)] = 0
    """How many of the top trials to average."""
    prune: bool = True
    prune_after: Annotated[int, Field(ge=1)] = 20
    """The epochs that every trial gets."""
    prune_below: Annotated[float, Field(ge=0, le=100)] = 50
    """The percentile of the finished trials that a trial must keep up with."""
    cheap_trials: Annotated[int, Field(ge=0)] = 0
    """Trials before this number take the cheapest of a few draws."""
    parallel: Annotated[int, Field(ge=1)] = 1
    """How many trials may run at once. Each is drawn as if that many were, so timing is moot."""
    tune_on_seed: Annotated[Whole, Field(ge=0)] | None = None
    """Search with this seed alone, and train its choice with every seed."""

    @model_validator(mode="after")
    def _recipes_lie_in_the_space(self) -> Self:
        space = Space.of(models=[], fixed={}, searched=self.space)
        if SUITS in self.usual:
            raise HpcgnnError("suits belongs to a recipe, and not to search.usual.")
        numbered = {f"recipe {n}": recipe for n, recipe in enumerate(self.first or [], start=1)}
        for called, recipe in ({"search.usual": self.usual} | numbered).items():
            if "model" in recipe:
                check_model(str(recipe["model"]))
            check_suits(recipe.get(SUITS, {}))
            for name, value in space.flattened(recipe).items():
                if name in ("model", SUITS):
                    continue
                if name not in self.space or space.params({name: value}) is None:
                    raise HpcgnnError(f"{name} of {called} lies outside the search space.")
        if self.ensemble and self.tune_on_seed is not None:
            raise HpcgnnError("tune_on_seed carries one choice to other seeds, not an ensemble.")
        return self


@dataclass(frozen=True, kw_only=True)
class StudySpec:
    dataset: Dataset
    models: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    """The fixed ones."""
    search: Search
    name: str | None = None
    """The grid's own name for what is searched."""
    repeats: tuple[int, ...] = ()
    """The seeds with which its choice is trained afterwards."""
    is_pictured: bool = False
    """Whether the report may want its choice's embeddings."""

    def __post_init__(self) -> None:
        """Trials must be scored on the same nodes and labels, or the choice means nothing."""
        # What is searched counts as switched on.
        anywhere = self.settings | dict.fromkeys(self.search.space, True)
        for name in sorted(validation_settings(anywhere).keys() & self.search.space.keys()):
            raise HpcgnnError(
                f"{name} cannot be searched here, because each trial would be validated on other "
                "labels. List its values under [vary] instead."
            )

    @property
    def validation(self) -> Validation:
        return Validation.of(self.dataset, self.settings, self.seed)

    @property
    def other_seeds(self) -> set[int]:
        """Its choice has been trained with its own seed already."""
        return set(self.repeats) - {self.seed}

    def splits_otherwise(self, seed: int) -> bool:
        """Whether another seed divides the nodes in another way than this study's does."""
        if self.settings.get("split") == "given":
            return (seed - self.seed) % self.dataset.size.given_splits != 0
        return seed != self.seed

    @property
    def label(self) -> str:
        return ACROSS_MODELS if self.search.across_models else self.models[0]

    @property
    def definition(self) -> dict[str, Any]:
        """The arguments of `Space.of`."""
        fixed = science(self.settings)
        usual = {"models": sorted(self.models), "fixed": fixed, "searched": self.search.space}
        return usual | ({"whole_models": self.whole_models} if self.whole_models else {})

    @cached_property
    def plug_ins(self) -> dict[str, PlugIn]:
        """Found once, so that all trials are of one version of the source."""
        choices = [
            {role: name}
            for role in COMPONENTS.keys() & self.search.space.keys()
            for name in cast(Categorical, parse_dimension(role, self.search.space[role])).values
        ]
        names = (plug_in_names(m, own) for m in self.models for own in [self.settings, *choices])
        return {name: PlugIn.find(name) for name in sorted(set().union(*names))}

    @property
    def has_layer_args(self) -> bool:
        is_fixed = self.settings.get("layer_args", "{}") != "{}"
        return is_fixed or "layer_args" in map(setting_of, self.search.space)

    @cached_property
    def whole_models(self) -> list[str]:
        """Those of its plug-in models that are not stacked."""
        names = sorted(filter(is_plug_in, self.models))
        use = self.settings.get("use_as", "auto")
        if not names or use != "auto":
            return names if use == "model" else []
        from hpcgnn.train.layer_or_model import guess_use

        return [n for n in names if guess_use(n, has_layer_args=self.has_layer_args).use == "model"]

    @cached_property
    def space(self) -> Space:
        return Space.of(**self.definition)

    @cached_property
    def config_id(self) -> str:
        """Shared by the studies that differ in their seed and budget alone."""
        rules = self.search.model_dump(
            exclude={"trials", "minutes", "space", "tune_on_seed"}, exclude_defaults=True
        )
        defaults = [paper_settings(model, self.dataset.name) for model in sorted(self.models)]
        fingerprint = self.dataset.fingerprint
        if self.plug_ins:
            rules["sources"] = {name: found.fingerprint for name, found in self.plug_ins.items()}
        return stable_hash([TRAINING_VERSION, fingerprint, self.definition, defaults, rules])

    @cached_property
    def study_id(self) -> str:
        return stable_hash([self.config_id, self.seed])

    def first_params(self, traits: Traits) -> list[dict[str, Any]]:
        """Of the recipes that suit a graph with these traits."""
        recipes = self.search.first
        if recipes is None:
            recipes = list(WIDTH_CLASSES.values()) if "hidden" in self.search.space else []
        whole = (self.search.usual | recipe for recipe in recipes)
        each = (self.space.params(recipe) for recipe in whole if suits(recipe, traits))
        return [params for params in each if params is not None]

    def run(self, model: str, drawn: dict[str, Any]) -> RunSpec:
        settings = self.settings | drawn | self.space.use_of(model)
        return RunSpec.of(self.dataset, model, self.seed, settings, self.plug_ins)

    @cached_property
    def typical_run(self) -> RunSpec:
        """A stand-in for the trials, made of the fixed and the usual settings."""
        usual = {k: v for k, v in self.search.usual.items() if k in self.search.space}
        return self.run(self.models[0], folded(usual, self.settings) | {"gat_heads": 1})

    def __str__(self) -> str:
        return f"{self.dataset.name} {self.name or self.label} seed {self.seed}"
