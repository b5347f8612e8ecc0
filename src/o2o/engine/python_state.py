"""The Python values that an agent's code can read. Compiled code and CUDA graphs would freeze them."""

import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from io import IOBase
from itertools import chain
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Their objects are followed where they hold a user's values, but their code and globals are not.
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "scipy", "pydantic", "gymnasium", "o2o"}
_HOLDERS = ("torch", "types", "argparse", "collections")  # such as an optimiser, or a namespace
_CLOCKS = ("time", "datetime")
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_ABSENT = object()


class _Place:
    """Named values, as they were when it was made. `put` sets one, or removes it if given `_ABSENT`."""

    def __init__(
        self, label: str, read: Callable[[], Mapping[Any, Any]], put: Callable[[Any, Any], object]
    ) -> None:
        self.label, self.read, self.put = label, read, put
        self.before = dict(read())

    def changes(self) -> list[Any]:
        now, before = self.read(), self.before
        if len(now) == len(before) and all(map(is_, now.values(), before.values())):
            return []
        # Python keeps caches of its own under names with two underscores.
        keys = [key for key in {**before, **now} if not _named("?", key).startswith("__")]
        return [key for key in keys if not _same(before.get(key, _ABSENT), now.get(key, _ABSENT))]


class PythonState:
    """What is reachable from `roots`: attributes, containers, and the globals that a user's code names.

    Attributes:
        tensors: The tensors among it.
        has_users_code: Whether a class or a function among it is a user's.
        unwatchable: Why a change could go unseen, if it could.
    """

    def __init__(self, roots: Iterable[object], ignoring: Iterable[object] = ()) -> None:
        self.tensors: list[Tensor] = []
        self.has_users_code = False
        self._names: list[str] = []  # of the tensors
        self.unwatchable: str | None = None
        self._places: list[_Place] = []
        self._seen = {id(each): each for each in ignoring}
        self._waiting = deque((type(root).__name__, root) for root in roots)
        while self._waiting:
            name, value = self._waiting.popleft()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(name, value)
        # Most places are dictionaries. Before each update, all their values are compared in one pass.
        self._others = [place for place in self._places if place.read() is not place.read()]
        self._views = [place.read().values() for place in self._places if place.read() is place.read()]
        self._values = list(chain.from_iterable(self._views))
        self._memory = [(tensor.detach(), tensor.grad if tensor.is_leaf else None) for tensor in self.tensors]
        self._bindings = list(map(_binding, self.tensors))

    def change(self) -> str | None:
        """The name of a value that is no longer what it was."""
        now = list(chain.from_iterable(self._views))
        same = len(now) == len(self._values) and all(map(is_, now, self._values))
        for place in self._others if same else self._places:
            if keys := place.changes():
                return _named(place.label, keys[0])
        for name, tensor, before in zip(self._names, self.tensors, self._bindings, strict=True):
            if _binding(tensor) != before:
                return f"the .data, .grad or .requires_grad of {name}"
        return None

    def restore(self) -> None:
        for place in self._places:
            for key in place.changes():
                place.put(key, place.before.get(key, _ABSENT))
        for tensor, (data, grad), before in zip(self.tensors, self._memory, self._bindings, strict=True):
            if _binding(tensor) != before:
                tensor.data, tensor.grad, tensor.requires_grad = data, grad, before[1]

    def _watch(self, label: str, read: Callable[[], Mapping[Any, Any]], put: Callable[..., object]) -> None:
        self._places.append(place := _Place(label, read, put))
        self._waiting += [(_named(label, key), value) for key, value in place.before.items()]

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor):
            self.tensors.append(value)
            self._names.append(name)
        elif isinstance(value, dict):
            is_registry = name.endswith(("._parameters", "._buffers", "._modules"))  # of an `nn.Module`
            label = f"{name.rpartition('.')[0]}.?" if is_registry else f"{name}[?]"
            self._watch(label, lambda: value, partial(_put_item, value))
        elif isinstance(value, list | set | deque):
            if not name.endswith("._non_persistent_buffers_set"):
                self._watch(name, lambda: dict(enumerate(value)), partial(_refill, value, list(value)))
        elif isinstance(value, tuple | frozenset):
            self._waiting += [(name, each) for each in value]
        elif isinstance(value, np.ndarray):
            copy = value.copy()
            self._watch(name, lambda: {0: value.tobytes()}, lambda *_: np.copyto(value, copy))
        elif isinstance(value, torch.Generator):
            state = value.get_state()
            self._watch(
                name, lambda: {0: bytes(value.get_state().numpy())}, lambda *_: value.set_state(state)
            )
        elif isinstance(value, _GENERATORS):
            self.unwatchable = f"{name} draws random numbers in Python; use `noise`"
        elif isinstance(value, Iterator) and not isinstance(value, IOBase):
            self.unwatchable = f"{name} is an iterator"
        elif isinstance(value, CellType):
            self._watch(name, partial(_cell, value), partial(_put_attribute, value))
        elif isinstance(value, FunctionType):
            if not name.endswith("__init__"):  # a constructor has run, and may well have read the clock
                self._visit_function(value)
        elif isinstance(value, MethodType | partial | property | staticmethod | classmethod):
            parts = ("__self__", "__func__", "func", "args", "keywords", "fget")
            self._waiting += [(name, getattr(value, part, None)) for part in parts]
        elif isinstance(value, type):
            if is_users(value.__module__):
                self.has_users_code = True
                self._watch(f"{value.__name__}.?", partial(vars, value), partial(_put_attribute, value))
            elif value.__module__.startswith("o2o."):  # a user may have replaced one of its methods
                self._waiting += [item for item in vars(value).items() if isinstance(item[1], FunctionType)]
            self._waiting += [(name, base) for base in value.__bases__]
        elif isinstance(value, nn.Module) or is_users(type(value).__module__) or _is_holder(value):
            self._waiting.append((name, type(value)))
            if hasattr(value, "__dict__"):
                self._watch(f"{name}.?", partial(vars, value), partial(_put_item, vars(value)))
            if slots := _slots(type(value)):
                self._watch(f"{name}.?", partial(_attributes, value, slots), partial(_put_attribute, value))

    def _visit_function(self, function: FunctionType) -> None:
        self._waiting.append((function.__name__, inspect.unwrap(function)))  # as under `torch.no_grad()`
        if not is_users(function.__globals__.get("__name__")):
            return
        self.has_users_code = True
        defaults = function.__defaults__, *(function.__kwdefaults__ or {}).values()
        self._waiting += [(f"a default of {function.__name__}", each) for each in defaults]
        self._waiting += zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._watch(f"{function.__name__}.?", partial(vars, function), partial(_put_attribute, function))
        names = _names_in(function.__code__)
        imported = [vars(sys.modules[name]) for name in names if name in sys.modules and is_users(name)]
        namespaces = [function.__globals__, *imported]  # the others for an `import` inside the function
        for namespace in namespaces:  # it grows by the user's modules that are named, as in `schedule.step`
            self._watch("?", partial(_items, namespace, names), partial(_put_item, namespace))
            for value in _items(namespace, names).values():
                is_module = isinstance(value, ModuleType)
                module = value.__name__ if is_module else getattr(value, "__module__", None)
                if module in _CLOCKS:
                    self.unwatchable = f"{function.__qualname__} reads the clock"
                elif is_module and is_users(module) and not any(vars(value) is n for n in namespaces):
                    namespaces.append(vars(value))


