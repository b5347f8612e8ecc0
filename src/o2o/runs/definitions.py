"""Classes and functions from a script or a notebook, described as plain data.

A notebook has no file. A script's file also holds its calls to `o2o.train`, which are no learning code.
"""

import dis
import inspect
import re
from collections.abc import Iterator
from pprint import pformat
from types import CodeType, FunctionType, ModuleType
from typing import Any

from o2o.runs.import_graph import Import

_CONSTANTS = (bool, int, float, complex, str, bytes, type(None))

# Lists, counters and the like change as the code runs, so they count as they were when first met. Each
# entry keeps its object alive, so that no other gets its id.
_first_met: dict[tuple[int, str], tuple[object, Any]] = {}


class Definitions:
    """Describes definitions from `__main__`, and collects in `imports` the modules that they use."""

    def __init__(self) -> None:
        self.imports: list[Import] = []
        self._described: set[int] = set()

    def describe(self, value: Any) -> Any:
        if isinstance(value, staticmethod | classmethod | property):
            value = value.fget if isinstance(value, property) else value.__func__
        if inspect.isroutine(value):
            value = inspect.unwrap(value)
        if isinstance(value, ModuleType):
            self.imports.append(Import(value.__name__))
            return value.__name__
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, _CONSTANTS):
            return repr(value)
        if not isinstance(value, type | FunctionType):
            return self._as_first_met(value, "", value)
        if value.__module__ != "__main__":
            self.imports.append(Import(str(value.__module__)))
        elif id(value) not in self._described:
            self._described.add(id(value))
            return self._class(value) if isinstance(value, type) else self._function(value)
        return value.__qualname__

    def _class(self, kind: type) -> Any:
        parts = {name: _text(field.default) for name, field in getattr(kind, "model_fields", {}).items()}
        methods = (getattr(value, "__func__", value) for value in vars(kind).values())
        steps = [
            step
            for each in methods
            if isinstance(each, FunctionType)
            for step in _instructions(each.__code__)
        ]
        assigned = {step.argval for step in steps if step.opname == "STORE_ATTR"}  # such as a counter
        for name, value in vars(kind).items():
            if isinstance(value, type | FunctionType | staticmethod | classmethod | property):
                parts[name] = self.describe(value)
            elif not name.startswith("__") and name not in assigned:
                is_fixed = isinstance(value, (*_CONSTANTS, tuple))
                parts[name] = self.describe(value) if is_fixed else self._as_first_met(kind, name, value)
        return [self.describe(kind.__bases__), parts]

    def _function(self, function: FunctionType) -> Any:
        steps = [(step.opname, step.argval) for step in _instructions(function.__code__)]
        self.imports += [Import(name) for op, name in steps if op == "IMPORT_NAME"]
        assigned = {name for op, name in steps if op == "STORE_GLOBAL"}
        read = {name for op, name in steps if op == "LOAD_GLOBAL" and name not in assigned}
        used = {name: self.describe(function.__globals__.get(name)) for name in sorted(read)}
        enclosed = inspect.getclosurevars(function).nonlocals.values()
        given = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *enclosed)
        return [[(op, _text(argument)) for op, argument in steps], used, self.describe(given)]

    def _as_first_met(self, owner: object, name: str, value: object) -> Any:
        text = _first_met.setdefault((id(owner), name), (owner, _text(value)))[1]
        # A table of functions or an object can stand for code too.
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        code = tuple(item for item in items if isinstance(item, type | FunctionType))
        return [text, self.describe((type(value), *code) if value is owner else code)]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]


def _text(value: object) -> str:
    """The same in every process: addresses are left out, and `pformat` sorts each set that it must wrap."""
    text = repr(value) if isinstance(value, str | int | None) else pformat(value, width=1, sort_dicts=False)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
