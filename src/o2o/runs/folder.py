"""A run's folder: its settings, its metrics and its result. These files are the record."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout

from o2o.config import RunSettings
from o2o.errors import O2OError
from o2o.plan import run_name
from o2o.storage import atomic, writing

FORMAT = 1

Status = Literal["finished", "failed", "interrupted", "running"]


@dataclass(frozen=True)
class Result:
    """How one run ended. The final figures are those of the last evaluation, never the best."""

    folder: Path
    status: Status
    algo: str
    ablation: str
    env: str
    seed: int
    offline_return: float | None
    final_return: float | None
    offline_score: float | None
    final_score: float | None
    data: dict[str, Any]
    error: str | None = None


def folder_of(run: RunSettings) -> Path:
    """The run's data source must be resolved, since it is part of the name."""
    return (Path(run.out).expanduser() / run_name(run)).absolute()


def finished(run: RunSettings) -> Result | None:
    """The result, if the run has already trained for exactly its steps."""
    record = RunFolder(run).record()
    if record.get("status") != "finished" or record["online_steps"] != run.online.steps:
        return None
    known = {field.name: record.get(field.name) for field in fields(Result)}
    return Result(**{**known, "folder": folder_of(run)})  # type: ignore[arg-type]


class RunFolder:
    def __init__(self, run: RunSettings) -> None:
        self.run = run
        self.path = folder_of(run)
        self._metrics = self.path / "metrics.jsonl"
        self._lock = FileLock(self.path / ".lock")

    def __enter__(self) -> "RunFolder":
        """Own the run. The system drops the lock when its process dies, however it dies."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise O2OError(f"Another process is training the run in {self.path}.") from None
            for half_written in self.path.glob(".*.part*"):
                half_written.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def record(self) -> dict[str, Any]:
        """`result.json`, or nothing where it is missing or damaged: the checkpoint can make it again."""
        try:
            record = json.loads((self.path / "result.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        if not isinstance(record, dict) or "format" not in record:
            return {}
        if record["format"] != FORMAT:
            raise O2OError(f"{self.path} has format {record['format']}, from a newer o2o. Upgrade o2o.")
        return record

    def write(self, name: str, text: str) -> None:
        with atomic(self.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, allow_nan=False) + "\n")

    def write_config(self) -> None:
        self.write("config.yaml", yaml.safe_dump(self.run.model_dump(mode="json"), sort_keys=False))

    def write_result(self, status: Status, data: dict[str, Any], error: str | None = None) -> Result:
        """Only a finished run has final figures, and only a finished pretraining has offline ones."""
        run = self.run
        returns = {(row["phase"], row["step"]): row.get("eval/return") for row in self.rows()}
        offline = returns.get(("offline", run.offline.steps))
        last = returns.get(("online", run.online.steps)) if run.online.steps else offline
        final = last if status == "finished" else None
        result = Result(
            folder=self.path,
            status=status,
            algo=run.algo.name,
            ablation=run.ablation,
            env=run.env.name,
            seed=run.seed,
            offline_return=offline,
            final_return=final,
            offline_score=None if offline is None else run.env.score(offline),
            final_score=None if final is None else run.env.score(final),
            data=data,
            error=error,
        )
        steps = {"offline_steps": run.offline.steps, "online_steps": run.online.steps}
        values = {name: value for name, value in vars(result).items() if name != "folder"}
        self.write_json("result.json", {"format": FORMAT, **values, **steps})
        return result

    def append(self, row: dict[str, Any]) -> None:
        with writing(self._metrics), self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")

    def metrics(self) -> str:
        """The whole lines of `metrics.jsonl`. A full disk can leave half of a last one."""
        text = self._metrics.read_text(encoding="utf-8") if self._metrics.exists() else ""
        return text[: text.rfind("\n") + 1]

    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.metrics().splitlines()]
