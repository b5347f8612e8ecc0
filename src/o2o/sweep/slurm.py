"""What Hydra's SLURM launcher leaves out: saying which jobs it submitted, and noticing those that died."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from submitit import AutoExecutor
from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

from o2o.system.console import say, warn


class QueueWatcher(SlurmInfoWatcher):
    """A job has ended once `squeue` lacks it. submitit asks `sacct`, which needs accounting to be on."""

    def update(self) -> None:
        waiting = self._registered - self._finished
        queued = _queued({job.partition("_")[0] for job in waiting}) if waiting else None
        if queued is None:
            super().update()
            return
        self._info_dict |= {job: {"State": "RUNNING" if job in queued else "ENDED"} for job in waiting}
        self._finished |= waiting - queued
        self._last_status_check = time.time()


def _queued(arrays: set[str]) -> set[str] | None:
    """The jobs of these arrays that wait or run, or None where SLURM gives no answer."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--jobs={','.join(sorted(arrays))}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired):
        return None
    long_gone = "Invalid job id" in answer.stderr
    return set(answer.stdout.split()) if answer.returncode == 0 or long_gone else None


@contextmanager
def watched(other_cluster: bool) -> Iterator[None]:
    """Within it, submitting prints the job's id and waits until every job of the array has ended."""
    submit = AutoExecutor.map_array

    def submit_and_wait(executor: AutoExecutor, *arguments: Any) -> list[Any]:
        jobs = submit(executor, *arguments)
        array = jobs[0].job_id.partition("_")[0]
        say(f"Submitted SLURM job {array}. It goes on if you end this command: `scancel {array}` stops it.")
        for job in jobs:
            job.wait()
            if not job.paths.result_pickle.exists():
                warn(f"SLURM job {job.job_id} ended with no result so far. Its log is {job.paths.stderr}")
        return jobs

    watcher = SlurmJob.watcher if other_cluster else QueueWatcher()  # `squeue` lists only this cluster's jobs
    with patch.object(AutoExecutor, "map_array", submit_and_wait), patch.object(SlurmJob, "watcher", watcher):
        yield
