"""Weights & Biases as a view of the run folders: one W&B run for each member."""

import os
import re
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from o2o.config import RunSettings, WandbSettings
from o2o.config.identity import run_name, setting_name
from o2o.system.console import say, warn
from o2o.system.files import atomic, network_forbidden

if TYPE_CHECKING:
    from o2o.runs.folder import Result

_SUMMARY = ("status", "offline_return", "final_return", "offline_score", "final_score")
_MAX_TAG = 64

# Every call into wandb is made on this thread, in order, so that training waits for no import or server.
_thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="wandb")


@dataclass
class _Process:
    """What the runs of one process share."""

    told_offline: bool = False
    server_error: str | None = None


_process = _Process()


class WandbLogger:
    """Mirrors one run's rows to W&B. It never prompts, and a failure only ends the mirroring."""

    def __init__(self, run: RunSettings, folder: Path) -> None:
        self._run, self._folder = run, folder.absolute()
        self._on = run.wandb.mode != "disabled"
        self._remote: Any = None

    def log(self, row: Mapping[str, Any]) -> None:
        """Queue a row of `metrics.jsonl`. Its keys go under its phase, which has its own step axis."""
        values = {
            f"{row['phase']}/{key}": value
            for key, value in row.items()
            if key != "phase" and value is not None
        }
        value = row.get("eval/score", row.get("eval/return"))
        if row["phase"] == "online" and value is not None:
            values[dataset_key(self._run.env.name)] = value
        if self._on:
            _thread.submit(self._attempt, lambda remote: remote.log(values))

    def finish(self, result: "Result") -> None:
        """Record the outcome, and wait until every row is handed over."""

        def end(remote: Any) -> None:
            remote.summary.update({key: getattr(result, key) for key in _SUMMARY})
            remote.finish(exit_code=0 if result.status == "finished" else 1)

        def close() -> None:
            if self._on:
                self._attempt(end)
            elif self._remote is not None:
                # Its rows stopped, with a warning. Left open, it would end with the process's exit code.
                with suppress(Exception):
                    end(self._remote)
            self._on, self._remote = False, None

        if self._run.wandb.mode != "disabled":
            _thread.submit(close).result()

    def _attempt(self, action: Callable[[Any], None]) -> None:
        if not self._on:
            return
        try:
            # Not started before the first row: on any thread, importing wandb holds the GIL for a second.
            if self._remote is None:
                self._remote = self._start()
            action(self._remote)
        except Exception as error:
            self._on = False
            warn(f"W&B logging of {self._folder.name} stopped: {error}. The run folder has every row.")

    def _start(self) -> Any:
        run = self._run
        method = run.algo.name if run.ablation == "none" else f"{run.algo.name} ({run.ablation})"
        tags = [run.data.source, run.algo.name, run.env.name, *run.wandb.tags]
        remote = start(
            run.wandb,
            self._folder,
            id=self._id(),
            resume="allow",
            name=run_name(run),
            group=setting_name(run),
            job_type="train",
            tags=list(dict.fromkeys(tag[:_MAX_TAG] for tag in tags if tag)),
            config={**run.model_dump(mode="json"), "method": method, "setting": setting_name(run)},
        )
        for phase in ("offline", "online"):
            remote.define_metric(f"{phase}/*", step_metric=f"{phase}/step")
        return remote

    def _id(self) -> str:
        """Kept in the folder: a resumed run continues its W&B run, and one started afresh gets another."""
        path = self._folder / "wandb" / "id"
        if not path.exists():
            with atomic(path) as scratch:
                scratch.write_text(uuid.uuid4().hex[:16])
        return path.read_text().strip()


def dataset_key(dataset: str) -> str:
    """A W&B panel cannot filter runs, so each dataset's evaluations also go under a key of their own."""
    return f"online/by_dataset/{re.sub(r'[^A-Za-z0-9_-]+', '-', dataset)}"


def import_wandb() -> Any:
    """The `wandb` module, which under O2O_OFFLINE sends no error reports and no telemetry."""
    if network_forbidden():
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    return wandb


def why_offline() -> str | None:
    """What keeps this process from a W&B server, if anything. It asks neither the user nor the server."""
    if network_forbidden():
        return "O2O_OFFLINE is set"
    if os.environ.get("WANDB_MODE") in ("offline", "dryrun", "disabled"):
        return f"WANDB_MODE is {os.environ['WANDB_MODE']}"
    if _process.server_error:
        return _process.server_error
    if not import_wandb().login(prompt=False, verify=False):
        return "you are not logged in (`wandb login`)"
    return None


def start(settings: WandbSettings, folder: Path, **identity: Any) -> Any:
    """Start a W&B run with its files under `folder`: online where that is wanted and works, else offline."""
    wandb = import_wandb()

    def init(mode: str) -> Any:
        return wandb.init(
            mode=mode,
            project=settings.project,
            entity=settings.entity,
            dir=str(folder.absolute()),  # its service process may have another working directory
            reinit="create_new",
            settings=wandb.Settings(
                silent=True,
                console="off",
                init_timeout=30,
                finish_timeout=60,
                # The run folder records the machine, and these probes would run once for each member.
                disable_git=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
            **identity,
        )

    if settings.mode == "offline":
        return init("offline")
    if settings.mode == "auto" and os.environ.get("WANDB_MODE") == "disabled":
        return init("disabled")
    reason = why_offline()
    if reason is None:
        try:
            remote = init("online")
        except wandb.Error as error:
            reason = _process.server_error = f"the server did not take a run ({error})"
            # A failed start leaves its id in use, and wandb has no public way to free it.
            if "id" in identity:
                wandb.setup().ensure_service().inform_finish(identity["id"])
        else:
            say(f"W&B: {remote.url}")
            return remote
    if not _process.told_offline:
        _process.told_offline = True
        say(f"W&B logs offline because {reason}. To upload later: wandb sync FOLDER/wandb/offline-run-*")
    return init("offline")
