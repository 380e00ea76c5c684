from dataclasses import replace

from hpcgnn import api
from hpcgnn.plan.cost import estimate
from hpcgnn.search import sampler
from tests.support import TINY


def test_a_cheap_trial_is_drawn_on_until_it_costs_no_more_than_a_first_recipe(monkeypatch):
    (spec,) = api.plan("best", datasets=[TINY]).sweep.studies.values()
    first = sampler.first_trials(spec)
    assert {"trees", "mlp"} < {trial.model for trial in first}
    draws = [
        replace(first[-1], model="gen", settings={"hidden": [width] * 4}, run_id=str(width))
        for width in (2000, 1900, 1800, 1700, 1600, 8, 4)
    ]
    costliest, *_, too_costly, _, _ = (estimate(spec.run("gen", d.settings)).work for d in draws)
    assert costliest > too_costly > estimate(spec.run(first[-1].model, first[-1].settings)).work
    monkeypatch.setattr(sampler, "_draws", lambda *_: iter(draws))
    assert sampler.next_trial(spec, first, len(first), len(first)).run_id == "8"
