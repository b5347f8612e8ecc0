"""What earlier releases stored, in today's form. Files are changed as they are read, and never on disk.

Format 1 is that of the releases 02bfb45 and 540b73b.
"""

import json
import re
from contextlib import suppress
from itertools import islice, product
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from o2o.config import Node, secrets
from o2o.config.identity import digest, flattened, named_settings, shareable
from o2o.config.spelling import spelt
from o2o.data.d4rl_hashes import SHA256

Values = dict[str, Any]

# Format 1 left out the defaults that were in the shipped classes, and the settings that came later. A report
# imports no class, so a class and its subclasses are known here by settings that they all had to state.
_PLAIN = {"tanh_mean": True, "actor_layer_norm": False, "critic_hidden": None}
_SAC = _PLAIN | {"spread": "network", "backup_entropy": True, "backup_actions": 1}
_CLASS_DEFAULTS: list[tuple[set[str], Values]] = [
    ({"temperature", "weights", "max_weight", "tau"}, _PLAIN | {"tanh_mean": False}),  # AWAC
    ({"expectile", "beta", "max_weight", "tau"}, _PLAIN),  # IQL
    ({"entropy_per_dim", "slices"}, _SAC | {"backup_entropy": False}),  # WSRL
    (
        {"entropy_per_dim", "penalty_actions"},
        _SAC | {"backup_entropy": False, "multiplier_form": "exp"},
    ),  # CQL
    ({"entropy_per_dim", "temperature_gradient"}, _SAC),
    ({"target_every", "late_from"}, {}),  # TD7
    ({"encoder_tau", "input_gain"}, _PLAIN | {"average_rate": None}),  # DRB-TDC+
    ({"exploration_noise", "critics", "layer_norm", "tau"}, _PLAIN),  # DDPG and TD3
    ({"exponent", "floor", "correction"}, {"dataset": True, "refresh_every": None}),  # Prioritized
    ({"offline_share", "cooling"}, {"final_share": 0.0}),  # Annealed
]
# The keys that a folder's name left out while they were unset.
_UNNAMED = {"pretrained", "obs_keys", "single_instance", "columns"}
_UNNAMED |= {"offline_sampler", "reward_shift", "batch_size"}
_SCALAR: TypeAdapter[Any] = TypeAdapter(int | FiniteFloat | bool)


def node(stored: Node, kind: Any = None) -> Node:
    """An agent's or a sampler's settings. Given its class, they gain only what that class requires."""
    defaults = next((values for stated, values in _CLASS_DEFAULTS if stated <= stored.keys()), {})
    if {"fall_weight", "f_start"} <= stored.keys():  # DRB-TDC+ had one setting for both
        defaults = defaults | {"fall_cap": _unquoted(stored["f_start"])}
    if kind is not None:
        required = {key for key, field in kind.Settings.model_fields.items() if field.is_required()}
        defaults = {key: value for key, value in defaults.items() if key in required}
    renamed = {"_target_": class_name(stored["_target_"])} if "_target_" in stored else {}
    if renamed.get("_target_", "").startswith("o2o."):  # in a user's class, '1.10' may be meant as text
        stored = {key: _unquoted(value) for key, value in stored.items()}
    return secrets.withheld(defaults | stored | renamed)


def _unquoted(value: Any) -> Any:
    """Format 1 kept '0.1' as it was typed, though its class read a number."""
    if isinstance(value, str):
        with suppress(ValidationError):
            return _SCALAR.validate_python(value)
    return list(map(_unquoted, value)) if isinstance(value, list) else value


def class_name(target: Any) -> str:
    target = re.sub(r"^o2o\.(data\.samplers|replay\.[a-z]+)\.", "o2o.replay.", str(target))
    return re.sub(r"^o2o\.agents\.[a-z0-9_]+\.(?!(NStep|Embedded)TD3$)", "o2o.agents.", target)


def settings(stored: Values, classes: Values) -> Values:
    """`config.yaml`. `classes` are those of its classes that the caller has imported, by their names."""
    values = stored | {"algo": dict(stored["algo"]), "env": _env(stored["env"])}
    if values.pop("tf32", False):
        values["precision"] = "tf32"
    for part in ("offline", "online", "offline_sampler", "sampler"):
        if given := values["algo"].get(part):
            values["algo"][part] = node(given, classes.get(class_name(given.get("_target_"))))
    return values