def is_users(module: str | None) -> bool:
    """Whether the module of this name is other than o2o's or a known library's."""
    return str(module).partition(".")[0] not in _LIBRARIES


def _named(label: str, key: object) -> str:
    return label.replace("?", str(key) if isinstance(key, str | int) else "...")


def _is_holder(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in _HOLDERS and not callable(value)


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, each in members if inspect.ismemberdescriptor(each) and not name.startswith("__")]


def _binding(tensor: Tensor) -> tuple[int, bool, int]:
    """What Python can change in a tensor, apart from its values."""
    return tensor.data_ptr(), tensor.requires_grad, id(tensor.grad) if tensor.is_leaf else 0


def _names_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *inner]


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str | bytes) and a == b)


def _items(mapping: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: mapping[key] for key in keys if key in mapping}


def _attributes(owner: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(owner, name, _ABSENT) for name in names}


def _cell(cell: CellType) -> dict[str, Any]:
    return {} if cell == CellType() else {"cell_contents": cell.cell_contents}


def _put_item(mapping: dict[Any, Any], key: Any, value: Any) -> None:
    if value is _ABSENT:
        del mapping[key]
    else:
        mapping[key] = value


def _put_attribute(owner: object, name: str, value: Any) -> None:
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)


def _refill(container: Any, values: list[Any], *_: Any) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(values)
