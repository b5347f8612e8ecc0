"""An online phase's settings: its own node's, else the offline phase's, else its method's usual ones."""

import pkgutil
from collections.abc import Callable, Collection
from typing import Any

from o2o.config.settings import AlgoSettings, Node, Settings
from o2o.errors import O2OError
from o2o.system.console import warn_once
from o2o.system.files import CONF

Shipped = Callable[[str], AlgoSettings]
OWN_PHASE = (
    "This algorithm's file names its own {phase} class, so algo/{phase} cannot replace it. "
    "Pair the two in a file instead: docs/own-agent.md shows how."
)


def name_of(algo: Node, pair: Node) -> Any:
    """A pair that is no shipped algorithm gets a name of its own, unless the user gave it one."""
    name, offline = algo.get("name"), pair.get("offline")
    if name != pair.get("online") or offline in (None, pair.get("usual_offline")):
        return name
    return f"{name}_from_scratch" if offline == "none" else f"{offline}_then_{name}"


def fitted_online(
    algo: AlgoSettings, followed: Collection[str], method: str | None, shipped: Shipped
) -> Node | None:
    """The online node, with just the keys that its class has.

    Args:
        algo: Its online node holds every offline setting that it did not set itself.
        followed: The keys of those settings.
        method: The shipped online method whose file the node comes from, if any.
        shipped: Gives the settings of a shipped algorithm.
    """
    kind = _class_of(algo.online)
    if algo.online is None or kind is None:
        return algo.online  # building the agent says what is wrong
    node, fields = dict(algo.online), kind.Settings.model_fields

    # An offline setting is not followed if the class lacks it, or gives it a default of its own.
    for key in set(followed) - {"_target_", *kind.Settings.follows_defaults}:
        if key not in fields:
            del node[key]
        elif not fields[key].is_required() and node.pop(key) != fields[key].get_default(
            call_default_factory=True
        ):
            warn_once(
                f"algo.online.{key} keeps its class's default. Set it too if it should be algo.offline's."
            )

    # Where another class has replaced the method's, the method's own settings go with it.
    unknown = node.keys() - {"_target_", *fields}
    if unknown and method and (replaced := shipped(method).online or {})["_target_"] != node["_target_"]:
        node = {
            key: value for key, value in node.items() if key not in unknown or replaced.get(key, ...) != value
        }

    if offline := _class_of(algo.offline):
        for key in kind.Settings.follows_defaults & offline.Settings.model_fields.keys() - node.keys():
            if (default := offline.Settings.model_fields[key].default) != fields[key].default:
                node[key] = default

    # What is still missing comes from the shipped algorithm that the class is, or extends.
    missing = [key for key, field in fields.items() if field.is_required() and key not in node]
    if missing and (nearest := _nearest_shipped(kind)):
        node |= {key: value for key, value in (shipped(nearest).online or {}).items() if key in missing}
    return node


def left_to_pretraining(
    online: Node | None, followed: Collection[str], own: Collection[str], typed: Collection[str]
) -> frozenset[str]:
    """The settings that follow the offline phase and were not typed, so that `pretrained=` may bring them."""
    kind = _class_of(online)
    keys = {*followed, "hidden"} & (online or {}).keys()
    keys |= kind.Settings.follows_defaults - set(own) if kind else set()
    untyped = {
        key for key in keys if f"algo.offline.{key}" not in typed and f"algo.online.{key}" not in typed
    }
    scaling = {key for key in ("reward_scale", "reward_shift") if f"algo.{key}" not in typed}
    return frozenset({f"online.{key}" for key in untyped} | scaling)


def check_choice(algo: AlgoSettings, phase: str, method: str, shipped: Shipped) -> None:
    """Refuse `algo/PHASE=method` where the algorithm's own file names a class that would run instead."""
    kind = _class_of(getattr(algo, phase))
    chosen = None if method == "none" else _class_of(getattr(shipped(method), phase))
    if kind and not (chosen and issubclass(kind, chosen)):
        raise O2OError(OWN_PHASE.format(phase=phase))


def _class_of(node: Node | None) -> Any:
    try:
        kind = pkgutil.resolve_name(node["_target_"]) if node else None
        return kind if kind and issubclass(kind.Settings, Settings) else None
    except (ImportError, AttributeError, ValueError, KeyError, TypeError):
        return None


def _nearest_shipped(kind: type) -> str | None:
    """A shipped class is named as its algorithm is, in capitals and without underscores."""
    names = {path.stem.replace("_", ""): path.stem for path in (CONF / "algo" / "online").glob("*.yaml")}
    bases = (base.__name__.lower() for base in kind.__mro__ if base.__module__.startswith("o2o."))
    return next((names[base] for base in bases if base in names), None)