def with_infinities(stored: Values, folder_name: str) -> Values:
    """Format 1 wrote null for an infinite argument of a task. The hash in its folder's name tells which."""
    first, *rest = re.split(r"null(?=[],}])", json.dumps(stored["env"].get("kwargs", {})))
    if not rest:
        return stored

    def named(group: Any) -> Any:
        is_group = isinstance(group, dict)
        return (
            {key: item for key, item in group.items() if item or key not in _UNNAMED} if is_group else group
        )

    values = {key: named(group) for key, group in named(named_settings(stored)).items()}
    if values.get("precision") in ("float32", "tf32"):
        del values["precision"]
    if sampler := values["algo"].get("sampler"):
        target = re.sub(r"^o2o\.replay\.(samplers\.)?", "o2o.data.samplers.", sampler["_target_"])
        values["algo"]["sampler"] = sampler | {"_target_": target}
    for words in islice(product(("null", "Infinity", "-Infinity"), repeat=len(rest)), 3**8):
        kwargs = values["env"]["kwargs"] = json.loads(first + "".join(map(str.__add__, words, rest)))
        if f"_{digest(values)[:8]}_seed" in folder_name:
            return stored | {"env": stored["env"] | {"kwargs": spelt(kwargs)}}
    return stored


def dotted_settings(stored: Values) -> Values:
    """The settings in compact results."""
    nested: Values = {"algo": {}, "env": {}}
    for key, value in stored.items():
        *parents, last = key.split(".")
        group = nested
        for parent in parents:
            group = group.setdefault(parent, {})
        group[last] = value
    return {key: value for key, value in flattened(shareable(settings(nested, {}))) if value is not None}


def data(stored: Values) -> Values:
    """Format 1 called any file under one of D4RL's names D4RL."""
    is_unknown = stored.get("source") == "d4rl" and stored.get("sha256") not in (None, *SHA256.values())
    return stored | {"source": "unverified"} if is_unknown else stored


def result(stored: Values, dotted: Values, data_name: str | None) -> Values:
    """`result.json`. In format 1 the settings and the data's name are only in `config.yaml`."""
    return stored | {
        "settings": dotted,
        "data": data({"name": data_name, **stored["data"]}),
        "scored_policy": scored_policy(dotted, stored["online_steps"]),
    }


def scored_policy(dotted: Values, online_steps: int) -> str:
    """Format 1 does not say which policy was scored, but only shipped classes had a choice."""
    if online_steps and (dotted.get("algo.online.judged_episodes") or dotted.get("algo.online.checkpoints")):
        return "selected"
    return (
        "averaged"
        if dotted.get(f"algo.{'online' if online_steps else 'offline'}.evaluate_target")
        else "latest"
    )


def header(kind: str, stored: Values) -> Values:
    """The description in a checkpoint, a policy or a file of pretrained networks."""
    if kind == "checkpoint":
        return {"long_seeds": True} | stored
    if kind == "policy":
        origin = stored.get("origin") and _policy_origin(
            stored["origin"], stored["env"]["name"], stored["agent"]
        )
        return {"long_seeds": True} | stored | {"env": _env(stored["env"]), "origin": origin}
    theirs = stored["pretraining"]
    scaling = {f"algo.{key}": theirs[key] for key in ("normalize", "reward_scale", "reward_shift")}
    origin = {
        "status": "running",
        "algo": "",
        "ablation": "none",
        "env": theirs["env"],
        "seed": theirs["seed"],
    }
    origin |= {"offline_steps": theirs["steps"], "online_steps": 0, "settings": scaling}
    origin["data"] = {"source": "none", "name": theirs["data"], "sha256": stored["data_sha256"]}
    kept = {
        "agent": theirs["agent"],
        "borrowed": theirs["borrowed"],
        "reward_factor": stored["reward_factor"],
    }
    return kept | {"origin": origin}


def default_tensors(kind: str, facts: Values) -> Values:
    """For those that a file may lack. The first release did not keep the episodes since its last row."""
    is_online = kind == "checkpoint" and facts.get("phase") == "online"
    return {"episodes.returns": [], "episodes.counts": [0, 0, 0]} if is_online else {}


def _policy_origin(stored: Values, env: str, agent: Node) -> Values:
    origin = {key: value for key, value in stored.items() if key not in ("source", "episodes")}
    dotted = dict(flattened(agent, "algo.online." if stored["online_steps"] else "algo.offline."))
    origin |= {
        "status": "finished",
        "env": env,
        "scored_policy": scored_policy(dotted, stored["online_steps"]),
    }
    data = {"source": stored["source"], "sha256": None}
    return origin | {"data": data, "settings": {"eval.episodes": stored["episodes"]}}


def _env(stored: Values) -> Values:
    return stored | {"kwargs": secrets.withheld(stored.get("kwargs", {}), secrets.held())}
