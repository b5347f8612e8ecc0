"""What a command does about folders that earlier commands left: refuse a stale one, or set it aside."""

import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import yaml

from o2o.config import RunSettings
from o2o.config.identity import digest, named_settings
from o2o.errors import O2OError
from o2o.runs import checkpoint, named_weights
from o2o.runs.code import Code, code_of, differing, edited_since_import, read_code
from o2o.runs.folder import RunFolder, folder_of
from o2o.system.console import say, warn_once
from o2o.system.files import writing

SET_ASIDE = ".replaced"  # reports, `o2o status` and `pretrained=` pass over a folder that starts with a dot
_RERUN_BY = ".rerun-by"  # holds the id of the SLURM job that began a rerun
_TRAINED = (checkpoint.LATEST, checkpoint.PREVIOUS, "policy.safetensors")
_ADVICE = "Add rerun=true to train again; the old folder is set aside, not deleted. Or choose another out=."


def check(runs: Sequence[RunSettings]) -> None:
    """Refuse folders that other settings, the user's other code or other named weights have made.

    Other code of o2o's own only earns a warning, since an upgrade must never cost a run. Nothing is written.
    """
    current: dict[str, Code] = {}
    for run in runs:
        _check_settings(run)
        if _kind(run) not in current:  # for new runs too, so that their code is met before any of it has run
            current[_kind(run)] = code_of(run, "online" if run.online.steps else "offline")
            if files := edited_since_import(run):
                warn_once(
                    f"Edited since this process imported it: {', '.join(files)}. The old version is the one "
                    "that trains, until you start Python again."
                )
    recorded = [(run, code) for run in runs if not _reruns(run) and (code := _trained_with(run))]
    edited: dict[Path, list[str]] = {}
    upgraded: dict[Path, list[str]] = {}
    for (run, then), named in zip(recorded, named_weights.find([run for run, _ in recorded]), strict=True):
        folder, now = folder_of(run), current[_kind(run)]
        if named and then.pretrained not in (None, named[1].sha256):
            raise O2OError(f"The networks in {named[0]} have changed since {folder} took them. {_ADVICE}")
        if files := differing(then.user, now.user):
            edited[folder] = files
        if files := differing(then.installed, now.installed):
            upgraded[folder] = files
    if edited:
        raise O2OError(f"{_changes(edited)} {_ADVICE} To keep what was trained, undo the edit.")
    if upgraded:
        warn_once(f"{_changes(upgraded)} What was trained is kept. To train it again, add rerun=true.")


def set_aside(runs: Sequence[RunSettings]) -> list[RunSettings]:
    """Move the folders of runs with `rerun` away. The runs come back without it, so that a retry resumes."""
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")
    moved = []
    for run in filter(_reruns, runs):
        if (path := folder_of(run)).exists():
            moved.append(path.parent / SET_ASIDE / f"{path.name}.{stamp}")
            with RunFolder(run), writing(moved[-1]):
                moved[-1].parent.mkdir(exist_ok=True)
                path.rename(moved[-1])
        if job := os.environ.get("SLURM_JOB_ID"):
            RunFolder(run).write(_RERUN_BY, job)
    if moved:
        say(f"Training again. The old {_count(moved, 'folder')} set aside in {os.path.commonpath(moved)}")
    return [run.model_copy(update={"rerun": False}) for run in runs]


def _kind(run: RunSettings) -> str:
    """Runs of one kind have the same code."""
    nodes = (run.algo.offline, run.algo.offline_sampler, run.algo.online, run.algo.sampler)
    phases = bool(run.offline.steps and not run.pretrained), bool(run.online.steps)
    return repr(([node and node.get("_target_") for node in nodes], run.env.id, phases))


def _reruns(run: RunSettings) -> bool:
    """SLURM repeats a requeued job's command, which must then go on with the rerun that it began."""
    marker = folder_of(run) / _RERUN_BY
    if run.rerun and os.environ.get("SLURM_RESTART_COUNT", "0") != "0" and marker.exists():
        return marker.read_text() != os.environ.get("SLURM_JOB_ID")
    return run.rerun


def _trained_with(run: RunSettings) -> Code | None:
    folder = RunFolder(run)
    is_finished = folder.record().get("status") == "finished"
    is_trained = any((folder.path / name).exists() for name in _TRAINED)
    return read_code(folder.path) if is_trained or is_finished else None


def _check_settings(run: RunSettings) -> None:
    """A folder's name holds only eight digits of its settings' hash, and folders can be renamed."""
    path = folder_of(run) / "config.yaml"
    try:
        theirs = named_settings(yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        ours = named_settings(run.model_dump(mode="json"))
        keys = list(_differing_keys(theirs, ours))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError):
        return  # missing or damaged: training writes it again
    if keys:
        raise O2OError(
            f"{path.parent} has this run's name, but its config.yaml differs in {', '.join(keys[:5])}. "
            "Choose another out=, or move that folder away."
        )


def _differing_keys(one: dict, other: dict) -> Iterable[str]:
    for key in sorted(one.keys() | other.keys()):
        if isinstance(one.get(key), dict) and isinstance(other.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _differing_keys(one[key], other[key]))
        elif digest(one.get(key)) != digest(other.get(key)):
            yield key


def _changes(files_by_run: dict[Path, list[str]]) -> str:
    first, *others = files_by_run
    files = sorted({file for files in files_by_run.values() for file in files})
    runs = f"{first} and {len(others)} more of these runs were" if others else f"{first} was"
    more = f" and {len(files) - 8} more" if files[8:] else ""
    return f"{runs} trained with other code. It differs in {', '.join(files[:8])}{more}."


def _count(things: Sequence[object], noun: str) -> str:
    return f"{noun} is" if len(things) == 1 else f"{len(things)} {noun}s are"
