"""Getting a built-in dataset's upstream files, each checked against its pinned id."""

import hashlib
import os
from collections.abc import Callable
from http.client import HTTPException
from urllib.request import urlopen

from hpcgnn.data.catalogue import Source
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path

OnProgress = Callable[[str, int, int | None], None]
"""Takes a file's name, the bytes received so far, and its size if known."""

_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 18
_LARGEST_FILE_BYTES = 1 << 28


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def download(source: Source, on_progress: OnProgress | None = None) -> dict[str, bytes]:
    """The content of each file by name, from `HPCGNN_MIRROR` if set and else from upstream."""
    base = os.environ.get("HPCGNN_MIRROR") or source.address
    if "://" not in base:
        base = user_path(base).as_uri()
    contents = {}
    for name, expected_id in source.files.items():
        address = f"{base.rstrip('/')}/{name}"
        try:
            content = _read(address, name, on_progress)
        except (OSError, HTTPException, ValueError) as error:
            raise _failure(source, address, str(getattr(error, "reason", error))) from error
        if blob_id(content) != expected_id:
            is_page = content.lstrip().startswith(b"<")
            cause = "it is a web page" if is_page else "it is truncated or altered"
            raise _failure(source, address, f"{cause}, not the pinned file")
        contents[name] = content
    return contents


def _read(address: str, name: str, on_progress: OnProgress | None) -> bytes:
    content = bytearray()
    with urlopen(address, timeout=_TIMEOUT_SECONDS) as response:
        size = int(response.headers.get("Content-Length", 0)) or None
        while len(content) < _LARGEST_FILE_BYTES and (block := response.read(_BLOCK_BYTES)):
            content += block
            if on_progress:
                on_progress(name, len(content), size)
    return bytes(content)


def _failure(source: Source, address: str, cause: str) -> HpcgnnError:
    return HpcgnnError(
        f"Cannot fetch {source.name} from {address}: {cause}.\n"
        f"Run `hpcgnn data fetch {source.name}` on a machine with internet access and share or "
        "copy its HPCGNN_DATA folder, or set HPCGNN_MIRROR to a folder or address that holds "
        f"{', '.join(source.files)} from {source.address}/"
    )
