"""A run's folder: its settings, its metrics and its result. These files are the record."""

import json
import shutil
import traceback
from contextlib import suppress
from dataclasses import KW_ONLY, asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from filelock import FileLock, Timeout
from pydantic import AfterValidator, TypeAdapter, ValidationError

from o2o.config import RunSettings
from o2o.config.identity import run_name
from o2o.errors import O2OError
from o2o.system.files import atomic, writing

FORMAT = 1

Status = Literal["finished", "failed", "interrupted", "running"]

# What an extension rewrites before it ends. Copied in this order, so the result vouches for the others.
_REWRITTEN = ("metrics.jsonl", "config.yaml", "result.json")


def _names_its_source(data: dict[str, Any]) -> dict[str, Any]:
    """Runs are compared by these two entries, so a result without them counts as damaged."""
    sources = ("d4rl", "replica", "file", "minari", "none")
    if data.get("source") not in sources or not isinstance(data.get("sha256", 0), str | None):
        raise ValueError("no source or hash of the data")
    return data


@dataclass(frozen=True)
class Result:
    """How one run ended. The final figures are those of the last evaluation, never the best.

    Its fields, but for the folder, are those of `result.json`.
    """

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
    data: Annotated[dict[str, Any], AfterValidator(_names_its_source)]
    error: str | None = None
    _: KW_ONLY
    offline_steps: int
    online_steps: int
    # The share of evaluation episodes that succeeded, where the task reports success.
    offline_success: float | None = None
    final_success: float | None = None

    @classmethod
    def of(
        cls,
        run: RunSettings,
        status: Status,
        data: dict[str, Any],
        error: str | None = None,
        returns: tuple[float | None, float | None] = (None, None),
        successes: tuple[float | None, float | None] = (None, None),
    ) -> "Result":
        """`returns` and `successes` are the means after the offline phase and at the end."""
        offline_score, final_score = (None if mean is None else run.env.score(mean) for mean in returns)
        return cls(
            folder=folder_of(run),
            status=status,
            algo=run.algo.name,
            ablation=run.ablation,
            env=run.env.name,
            seed=run.seed,
            offline_return=returns[0],
            final_return=returns[1],
            offline_score=offline_score,
            final_score=final_score,
            data=data,
            error=error,
            offline_steps=run.offline.steps,
            online_steps=run.online.steps,
            offline_success=successes[0],
            final_success=successes[1],
        )


_SCHEMA = TypeAdapter(Result)


def folder_of(run: RunSettings) -> Path:
    """The run's data source must be resolved, since it is part of the name."""
    return (Path(run.out).expanduser() / run_name(run)).absolute()


def finished(run: RunSettings) -> Result | None:
    """The result, if the run has already trained for exactly its steps."""
    record = RunFolder(run).record()
    if record.get("status") != "finished" or record["online_steps"] != run.online.steps:
        return None
    return Result(**record)


