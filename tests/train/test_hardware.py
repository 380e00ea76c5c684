import pytest
import torch

from hpcgnn.train.hardware import choose_precision


@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [
        ("AMD EPYC 9B14", ["avx512_bf16"], "bf16"),
        ("AMD EPYC 7B13", [], "fp32"),
        ("Intel Xeon Platinum 8480+", ["avx512_bf16", "amx_bf16"], "bf16"),
        ("Intel Xeon Platinum 8380H", ["avx512_bf16"], "fp32"),
        ("Apple M2", [], "fp32"),
    ],
)
def test_a_processor_gets_bf16_only_where_that_is_faster(monkeypatch, name, features, expected):
    capabilities = {"cpu_name": name, **dict.fromkeys(features, True)}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_precision("auto", torch.device("cpu")) == expected
    assert choose_precision("bf16", torch.device("cpu")) == "bf16"
