"""Libraries that are installed only on request."""

from importlib.util import find_spec

from o2o.errors import O2OError


def how_to_install(extra: str) -> str:
    return f"in the o2o checkout, run pip install -e '.[{extra}]'"


def require_extra(extra: str, module: str, needed_by: str) -> None:
    if not find_spec(module):
        raise O2OError(f"{needed_by} needs {module}: {how_to_install(extra)}")
