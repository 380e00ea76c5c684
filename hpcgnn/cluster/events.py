"""What a launch tells its caller as it goes."""

from collections.abc import Callable
from typing import NamedTuple

from hpcgnn.store.failures import Outcome


class Notice(NamedTuple):
    text: str


class Downloading(NamedTuple):
    file: str
    received: int
    size: int | None


class Running(NamedTuple):
    run: str
    epoch: int
    epochs: int


class Progress(NamedTuple):
    ended: int
    total: int
    fraction: float
    """Of the estimated work."""
    running: list[Running]


class Ended(NamedTuple):
    run: str
    outcome: Outcome
    is_trial: bool = False


class Unwritable(NamedTuple):
    """The store refused a write, so the launch is stopping."""

    cause: str


Event = Notice | Downloading | Progress | Ended | Unwritable
OnEvent = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller that does not listen."""
