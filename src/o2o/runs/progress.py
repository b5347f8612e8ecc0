"""How far a run has come, read from its folder by a process other than the one that trains it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

_RATE = "time/steps_per_second"
_RATE_ROWS = 20  # the rate is a mean over these, since only some rows include an evaluation
_BLOCK = 16_384


@dataclass(frozen=True)
class Progress:
    state: str  # the result's status, `dead` if it is `running` with no process, or `unreadable`
    offline_steps: int = 0
    online_steps: int = 0
    phase: str | None = None  # with `step`, of the last row; None before the first
    step: int = 0
    rate: float | None = None
    score: float | None = None  # of the last evaluation
    episode_return: float | None = None
    written: float | None = None  # when the last row was written
    error: str | None = None

    @property
    def last_step(self) -> int:
        return self.online_steps if self.phase == "online" else self.offline_steps


def read_progress(folder: Path) -> Progress:
    progress = _from_result(folder)
    if progress.state in ("running", "unreadable"):
        if has_owner(folder):
            progress = replace(progress, state="running")
        elif (progress := _from_result(folder)).state == "running":  # read again: it may just have ended
            progress = replace(progress, state="dead")
    if progress.state != "finished":
        with suppress(OSError):
            progress = _with_metrics(progress, folder / "metrics.jsonl")
    return progress


def has_owner(folder: Path) -> bool:
    """Whether a process holds the run's lock. This writes nothing, so it works on a colleague's folder."""
    try:
        with (folder / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def duration(seconds: float) -> str:
    """As 40s, 12m or 3h05m."""
    if seconds < 90:
        return f"{seconds:.0f}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m"


def _from_result(folder: Path) -> Progress:
    try:
        result = json.loads((folder / "result.json").read_bytes())
        offline, online = int(result["offline_steps"]), int(result["online_steps"])
        progress = Progress(str(result["status"]), offline, online, error=result.get("error"))
        if progress.state != "finished":
            return progress
        return replace(
            progress,
            phase="online" if online else "offline",
            step=online or offline,
            score=_number(result["final_score"]),
            episode_return=_number(result["final_return"]),
        )
    except (OSError, ValueError, KeyError, TypeError):
        if (folder / "traceback.txt").exists() and not (folder / "config.yaml").exists():
            return Progress("failed", error="It crashed before training: see its traceback.txt.")
        return Progress("unreadable")


def _with_metrics(progress: Progress, path: Path) -> Progress:
    found: dict[str, Any] = {"written": path.stat().st_mtime}
    rates = []
    for age, line in enumerate(_lines_backwards(path)):
        if age > _RATE_ROWS and "episode_return" in found:
            break
        if age > _RATE_ROWS and b'"eval/return"' not in line:
            continue
        with suppress(ValueError, KeyError, TypeError):  # a line that is being written, or was cut short
            row = json.loads(line)
            found = {"phase": str(row["phase"]), "step": int(row["step"])} | found
            if row["phase"] == found["phase"] and row.get(_RATE, 0) > 0:
                rates.append(row[_RATE])
            if "eval/return" in row:
                scores = {
                    "score": _number(row.get("eval/score")),
                    "episode_return": float(row["eval/return"]),
                }
                found = scores | found
    return replace(progress, **found, rate=harmonic_mean(rates) if rates else None)


def _lines_backwards(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        end, partial = file.seek(0, os.SEEK_END), b""
        while end:
            start = file.seek(max(0, end - _BLOCK))
            lines = (file.read(end - start) + partial).split(b"\n")
            partial, end = lines.pop(0) if start else b"", start
            yield from reversed(lines)


def _number(value: Any) -> float | None:
    return None if value is None else float(value)
