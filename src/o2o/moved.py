"""Import paths of earlier releases. Stored configs and users' programs name them, so they keep resolving."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "o2o.compose": "o2o.config.compose",
    "o2o.console": "o2o.system.console",
    "o2o.data.paths": "o2o.replay.n_step",
    "o2o.data.replay": "o2o.replay.buffers",
    "o2o.data.samplers": "o2o.replay.samplers",
    "o2o.data.scaling": "o2o.replay.scaling",
    "o2o.evaluation": "o2o.policies.evaluation",
    "o2o.export": "o2o.policies.export",
    "o2o.plan": "o2o.config.identity",
    "o2o.policy": "o2o.policies.saved",
    "o2o.products": "o2o.engine.cpu_matmul",
    "o2o.rng": "o2o.engine.random_streams",
    "o2o.stopping": "o2o.system.signals",
    "o2o.storage": "o2o.system.files",
    "o2o.summary": "o2o.runs.summary",
    "o2o.sweep.crew": "o2o.sweep.processes",
    "o2o.trainer": "o2o.training.trainer",
    "o2o.training.acting": "o2o.policies.acting",
    "o2o.training.signals": "o2o.system.deferred_stop",
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


sys.meta_path.append(_Finder())