class RunFolder:
    def __init__(self, run: RunSettings) -> None:
        self.run = run
        self.path = folder_of(run)
        self._metrics = self.path / "metrics.jsonl"
        self._lines: list[str] = []  # never read back from the file, which a user may edit meanwhile
        self._tracebacks = ""  # of the attempts before this one
        self._lock = FileLock(self.path / ".lock")

    def __enter__(self) -> "RunFolder":
        """Own the run. The system drops the lock when its process dies, however it dies."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=1)  # `o2o status` holds it for a moment
            except Timeout:
                raise O2OError(f"Another process is training the run in {self.path}.") from None
            for half_written in self.path.glob(".*.part*"):
                half_written.unlink()
            with suppress(OSError):
                self._tracebacks = (self.path / "traceback.txt").read_text("utf-8", errors="replace")
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def record(self, name: str = "result.json") -> dict[str, Any]:
        """The result, or nothing where it is missing or damaged: the checkpoint can make it again."""
        path = self.path / name
        try:
            values = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        except OSError as error:
            raise O2OError(f"Cannot read {path}: {error.strerror}.") from error
        if not isinstance(values, dict) or not isinstance(values.get("format"), int):
            return {}
        if values["format"] > FORMAT:
            raise O2OError(f"{self.path} has format {values['format']}, from a newer o2o. Upgrade o2o.")
        try:
            record = _SCHEMA.validate_python({**values, "folder": self.path})
        except ValidationError:
            return {}
        if record.seed != self.run.seed:
            raise O2OError(
                f"{path} is of seed {record.seed}. Give its folder the right name, or move it away."
            )
        return asdict(record)

    def keep_finished(self) -> None:
        """Before an extension, which may never end."""
        for name in _REWRITTEN:
            self._copy(name, f"{name}.previous")

    def kept(self) -> dict[str, Any]:
        return self.record("result.json.previous")

    def restore_kept(self) -> None:
        """The checkpoint stays where the extension left it, so that can still go on later."""
        for name in _REWRITTEN:
            self._copy(f"{name}.previous", name)
        self.remove("traceback.txt")

    def drop_kept(self) -> None:
        for name in reversed(_REWRITTEN):
            self.remove(f"{name}.previous")

    def _copy(self, name: str, to: str) -> None:
        if (self.path / name).exists():
            with atomic(self.path / to) as scratch:
                shutil.copyfile(self.path / name, scratch)

    def remove(self, name: str) -> None:
        with writing(self.path / name):
            (self.path / name).unlink(missing_ok=True)

    def write(self, name: str, text: str) -> None:
        with atomic(self.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def add_traceback(self, error: BaseException) -> None:
        """After those of earlier attempts, since a retry often fails only as a consequence of the first."""
        text, earlier = "".join(traceback.format_exception(error)), self._tracebacks
        if earlier and text not in earlier:
            earlier += f"\nA later attempt failed too.\n\n{text}"
        self.write("traceback.txt", earlier or text)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, allow_nan=False) + "\n")

    def write_config(self) -> None:
        self.write("config.yaml", yaml.safe_dump(self.run.model_dump(mode="json"), sort_keys=False))

    def write_result(self, status: Status, data: dict[str, Any], error: str | None = None) -> Result:
        """Only a finished run has final figures, and only a finished pretraining has offline ones."""
        offline = self.last_row_of("offline")
        last = self.last_row_of("online") if self.run.online.steps else offline
        last = last if status == "finished" else {}
        returns, successes = ((offline.get(key), last.get(key)) for key in ("eval/return", "eval/success"))
        result = Result.of(self.run, status, data, error, returns, successes)
        values = {name: value for name, value in vars(result).items() if name != "folder"}
        self.write_json("result.json", {"format": FORMAT, **values})
        return result

    def last_row_of(self, phase: str) -> dict[str, Any]:
        """The row at the step that ends `phase`, or nothing."""
        end = phase, getattr(self.run, phase).steps
        return next((row for row in self.rows() if (row["phase"], row["step"]) == end), {})

    def rewind(self, metrics: str) -> None:
        """Go on from a checkpoint's rows. `write_metrics` puts them in the file.

        What was logged only because a shorter run ended there is dropped, since an unbroken run lacks it.
        """
        run, self._lines = self.run, []
        for row in map(json.loads, metrics.splitlines()):
            if row["phase"] == "online" and row["step"] % run.eval.every and row["step"] != run.online.steps:
                if row["step"] % run.log.every:
                    continue
                row = {key: value for key, value in row.items() if not key.startswith("eval/")}
            if row["phase"] == "offline" or run.online.steps:
                self._lines.append(json.dumps(row) + "\n")

    def write_metrics(self) -> None:
        self.write(self._metrics.name, self.metrics())

    def append(self, row: dict[str, Any]) -> None:
        """A row for the same step as the last one completes it."""
        last = json.loads(self._lines[-1]) if self._lines else {}
        if (last.get("phase"), last.get("step")) == (row["phase"], row["step"]):
            self._lines[-1] = json.dumps(last | row, allow_nan=False) + "\n"
            self.write_metrics()
            return
        self._lines.append(json.dumps(row, allow_nan=False) + "\n")
        with writing(self._metrics), self._metrics.open("a", encoding="utf-8") as file:
            file.write(self._lines[-1])

    def metrics(self) -> str:
        return "".join(self._lines)

    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._lines]
