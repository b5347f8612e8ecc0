"""Which modules some code imports, read from their sources. Nothing is imported to find out."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from types import ModuleType
from typing import NamedTuple

from o2o.moved import MOVED
from o2o.system import imports


class Import(NamedTuple):
    module: str
    name: str | None = None  # what is taken from it; None for the module itself


def reachable(roots: Iterable[Import], follows: Callable[[ModuleSpec], bool]) -> list[ModuleSpec]:
    """The source modules that `roots` lead to, through those that `follows` accepts.

    A library's package that only passes a name on leads to that name's module, and not to all the others that
    it lists. A user's package leads to all of them, since importing one may register something.
    """
    found: dict[str, ModuleSpec] = {}
    seen: set[Import] = set()
    waiting = list(roots)
    while waiting:
        if (wanted := waiting.pop()) in seen:
            continue
        seen.add(wanted)
        if (module := _find(wanted.module)) is None:
            continue
        is_package = module.submodule_search_locations is not None
        is_library = not imports.is_users(module.name, module.origin)
        if not is_library and (parent := module.name.rpartition(".")[0]):
            waiting.append(Import(parent))  # Python runs it first
        if is_package and wanted.name and _find(inner := f"{module.name}.{wanted.name}"):
            waiting.append(Import(inner))
        elif str(module.origin).endswith(".py") and follows(module):
            own = _imports_in(imports.source(module), module.parent)
            passed_on = [each for bound, each in own if is_library and is_package and bound == wanted.name]
            waiting += passed_on or [*(each for _, each in own), *_imported_by_call(module)]
            if not (passed_on and module.name.startswith("o2o.")):  # o2o's lists grow with every release
                found[module.name] = module
    return list(found.values())


def _find(name: str) -> ModuleSpec | None:
    name = MOVED.get(name, name)
    if name == "__main__":
        return None  # of a script only the definitions count
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent = name.rpartition(".")[0]
    try:
        if not parent:
            return find_spec(name)
        folders = getattr(_find(parent), "submodule_search_locations", None)
        return PathFinder.find_spec(name, folders) if folders else None
    except (ImportError, KeyError, ValueError):
        return None


@cache
def _imports_in(source: bytes, package: str | None) -> list[tuple[str, Import]]:
    """Every import, also inside a function, with the name that it binds."""
    found: list[tuple[str, Import]] = []
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                found += [(alias.asname or alias.name, Import(module, alias.name)) for alias in node.names]
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    parts = alias.name.split(".")  # `import a.b` gives access to all of `a`
                    ends = [len(parts)] if alias.asname else range(1, len(parts) + 1)
                    found += [(alias.asname or parts[0], Import(".".join(parts[:end]))) for end in ends]
    except (SyntaxError, ValueError, ImportError):
        pass  # Python says so itself, if the module is ever imported
    return found


def _imported_by_call(module: ModuleSpec) -> Iterator[Import]:
    """Such as `losses = importlib.import_module(name)`. A package also holds its submodules, so not those."""
    for value in list(getattr(sys.modules.get(module.name), "__dict__", {}).values()):
        if type(value) is ModuleType and not value.__name__.startswith(f"{module.name}."):
            yield Import(value.__name__)
