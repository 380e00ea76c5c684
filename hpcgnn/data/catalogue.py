"""The built-in datasets: where their files are, and what they must contain."""

import hashlib
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files

from hpcgnn.data.info import Dataset, GraphSize

_READER_VERSION = 1
"""Raise this when a reader makes a different graph from the same upstream files."""


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    format: str
    address: str
    files: dict[str, str]
    """The git blob id of each file, by file name."""
    size: GraphSize
    protocol: dict[str, str] = field(default_factory=dict)
    """The settings under which its authors publish scores, where they are not the papers'."""
    class_names: list[str] = field(default_factory=list)
    """Where upstream keeps them in a pickle, which is never read."""

    @property
    def dataset(self) -> Dataset:
        """The pinned files fix the content, so runs can be planned before any download."""
        content = f"{_READER_VERSION} {' '.join(sorted(self.files.values()))}"
        fingerprint = hashlib.sha256(content.encode()).hexdigest()[:16]
        return Dataset(name=self.name, origin="built-in", fingerprint=fingerprint, size=self.size)


CATALOGUE = {
    name: Source(name=name, **entry | {"size": GraphSize(**entry["size"])})
    for name, entry in tomllib.loads((files(__package__) / "catalogue.toml").read_text()).items()
}
