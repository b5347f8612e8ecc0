"""An online phase's settings: its own node's, else the offline phase's, else its method's usual ones."""

import pkgutil
from collections.abc import Callable, Collection
from typing import Any

from o2o.config.settings import AlgoSettings, Node, Settings
from o2o.system.files import CONF


def name_of(algo: Node, pair: Node) -> Any:
    """A pair that is no shipped algorithm gets a name of its own, unless the user gave it one."""
    name, offline = algo.get("name"), pair.get("offline")
    if name != pair.get("online") or offline in (None, pair.get("usual_offline")):
        return name
    return f"{name}_from_scratch" if offline == "none" else f"{offline}_then_{name}"


def fitted_online(
    algo: AlgoSettings, followed: Collection[str], method: str | None, shipped: Callable[[str], Node]
) -> Node | None:
    """The online node, with just the keys that its class has.

    Args:
        algo: Its online node holds every offline setting that it did not set itself.
        followed: The keys of those settings.
        method: The shipped online method that the node began as, if any.
        shipped: Gives the whole online node of a shipped algorithm.
    """
    node, kind = algo.online, _class_of(algo.online)
    if node is None or kind is None:
        return node  # building the agent says what is wrong
    known = kind.Settings.model_fields
    node = {
        key: value for key, value in node.items() if key in known or key == "_target_" or key not in followed
    }
    if (
        method
        and node.keys() - {"_target_", *known}
        and (began := shipped(method))["_target_"] != node["_target_"]
    ):
        left_over = {key for key, value in began.items() if key not in known and node.get(key) == value}
        node = {key: value for key, value in node.items() if key not in left_over}

    if offline := _class_of(algo.offline):
        for key in kind.Settings.follows_defaults & offline.Settings.model_fields.keys() - node.keys():
            if (default := offline.Settings.model_fields[key].default) != known[key].default:
                node[key] = default

    missing = [key for key, field in known.items() if field.is_required() and key not in node]
    if missing and (nearest := _nearest_shipped(kind)):
        node |= {key: value for key, value in shipped(nearest).items() if key in missing}
    return node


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
