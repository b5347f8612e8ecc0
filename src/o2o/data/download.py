"""One file from the first host that has it: whole or not at all, and once among concurrent jobs."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import requests

from o2o.config.identity import digest
from o2o.errors import O2OError
from o2o.system.console import progress, say
from o2o.system.files import atomic, cache_root, exclusive, network_forbidden, writing

TIMEOUT = (10.0, 30.0)  # seconds to connect, and of silence
MAX_BYTES = 4 * 2**30  # several times D4RL's largest locomotion file


class Unavailable(O2OError):
    """No host could supply the file. A fault of this machine, such as a full disk, is not this."""


def download(hosts: Sequence[str], path: Path, check: Callable[[Path], object], since: float) -> None:
    """Fetch `path.name` from under one of `hosts` and keep it if `check` raises nothing.

    An address that has failed, for any job, after the time `since` is not asked again.
    """
    if network_forbidden():
        raise Unavailable("O2O_OFFLINE forbids downloads")
    reasons = []
    with exclusive(path, f"fetching {path.name}"):
        with suppress(O2OError):
            if path.exists():  # from the job that held the lock
                check(path)
                return
        for host in hosts:
            url = f"{host}/{path.name}"
            reason = failure(host, since) or failure(url, since) or _attempt(host, url, path, check)
            if reason is None:
                return
            reasons.append(f"{url}: {reason}")
    raise Unavailable("; ".join(reasons))


def failure(address: str, since: float) -> str | None:
    """Why `address` failed, if it did after the time `since`."""
    note = _note(address)
    if note.exists() and note.stat().st_mtime > since:
        return f"{note.read_text(encoding='utf-8')}, at the last try"
    return None


def _note(address: str) -> Path:
    return cache_root() / "failed-downloads" / digest(address)[:16]


def _attempt(host: str, url: str, path: Path, check: Callable[[Path], object]) -> str | None:
    """Return why the download failed, or None."""
    say(f"Downloading {url}")
    # The lock is held, so this can only be what a killed job left.
    partial = path.with_name(f".{path.name}.part")
    with writing(path):
        try:
            _stream(url, partial)
            check(partial)
            partial.replace(path)
            return None
        except requests.HTTPError as error:
            status = getattr(error.response, "status_code", None)
            blamed, reason = (url if status == 404 else host), f"HTTP status {status}"
        except requests.exceptions.SSLError:
            blamed, reason = host, "no secure connection could be made"
        except (requests.ConnectionError, requests.Timeout):
            blamed, reason = host, "no answer"
        except requests.RequestException as error:
            malformed = isinstance(error, ValueError)
            blamed, reason = host, "it is no http or https address" if malformed else "the transfer broke off"
        except O2OError as error:
            cause = str(error).removeprefix(f"Cannot use {partial}: ").split(". ")[0].rstrip(".")
            blamed, reason = url, f"what it sent is not the dataset ({cause})"
        finally:
            partial.unlink(missing_ok=True)
    with atomic(_note(blamed)) as scratch:
        scratch.write_text(reason, encoding="utf-8")
    return reason


def _stream(url: str, path: Path) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        length = response.headers.get("Content-Length", "")
        declared = int(length) if length.isdecimal() else 0
        with path.open("wb") as file, progress() as bars:
            bar = bars.add_task("download, kB", total=declared // 1000 or None)
            for block in response.iter_content(2**18):
                file.write(block)
                if max(declared, file.tell()) > MAX_BYTES:
                    raise O2OError(f"it is larger than {MAX_BYTES // 2**30} GiB.")
                bars.update(bar, completed=file.tell() // 1000)
            file.flush()
            os.fsync(file.fileno())
