"""Writing files so that a reader, or a crash, never sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hpcgnn.errors import CannotWrite


def user_path(text: Path | str) -> Path:
    """An absolute path. As in a shell, `~name` stays as it is where there is no such user."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


@contextmanager
def atomic_write(path: Path, *, scratch: Path, replace: bool = True) -> Iterator[BinaryIO]:
    """Write in `scratch`, on the same file system, and publish as `path` once complete.

    Without `replace`, the first writer of `path` wins and later ones change nothing.
    """
    draft = scratch / f"{uuid.uuid4().hex}.part"
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            # A link cannot overwrite. Where links are unsupported, the check below stands in.
            with suppress(OSError):
                path.hardlink_to(draft)
        if replace or not path.exists():
            draft.replace(path)
    except OSError as error:
        raise CannotWrite(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
