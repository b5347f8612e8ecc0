"""Each module's source as this process imported it, which an edit to its file since then does not change."""

import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_sources: dict[str, bytes] = {}  # by file


def is_installed(path: str) -> bool:
    """Whether a file or folder came with Python or from a package manager, so that nobody edits it."""
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


def is_users(module: str, file: str | None) -> bool:
    return module == "__main__" or not (module.partition(".")[0] == "o2o" or is_installed(file or ""))


def source(module: ModuleSpec) -> bytes:
    """A module that has not been imported yet gives what it would be imported as now."""
    file = str(module.origin)
    if module.name not in sys.modules or file not in _sources:
        _note(file)
    return _sources.get(file, b"")


def edited_since_import(module: ModuleSpec) -> bool:
    with suppress(OSError):
        return source(module) != Path(str(module.origin)).read_bytes()
    return True


def _note(file: str) -> None:
    with suppress(OSError):
        _sources[file] = Path(file).read_bytes()


def _may_change(name: str, path: str) -> bool:
    return name.startswith("o2o.") or not is_installed(path)


class _SourceReader(MetaPathFinder):
    """Reads a file just before Python does, and leaves the importing to the finders after it."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        if path is None or any(_may_change(name, str(folder)) for folder in path):
            file = getattr(PathFinder.find_spec(name, path), "origin", None) or ""
            if file.endswith(".py") and _may_change(name, file):
                _note(file)


# A user's module that imports o2o in its first line is among these.
for _name, _module in list(sys.modules.items()):
    _file = getattr(_module, "__dict__", {}).get("__file__")
    if isinstance(_file, str) and _file.endswith(".py") and _may_change(_name, _file):
        _note(_file)
sys.meta_path.insert(0, _SourceReader())
