"""Finding a plug-in by its name, and telling one version of its source from another."""

import ast
import hashlib
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, Self

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.train.frozen_modules import FrozenModule, importing_from

_LIBRARIES = ("torch", "torch_geometric", "hpcgnn")
_GENERATED_BY_PYG = "torch_geometric."
_PYG_MODELS = "torch_geometric.nn.models.basic_gnn"


class PlugInFailed(HpcgnnError):
    """A plug-in did not work when it was tried."""


@dataclass(frozen=True)
class PlugIn:
    name: str
    fingerprint: str
    folder: Path
    """Where the launch began. Modules are looked for there too, on every node."""
    modules: dict[str, FrozenModule] = field(default_factory=dict, compare=False, repr=False)
    """The user's own source, which travels with each run so that later edits cannot reach it."""

    @classmethod
    def find(cls, name: str) -> Self:
        fingerprint, modules = _read_source(name, load(name, Path.cwd()))
        return cls(name, fingerprint, Path.cwd(), modules)

    @contextmanager
    def as_planned(self) -> Iterator[None]:
        """Import the source that was planned with. An installed one can only be checked."""
        with importing_from(self.modules):
            fingerprint, _ = _read_source(self.name, load(self.name, self.folder))
            if fingerprint != self.fingerprint:
                raise HpcgnnError(
                    f"The source of {self.name} has changed since this work was planned."
                )
            yield


def load(name: str, folder: Path | None = None) -> Callable[..., Any]:
    folder = folder or Path.cwd()
    module_name, colon, attribute = name.rpartition(":")
    if module_name == "__main__":
        raise HpcgnnError(f"Put {attribute} in a module of its own, so that workers can import it.")
    if module_name.endswith(".py") or "/" in module_name:
        raise misnamed(name)
    if colon and str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        module = import_module(module_name if colon else "torch_geometric.nn")
    except Exception as error:
        raise HpcgnnError(f"Cannot import {name}: {described(error)}") from error
    if callable(found := getattr(module, attribute, None)):
        return found
    homes = (module.__name__,) if colon else ("torch_geometric.nn.conv", _PYG_MODELS)
    defined = [
        key
        for key, value in vars(module).items()
        if callable(value) and (getattr(value, "__module__", None) or "").startswith(homes)
    ]
    if not defined:
        raise HpcgnnError(f"{module_name} holds no class or function {attribute}.")
    raise unknown_name(f"name in {module.__name__},", attribute, defined)


def misnamed(name: str) -> HpcgnnError:
    return HpcgnnError(
        f"Name a plug-in as module:Name, not {name!r}. The class MyNet in the file "
        "models/mine.py is models.mine:MyNet."
    )


def described(error: Exception) -> str:
    """The error in one line, with the place in the user's own code where it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = Path(__file__).parents[1]
    own = [f for f in frames if _is_users(f.filename) and not Path(f.filename).is_relative_to(ours)]
    own = [f for f in own if not Path(f.filename).name.startswith(_GENERATED_BY_PYG)]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}{place}"


@cache
def _read_source(name: str, found: Callable[..., Any]) -> tuple[str, dict[str, FrozenModule]]:
    """The plug-in's fingerprint, and the user's own modules that importing it runs.

    It is read once for each class, so that it describes the code that this process runs.
    """
    named = name.rpartition(":")[0] or found.__module__
    sources = sorted((key, m.source) for key, m in _reached(named, with_parents=False).items())
    own = {key: m for key, m in _reached(named, with_parents=True).items() if _can_freeze(m)}
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16], own


def _reached(named: str, *, with_parents: bool) -> dict[str, FrozenModule]:
    """A module and the user's modules that it imports, directly or not."""
    package, waiting = named.partition(".")[0], [named]
    modules: dict[str, FrozenModule] = {}
    while waiting:
        if (name := waiting.pop()) not in modules and (spec := _spec(name)):
            get_source = getattr(spec.loader, "get_source", None)
            source, folders = (
                (get_source and get_source(name)) or "",
                spec.submodule_search_locations,
            )
            modules[name] = FrozenModule(source, spec.origin, list(folders) if folders else None)
            imported = [*_imports(source, spec.parent)]
            imported += [name.rpartition(".")[0]] if with_parents and "." in name else []
            waiting += [other for other in imported if _belongs(other.partition(".")[0], package)]
    return modules


def _can_freeze(module: FrozenModule) -> bool:
    if module.file is None:
        return any(map(_is_users, module.search_path or ()))
    return module.file.endswith(".py") and _is_users(module.file)


def _imports(source: str, package: str | None) -> Iterator[str]:
    """All names that could be modules, also of imports that only a function's call would make."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _belongs(top: str, package: str) -> bool:
    if top in _LIBRARIES or not (spec := _spec(top)):
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return top == package or any(map(_is_users, places))


def _spec(module: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return find_spec(module)
    return None


def _is_users(file: str) -> bool:
    path = Path(file)
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return path.is_absolute() and not (is_installed or is_standard)
