import pytest
import torch
from torch.nn.functional import cross_entropy, nll_loss, one_hot

from hpcgnn.train.losses import make_loss
from hpcgnn.train.settings import Settings

TRANSITION = [[0.7, 0.3, 0.0], [0.0, 0.6, 0.4], [0.1, 0.1, 0.8]]


def symmetric(x, y):
    reverse = -(x.softmax(1) * one_hot(y).log().clamp(min=-4)).sum(1)
    return 0.5 * cross_entropy(x, y, reduction="none") + 2 * reverse


def forward(x, y):
    return nll_loss((x.softmax(1) @ torch.tensor(TRANSITION)).log(), y, reduction="none")


@pytest.mark.parametrize(
    ("loss", "arguments", "formula"),
    [
        ("symmetric", {"alpha": 0.5, "beta": 2}, symmetric),
        ("generalised", {}, lambda x, y: (1 - (x.softmax(1) * one_hot(y)).sum(1) ** 0.7) / 0.7),
        ("forward", {"transition": TRANSITION}, forward),
        ("torch.nn:CrossEntropyLoss", {}, cross_entropy),
    ],
)
def test_a_loss_and_its_gradient_follow_the_formula(loss, arguments, formula):
    generator = torch.Generator().manual_seed(0)
    padded = torch.randn(30, 8, generator=generator, requires_grad=True)
    labels, shares = torch.arange(30) % 3, torch.rand(30, generator=generator)
    made = make_loss("softmax", Settings(loss=loss, loss_args=arguments), torch.device("cpu"))
    (losses, hits), gradient = made.assess(padded.detach(), labels, shares, 3, True)
    expected = formula(padded[:, :3], labels) * shares
    torch.testing.assert_close(losses.float(), expected)
    torch.testing.assert_close(gradient, *torch.autograd.grad(expected.sum(), padded))
    assert hits.tolist() == (padded[:, :3].argmax(dim=1) == labels).tolist()
