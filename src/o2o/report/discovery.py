"""Finds the run folders and compact results under the paths that a user names."""

import csv
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from pydantic import ValidationError

from o2o.errors import O2OError
from o2o.report.compact import CURVES, RUNS, read_compact
from o2o.report.records import Run, read_folder

_NOT_OURS = (OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error, yaml.YAMLError)


def find_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """Every run, and a note for each folder that looks like results but cannot be read."""
    for path in paths:
        if not path.exists():
            raise O2OError(f"{path} does not exist.")
    runs, notes = [], []
    for folder, compact in _candidates(paths):
        try:
            runs += read_compact(folder) if compact else [read_folder(folder)]
        except _NOT_OURS as error:
            notes.append(f"Skipped {folder.name or folder}: {_reason(error)}.")
    if not runs:
        where = ", ".join(map(str, paths))
        raise O2OError(" ".join([f"No run folders or compact results in {where}.", *notes[:3]]))
    return runs, notes


def _candidates(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    seen = set()
    for path in paths:
        top = path.parent if path.name in (RUNS, CURVES, "result.json") else path
        for name, children, files in os.walk(top, followlinks=True):
            folder = Path(name)
            children[:] = sorted(
                child for child in children if not child.startswith(".") and child != "wandb"
            )
            if folder.resolve() in seen:
                children.clear()
                continue
            seen.add(folder.resolve())
            if RUNS in files:
                yield folder, True
            if {"config.yaml", "result.json", "traceback.txt"} & set(files):
                yield folder, False


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"bad {first['loc'][0]} ({first['msg']})"
    if isinstance(error, OSError):
        return f"cannot read {Path(error.filename or '').name} ({error.strerror})"
    if isinstance(error, KeyError):
        return f"its files have no entry {error}"
    return str(error) if type(error) is ValueError else "its files are damaged, or not o2o's"
