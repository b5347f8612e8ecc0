"""Where the config and the cache are, whether the network may be used, and how a file is written whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from o2o.errors import O2OError

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"  # wheel, checkout


def cache_root() -> Path:
    return Path(os.environ.get("O2O_CACHE") or "~/.cache/o2o").expanduser()


def network_forbidden() -> bool:
    return os.environ.get("O2O_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk or a missing permission as one message that names the file."""
    try:
        yield
    except OSError as error:
        raise O2OError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces `path` only if the block ends well."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
