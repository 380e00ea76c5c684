"""What the user says about the tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcgnn.errors import HpcgnnError


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Each field is the option of its name in `hpcgnn data import`."""

    id: str | None = None
    label: str | None = None
    split: str | None = None
    source: str | None = None
    target: str | None = None
    ignore: Sequence[str] = ()
    category: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    decimal: str | None = None

    def __post_init__(self) -> None:
        if (self.source is None) != (self.target is None):
            raise HpcgnnError("Give --source and --target together.")
        if self.decimal not in (None, ".", ","):
            raise HpcgnnError(f"--decimal is '.' or ',', not {self.decimal!r}.")
