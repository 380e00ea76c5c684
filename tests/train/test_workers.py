"""Several gloo workers must compute what one does."""

from dataclasses import replace

import numpy as np
import pytest

from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.registry import ENCODERS
from tests.train.groups import BASE, assert_same, cases_for, graph_for, observe, together


@pytest.mark.parametrize(("workers", "in_blocks"), [(2, False), (3, False), (2, True)])
@pytest.mark.slow
def test_workers_compute_what_one_does(workers, in_blocks, tmp_path):
    cases = cases_for(workers)
    leader, *others = together(workers, tmp_path / "meeting", cases, in_blocks=in_blocks)
    for number, case in enumerate(cases):
        assert_same(case, leader[number])
        for other in others:
            np.testing.assert_equal(other[number][1].curves, leader[number][1].curves)


@pytest.mark.slow
def test_workers_in_bf16_stay_close_to_one(tmp_path):
    settings = replace(BASE, precision="bf16", norm="batch")
    cases = [(graph_for("plain", 2), model, settings) for model in ENCODERS]
    for case, (_, result) in zip(cases, together(2, tmp_path / "meeting", cases)[0], strict=True):
        expected = observe(*case, ProcessGroup())[1].curves["train_loss"]
        assert result.curves["train_loss"] == pytest.approx(expected, rel=0.02)
