"""Compiles, with the Python that runs it, the files that pyproject.toml targets at that version."""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def without_braces(pattern: str) -> list[str]:
    if not (match := re.fullmatch(r"(.*?)\{(.*?)\}(.*)", pattern)):
        return [pattern]
    start, choices, end = match.groups()
    return [each for word in choices.split(",") for each in without_braces(start + word + end)]


version = "py{}{}".format(*sys.version_info)
ruff = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]
patterns = [key for key, target in ruff["per-file-target-version"].items() if target == version]
paths = {
    path
    for pattern in patterns
    for plain in without_braces(pattern)
    for path in ROOT.glob(re.sub(r"\*\*$", "**/*.py", plain))
}
if not paths:
    sys.exit(f"pyproject.toml targets no file at {version}.")
for path in sorted(paths):
    compile(path.read_bytes(), path, "exec")
print(f"{len(paths)} files compile with Python {sys.version.split()[0]}.")
