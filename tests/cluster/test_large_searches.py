from pathlib import Path

from hpcgnn import api
from hpcgnn.cluster.events import Notice
from hpcgnn.cluster.executor import Executor
from hpcgnn.cluster.machine import Machine
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.store.studies import read_studies
from tests.support import TINY

SEARCH = f"""
datasets = ["{TINY}"]
models = ["sage"]
[settings]
trials = 2
epochs = 2
[search]
first = [{{ hidden = [8] }}, {{ hidden = [8000, 8000, 8000] }}]
[search.space]
hidden = [[8], [8000, 8000, 8000]]
"""


def test_a_search_passes_over_a_model_that_cannot_fit(data):
    Path("grid.toml").write_text(SEARCH)
    planned, events = api.plan("grid.toml"), []
    env = RunEnvironment(planned.store, data)
    executor = Executor(requests=[], studies=planned.to_search, at_once=1, env=env)
    executor.run_locally(Machine(cpus=1, memory=4 << 30), events.append)
    (study,) = read_studies(planned.store).values()
    assert [trial.state for trial in study.trials] == ["complete", "memory"]
    assert study.conclusion(2).choice == study.trials[0].run_id
    assert any("is passed over" in event.text for event in events if isinstance(event, Notice))
