"""`pretrained=`: finding the networks that each run starts from, and the settings that come with them."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from o2o.config import RunSettings
from o2o.errors import O2OError
from o2o.runs import weights
from o2o.runs.weights import Pretraining, Weights


def resolve(runs: Sequence[RunSettings]) -> list[RunSettings]:
    """Each run with the offline phase that its named networks really had. Its data must be resolved."""
    found = zip(runs, find(runs), strict=True)
    return [run if named is None else _continuing(run, *named) for run, named in found]


def find(runs: Sequence[RunSettings]) -> Iterator[tuple[Path, Weights] | None]:
    """For each run, the folder that its `pretrained` means, and the networks in it."""
    listing = cache(_pretrainings_under)
    for run in runs:
        if run.pretrained is None:
            yield None
            continue
        try:
            path = _path(run)
            found = (path, weights.read(path)) if _is_a_run(path) else _match(run, path, listing(path))
        except (OSError, RuntimeError) as error:  # the second is pathlib's, for ~nobody or a loop of links
            raise O2OError(f"Cannot read pretrained={run.pretrained}: {error}") from error
        yield found


def _path(run: RunSettings) -> Path:
    path = Path(str(run.pretrained)).expanduser().resolve()
    if not path.exists():
        raise O2OError(f"pretrained={run.pretrained} does not exist. Name a run folder, or a folder of runs.")
    if not path.is_dir() and path.name != weights.FILE:
        raise O2OError(f"pretrained={run.pretrained} is a file. Name a run folder, or a folder of runs.")
    return path if path.is_dir() else path.parent


def _is_a_run(folder: Path) -> bool:
    names = ([weights.FILE], ["config.yaml", "result.json"])
    return any(all(os.access(folder / name, os.R_OK) for name in each) for each in names)


def _pretrainings_under(top: Path) -> dict[Path, Pretraining]:
    found = {}
    for name, children, _ in os.walk(top, followlinks=True):
        folder = Path(name).resolve()
        if _is_a_run(folder):
            with suppress(O2OError):
                found[folder] = weights.describe(folder)
        is_a_loop = any(folder == parent.resolve() for parent in Path(name).parents)
        ends_here = is_a_loop or _is_a_run(folder)
        children[:] = [] if ends_here else sorted(child for child in children if not child.startswith("."))
    return found


def _match(run: RunSettings, top: Path, offered: dict[Path, Pretraining]) -> tuple[Path, Weights]:
    """Runs that share one pretraining count as one. Those that only borrowed theirs come last."""
    data = weights.data_name(run)

    def distance(theirs: Pretraining) -> tuple[bool, ...]:
        return theirs.borrowed, theirs.data != data, theirs.env != run.env.name

    matches = {
        folder: theirs
        for folder, theirs in offered.items()
        if theirs.seed == run.seed and (theirs.env == run.env.name or (data and theirs.data == data))
    }
    if not matches:
        others = sorted({f"{theirs.env} seed {theirs.seed}" for theirs in offered.values()})
        has = f"It has {', '.join(others[:12])}{', ...' if others[12:] else ''}. " if others else ""
        raise O2OError(
            f"pretrained={top} has no pretrained run of {run.env.name} with seed {run.seed}. {has}"
            "To start from another dataset or seed, name one run folder."
        )
    nearest = min(map(distance, matches.values()))
    folders = [folder for folder, theirs in matches.items() if distance(theirs) == nearest]
    distinct: dict[str, tuple[Path, Weights]] = {}
    refusals = []
    for folder in folders:
        try:
            found = weights.read(folder)
            distinct.setdefault(found.sha256, (folder, found))
        except O2OError as error:
            refusals.append(error)
    if not distinct:
        raise refusals[0]
    if len(distinct) > 1:
        names = ", ".join(folder.name for folder, _ in list(distinct.values())[:4])
        raise O2OError(
            f"pretrained={top} has {len(distinct)} different pretrainings of {run.env.name} with seed "
            f"{run.seed}: {names}. Name one run folder, or a folder that holds the runs of one setting."
        )
    return next(iter(distinct.values()))


def _continuing(run: RunSettings, folder: Path, found: Weights) -> RunSettings:
    theirs, follows = found.pretraining, run._follows_pretrained
    _check_trusted(theirs.agent.get("_target_"), run, folder)
    changes: dict[str, Any] = {"offline": theirs.agent, "normalize": theirs.normalize}
    changes |= {key: getattr(theirs, key) for key in ("reward_scale", "reward_shift") if key in follows}
    if run.algo.online:
        followed = {key: value for key, value in theirs.agent.items() if f"online.{key}" in follows}
        changes["online"] = run.algo.online | followed
    offline = run.offline.model_copy(update={"steps": theirs.steps})
    algo = run.algo.model_copy(update=changes)
    return run.model_copy(update={"pretrained": str(_path(run)), "algo": algo, "offline": offline})


def _check_trusted(target: object, run: RunSettings, folder: Path) -> None:
    """The class must be o2o's, the command's own, or in a module that is already imported."""
    if not (isinstance(target, str) and (parts := re.fullmatch(r"(\w+(?:\.\w+)*)[.:](\w+)", target))):
        raise O2OError(f"{folder} gives {target!r} as its agent, which does not name a class.")
    module, name = parts.groups()
    own = [node.get("_target_") for node in (run.algo.offline, run.algo.online) if node]
    is_imported = name in getattr(sys.modules.get(module), "__dict__", {})
    if not (target in own or is_imported or re.fullmatch(r"o2o\.agents(\.\w+)?", module)):
        raise O2OError(
            f"{folder} was pretrained by {target}, and o2o imports nothing that a file names. If you trust "
            f"the module {module}, choose the algo that uses it, or add algo.offline._target_={target}."
        )
