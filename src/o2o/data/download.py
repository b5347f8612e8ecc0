"""One file from the first host that has it: whole or not at all, and once among concurrent jobs."""

import math
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError as TransferError
from urllib3.exceptions import InvalidHeader, MaxRetryError

from o2o.config.identity import digest
from o2o.errors import O2OError
from o2o.system.console import progress, say
from o2o.system.files import atomic, cache_root, exclusive, network_forbidden, writing

TIMEOUT = (10.0, 30.0)  # seconds to connect, and of silence
MAX_BYTES = 4 * 2**30  # several times D4RL's largest file
MAX_WAIT = 60.0  # seconds; a host that asks for a longer wait is passed over until then


class _Retry(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        with suppress(InvalidHeader):
            return super().get_retry_after(response)
        return None

    def increment(self, *args: Any, **kw: Any) -> "_Retry":
        if (response := kw.get("response")) is not None and (wait := self.get_retry_after(response)):
            if wait > MAX_WAIT:
                raise MaxRetryError(kw["_pool"], None)
            say(f"The host is busy, and asks for a wait of {wait:.0f} s.")
        return super().increment(*args, **kw)


RETRIES = _Retry(
    total=4,
    connect=1,
    read=1,
    other=0,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=0.5,
    raise_on_status=False,
)


class Unavailable(O2OError):
    """No host could supply the file. A fault of this machine, such as a full disk, is not this."""


def download(hosts: Sequence[str], path: Path, check: Callable[[Path], object], since: float) -> None:
    """Fetch `path.name` from under one of `hosts` and keep it if `check` raises nothing.

    An address for which `failure(address, since)` has a reason, from any job, is not asked again.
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
                for leftover in path.parent.glob(f".{path.name}.part*"):
                    leftover.unlink()
                return
            reasons.append(f"{url}: {reason}")
    raise Unavailable("; ".join(reasons))


def failure(address: str, since: float) -> str | None:
    """Why `address` failed, if it did after the time `since` and the cause may not have passed."""
    note = _note(address)
    if note.exists() and (noted := note.stat().st_mtime) > since:
        reason, _, lasts = note.read_text(encoding="utf-8").partition("\n")
        if time.time() < noted + float(lasts or math.inf):
            return f"{reason}, at the last try"
    return None


def _note(address: str) -> Path:
    return cache_root() / "failed-downloads" / digest(address)[:16]


def _attempt(host: str, url: str, path: Path, check: Callable[[Path], object]) -> str | None:
    """Return why the download failed, or None."""
    say(f"Downloading {url}")
    # It outlives a broken transfer or a killed job, so that the next try goes on from its end.
    partial = path.with_name(f".{path.name}.part-{digest(url)[:8]}")
    blamed, lasts = host, math.inf
    with writing(path):
        try:
            _transfer(url, partial)
            check(partial)
            partial.replace(path)
            return None
        except requests.HTTPError as error:
            response: Any = error.response
            reason, wait = f"HTTP status {response.status_code}", RETRIES.get_retry_after(response.raw)
            if response.status_code == 404:
                blamed = url
            elif wait is not None or response.status_code == 429:
                lasts = MAX_WAIT if wait is None else wait
                reason += f" (it is busy for {lasts:.0f} s)"
        except requests.exceptions.SSLError:
            reason = "no secure connection could be made"
        except (requests.ConnectionError, requests.Timeout):
            reason = "no answer"
        except (requests.RequestException, TransferError) as error:
            if isinstance(error, ValueError):
                reason = "it is no http or https address"
            else:
                reason, lasts = "the transfer broke off", MAX_WAIT
        except O2OError as error:
            _discard(partial)
            cause = str(error).removeprefix(f"Cannot use {partial}: ").split(". ")[0].rstrip(".")
            blamed, reason = url, f"what it sent is not the dataset ({cause})"
        except OSError:
            _discard(partial)  # the disk may be full
            raise
    with atomic(_note(blamed)) as scratch:
        scratch.write_text(f"{reason}\n{lasts}", encoding="utf-8")
    return reason


def _transfer(url: str, partial: Path) -> None:
    """Complete `partial`. A transfer that breaks is taken up again for as long as it gains ground."""
    retries = afresh = RETRIES.new(read=None)
    furthest = _size(partial)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRIES))
        while True:
            try:
                return _stream(session, url, partial)
            except TransferError as error:
                if _size(partial) > furthest:
                    retries, furthest = afresh, _size(partial)
                retries = retries.increment("GET", url, error=error)
                retries.sleep()


def _stream(session: requests.Session, url: str, partial: Path) -> None:
    """One request for the rest of the file, or for all of it where the host cannot continue the same file."""
    stamp = _stamp(partial)
    start = _size(partial) if stamp.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        given = response.headers
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", given.get("Content-Range", ""))
        length = span[2] if span else given.get("Content-Length", "")
        version = digest([length, given.get("ETag"), given.get("Last-Modified")])
        continues = response.status_code in (206, 416) and start > 0
        if continues and not (span and int(span[1]) == start and stamp.read_bytes() == version.encode()):
            _discard(partial)
            return _stream(session, url, partial)
        response.raise_for_status()
        declared = int(length) if length.isdecimal() else 0
        with partial.open("ab" if continues else "wb") as file, progress() as bars:
            stamp.write_bytes(version.encode())
            bar = bars.add_task("download, kB", total=declared // 1000 or None, completed=file.tell() // 1000)
            # `read1` hands over what has arrived, so a break loses none of it.
            while block := response.raw.read1(2**18, decode_content=True):
                file.write(block)
                if max(declared, file.tell()) > MAX_BYTES:
                    raise O2OError(f"it is larger than {MAX_BYTES // 2**30} GiB.")
                bars.update(bar, completed=file.tell() // 1000)
            file.flush()
            os.fsync(file.fileno())
    return None


def _stamp(partial: Path) -> Path:
    """Where the host's version of the file is noted, so that two versions are never joined."""
    return partial.with_name(f"{partial.name}.version")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _discard(partial: Path) -> None:
    partial.unlink(missing_ok=True)
    _stamp(partial).unlink(missing_ok=True)
