"""From a composed config to members: one run's settings each, with the keys that name and group them."""

import copy
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from o2o.config.pairing import name_of
from o2o.config.settings import Node, RunSettings, Settings, check, draws_on_dataset
from o2o.errors import O2OError

MAX_SEEDS = 1000

# Settings that say how or where a run executes, and leave it the same run.
EXECUTION = {
    *("device", "capture", "compile", "threads", "workers"),
    *("checkpoint", "wandb", "tensorboard", "out", "rerun"),
}
# The first release put these into a run's name even at their defaults.
_ALWAYS_NAMED = {
    "algo": {"offline", "online", "sampler", "normalize", "reward_scale", "updates_per_step"},
    "env": {"id", "kwargs", "max_episode_steps", "min_return", "max_return"}
    | {"action_low", "action_high", "obs_dim", "act_dim"},
    "data": {"path", "id", "rows"},
}


def members(config: Mapping[str, Any]) -> list[RunSettings]:
    """Validate a composed config, given as plain containers, and return one member for each seed."""
    values = copy.deepcopy(dict(config))
    for group in ("algo", "env", "data", "offline", "online", "ablation"):
        if not isinstance(values.get(group), dict):
            raise O2OError(f"Bad value {group}={values.get(group)!r}: should be a group of settings.")
    algo = values["algo"]
    algo.pop("warmup", None)  # only the default of online.warmup
    algo["name"] = name_of(algo, algo.pop("pair", None) or {})
    values["ablation"] = _ablate(algo, values["ablation"])
    if algo.get("sampler") == {}:
        algo["sampler"] = None
    if algo.get("offline") is None:
        values["offline"]["steps"] = 0
        if not (isinstance(algo.get("sampler"), dict) and draws_on_dataset(algo["sampler"])):
            values["data"] = {"source": "none"}
    if values["env"].get("name") is None:
        values["env"]["name"] = values["env"].get("id") or "custom"

    seeds = values.get("seed")
    seeds = seeds if isinstance(seeds, list) else [seeds]
    if not 1 <= len(seeds) <= MAX_SEEDS:
        raise O2OError(f"seed lists {len(seeds)} seeds: give between 1 and {MAX_SEEDS}.")
    runs = [check(RunSettings, {**values, "seed": seed}) for seed in seeds]
    if len({run.seed for run in runs}) < len(runs):
        raise O2OError(f"seed={seeds} names a seed twice.")
    return runs


def _ablate(algo: Node, chosen: Mapping[str, Any]) -> str:
    """Apply the chosen entries of `algo.ablations` to `algo`, and return their joint name."""
    offered = algo.pop("ablations", None) or {}
    for name, on in sorted(chosen.items()):
        if name not in offered:
            has = f"It has {', '.join(offered)}." if offered else "It has none."
            raise O2OError(f"algo={algo.get('name')} has no ablation {name}. {has}")
        if on is not True:
            raise O2OError(f"Bad value ablation.{name}={on!r}: choose ablations with ablation=NAME.")
        for key, change in offered[name].items():
            algo[key] = {**(algo.get(key) or {}), **change} if _edits_a_node(change) else change
    return "+".join(sorted(chosen)) or "none"


def ablated_keys(ablation: Node) -> Iterator[str]:
    """The settings that an entry of `algo.ablations` replaces, each with a dot at its end."""
    for key, change in ablation.items():
        yield from (f"algo.{key}.{inner}." for inner in change) if _edits_a_node(change) else [f"algo.{key}."]


def _edits_a_node(change: Any) -> bool:
    return isinstance(change, dict) and "_target_" not in change


def derive_seed(*key: object) -> int:
    """The seed of the stream named by `key`, such as (seed, dataset, stream, phase, block)."""
    return int(digest(key)[:15], 16)


def digest(value: Any) -> str:
    """A hash of plain data that does not depend on the order of keys or on 1000 against 1e3."""
    text = json.dumps(value, sort_keys=True)
    plain = json.loads(text, parse_float=lambda s: int(float(s)) if float(s).is_integer() else float(s))
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()


def canonical(config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings in the one spelling that every release gives them, for naming and comparing runs.

    A key that came after the first release is left out while it has its default.
    """
    values = _without_new_defaults(RunSettings, config)
    if values.get("precision") == "tf32":
        del values["precision"]  # `tf32` says so
    if sampler := values["algo"].get("sampler"):
        target = re.sub(r"^o2o\.replay\.(samplers\.)?", "o2o.data.samplers.", str(sampler.get("_target_")))
        values["algo"]["sampler"] = {**sampler, "_target_": target}
    return values


def _without_new_defaults(kind: type[Settings], given: Mapping[str, Any], group: str = "") -> dict[str, Any]:
    values = dict(given)
    for key, field in kind.model_fields.items():
        inner = field.annotation
        if key not in values:
            continue
        if isinstance(inner, type) and issubclass(inner, Settings):
            values[key] = _without_new_defaults(inner, values[key], key)
        is_new = not field.is_required() and key not in _ALWAYS_NAMED.get(group, ())
        if is_new and values[key] == field.get_default(call_default_factory=True):
            del values[key]
    return values


def named_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """What the seeds of one experiment share. `online.steps` is left out, so raising it extends a run."""
    values = {key: value for key, value in config.items() if key not in (*EXECUTION, "seed")}
    values["online"] = {key: value for key, value in values["online"].items() if key != "steps"}
    return canonical(values)


def setting_name(run: RunSettings) -> str:
    identity = named_settings(run.model_dump())
    algo = run.algo.name if run.ablation == "none" else f"{run.algo.name}-{run.ablation}"
    source = "nodata" if run.data.source == "none" else run.data.source
    words = [re.sub(r"[^A-Za-z0-9_]+", "-", word).strip("-")[:60] for word in (algo, run.env.name, source)]
    return "_".join([*words, digest(identity)[:8]])


def run_name(run: RunSettings) -> str:
    """The name of the run's folder, once its data source is resolved."""
    return f"{setting_name(run)}_seed{run.seed}"


def group_key(run: RunSettings) -> str:
    """Runs with the same key can be members of one program: they differ only in seed or dataset."""
    env = run.env
    sizes_known = env.obs_dim is not None and env.act_dim is not None and env.id is not None
    task = [env.obs_dim, env.act_dim] if sizes_known else [env.model_dump(), run.data.model_dump()]
    return digest([run.model_dump(exclude={"seed", "env", "data"}), task])
