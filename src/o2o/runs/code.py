"""The fingerprint of a run's learning code: a hash of each file, as it was imported. It needs no torch."""

import hashlib
import pkgutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from o2o.config import RunSettings
from o2o.config.identity import digest
from o2o.runs.definitions import Definitions
from o2o.runs.import_graph import Import, reachable
from o2o.system import imports

FILE = "code.json"

# The modules and packages of o2o that can change what is learnt, and the exceptions inside them.
_LEARNING = (
    *("agents", "nn", "replay", "engine", "envs", "data", "config.identity"),
    *("policies.acting", "policies.rollout"),
    *(f"training.{name}" for name in ("phase", "offline", "learner", "evaluator", "simulators", "tasks")),
)
_NOT_LEARNING = ("envs.video", "data.download", "data.d4rl", "data.replica", "data.writers")


class Code(BaseModel):
    """The hashes of files, by names such as `mine/losses.py` that are the same on every machine."""

    format: int = 1
    user: dict[str, str]
    installed: dict[str, str]  # o2o's own, and those of a task from an installed package
    pretrained: str | None = None  # the hash of the weights that `pretrained=` named
    diverged_with: dict[str, str] | None = None  # all the user's code, if the run has diverged


def read_code(folder: Path) -> Code | None:
    """What a run was trained with. Early releases did not record it."""
    try:
        return Code.model_validate_json((folder / FILE).read_bytes())
    except (OSError, ValidationError):
        return None


def differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """A file that only one side has is no difference, since the file that imports it would be one."""
    theirs = by_module(other)
    return sorted(name for name, hashed in one.items() if theirs.get(_module_file(name), hashed) != hashed)


def by_module(hashes: Mapping[str, str]) -> dict[str, str]:
    """Under names that stay the same when a module grows into a package."""
    return {_module_file(name): hashed for name, hashed in hashes.items()}


def _module_file(name: str) -> str:
    return name.replace("/__init__.py", ".py")


def code_of(run: RunSettings, phase: str = "online") -> Code:
    """The code that takes `run` to the end of `phase`: its agents', its sampler's and its task's."""
    learners, task = _roots(run, phase)
    code = Code(user=learners.hashes | task.hashes, installed=task.installed_hashes)
    for module in (*learners.modules(), *task.modules()):
        # A user's agent is the user's code, wherever it is installed.
        is_users = (
            imports.is_users(module.name, module.origin)
            or module.name.partition(".")[0] in learners.packages()
        )
        (code.user if is_users else code.installed).update(_hashes([module]))
    return code


def edited_since_import(run: RunSettings) -> list[str]:
    """The files of `run` that this process holds an older version of."""
    modules = [module for roots in _roots(run, "online") for module in roots.modules()]
    return sorted(_hashes(filter(imports.edited_since_import, modules)))


def _roots(run: RunSettings, phase: str) -> tuple["_Roots", "_Roots"]:
    algo = run.algo
    nodes = [algo.offline, algo.offline_sampler] if run.offline.steps and not run.pretrained else []
    nodes += [algo.online, algo.sampler] if phase == "online" else []
    learners, task = _Roots(), _Roots()
    for node in filter(None, nodes):
        learners.add_target(str(node.get("_target_")))
    task.add_task(run.env.id)
    return learners, task


@cache
def pretraining_engine() -> dict[str, str]:
    """The files that every offline phase runs, from reading the data to evaluating the policy."""

    def follows(module: ModuleSpec) -> bool:
        return _learns(module.name) and module.name != "o2o.replay.samplers"

    return _hashes(reachable([Import("o2o.training.offline"), Import("o2o.training.tasks")], follows))


def task_was_edited(env_id: str | None) -> bool:
    """Whether a new process would import another task than this one has."""
    roots = _Roots()
    roots.add_task(env_id)
    return any(map(imports.edited_since_import, roots.modules()))


class _Roots:
    """Where a walk through the imports starts, and the hashes of what has no file of its own."""

    def __init__(self) -> None:
        self.imports: list[Import] = []
        self.hashes: dict[str, str] = {}
        self.installed_hashes: dict[str, str] = {}
        self._named: set[str] = set()  # modules that the settings name

    def add_target(self, target: str) -> None:
        module, _, name = target.rpartition(":" if ":" in target else ".")
        self.imports.append(Import(module, name))
        self._named.add(module)
        with suppress(ImportError, AttributeError, ValueError):  # building it says what is wrong
            self._add(pkgutil.resolve_name(target))

    def add_task(self, env_id: str | None) -> None:
        import gymnasium  # reports read fingerprints, and need no simulator

        module, _, name = (env_id or "").rpartition(":")
        with suppress(ImportError, ValueError):
            self.imports.append(Import(import_module(module).__name__))
        newest_last = sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0)
        specs = [spec for spec in newest_last if name in (spec.id, spec.id.removesuffix(f"-v{spec.version}"))]
        for spec in specs[-1:]:
            for maker in (spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)):
                if isinstance(maker, str):
                    self.add_target(maker)
                else:
                    self._add(maker)
            if not module:  # a script or a notebook may register the task, outside any file that is hashed
                is_users = any(imports.is_users(name, _file_of(name)) for name in self._named)
                hashes = self.hashes if is_users else self.installed_hashes
                given = Definitions().describe((spec.max_episode_steps, *sorted(spec.kwargs.items())))
                hashes[f"the registration of {spec.id}"] = digest(given)[:16]

    def _add(self, maker: Any) -> None:
        maker = getattr(maker, "func", maker)  # of a `functools.partial`
        self._named.add(str(getattr(maker, "__module__", "")))
        for part in getattr(maker, "__mro__", [maker]):
            module = str(getattr(part, "__module__", ""))
            self.imports.append(Import(module))
            if module == "__main__":
                definitions = Definitions()
                name = getattr(part, "__qualname__", type(part).__qualname__)
                self.hashes[f"__main__.{name}"] = digest(definitions.describe(part))[:16]
                self.imports += definitions.imports

    def packages(self) -> set[str]:
        return {name.partition(".")[0] for name in self._named} - {"o2o", "gymnasium"}

    def modules(self) -> list[ModuleSpec]:
        packages = self.packages()

        def follows(module: ModuleSpec) -> bool:
            package = module.name.partition(".")[0]
            if package == "o2o":
                return _learns(module.name)
            return (
                package in packages
                or module.name in self._named
                or imports.is_users(module.name, module.origin)
            )

        return reachable(self.imports, follows)


def _file_of(module: str) -> str | None:
    return getattr(sys.modules.get(module), "__file__", None)


def _learns(module: str) -> bool:
    def among(names: Iterable[str]) -> bool:
        return f"{module}.".startswith(tuple(f"o2o.{name}." for name in names))

    return among(_LEARNING) and not among(_NOT_LEARNING)


def _hashes(modules: Iterable[ModuleSpec]) -> dict[str, str]:
    def name(module: ModuleSpec) -> str:
        ending = ".py" if module.submodule_search_locations is None else "/__init__.py"
        return module.name.replace(".", "/") + ending

    return {name(module): _hash(imports.source(module)) for module in modules}


@cache
def _hash(source: bytes) -> str:
    """The same for every kind of line end, since git may change those from one machine to the next."""
    return hashlib.sha256(b"\n".join(source.splitlines())).hexdigest()[:16]
