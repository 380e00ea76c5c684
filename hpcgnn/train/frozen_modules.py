"""Importing a user's modules as they were at some earlier time, whatever their files hold now."""

import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType
from typing import NamedTuple


class FrozenModule(NamedTuple):
    source: str
    file: str | None
    """It stays the module's `__file__`, so files beside it are found. A namespace has none."""
    search_path: list[str] | None
    """Of a package."""


@contextmanager
def importing_from(modules: Mapping[str, FrozenModule]) -> Iterator[None]:
    """Modules that this process has already imported stay as they are."""
    finder = _Finder(modules)
    sys.meta_path.insert(0, finder)
    # PyG reads a layer's source through `inspect`. An entry without a time is never refreshed.
    files = {module.file: module.source for module in modules.values() if module.file}
    for file, source in files.items():
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for file in files:
            linecache.cache.pop(file, None)


class _Finder:
    def __init__(self, modules: Mapping[str, FrozenModule]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (module := self._modules.get(name)) is None:
            return None
        if module.file is None:
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = module.search_path
            return spec
        loader = _Loader(name, module.file, module.source)
        return spec_from_file_location(
            name, module.file, loader=loader, submodule_search_locations=module.search_path
        )


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, source: str) -> None:
        super().__init__(name, file)
        self._source = source

    def get_source(self, fullname: str) -> str:
        return self._source

    def get_code(self, fullname: str) -> CodeType:
        """Cached bytecode is neither read nor written, since it belongs to the file."""
        return compile(self._source, self.path, "exec", dont_inherit=True)
