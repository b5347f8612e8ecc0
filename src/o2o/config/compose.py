"""From overrides as users type them to members, with Hydra's complaints put in this program's terms."""

import difflib
import fnmatch
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from o2o.config import identity, pairing
from o2o.config.settings import AlgoSettings, RunSettings
from o2o.errors import O2OError
from o2o.system.console import warn_once
from o2o.system.extras import how_to_install
from o2o.system.files import CONF

_GROUPS = ("algo", "ablation", "env", "data", "seeds", "experiment", "launcher", "tune", "suite")
_OVERRIDE = re.compile(r"\+*([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_D4RL_NAME = re.compile(
    r"\b((?:halfcheetah|hopper|walker2d|antmaze)-[a-z-]+?)(?:-v2)?(?![\w-])", re.IGNORECASE
)


def tidy(override: str) -> str:
    """The override as Hydra should see it, with or without a `+` in front.

    Hydra answers an unknown key by proposing `+key`, and then accepts anything. So every setting is let
    through as `++key`, and the typed settings say which ones exist.
    """
    match = _OVERRIDE.fullmatch(override)
    if group := re.fullmatch(
        r"(\+?algo/(?:sampler|offline|online))=(.*)", override
    ):  # Hydra takes no null for a group
        return f"{group[1]}={re.sub(r'(?i)(?<![^,])null(?![^,])', 'none', group[2])}"
    if match is None or match[1].split(".")[0] == "hydra":
        return override
    key, value = match.groups()
    if key in ("data.path", "out", "pretrained") and not re.search(r"^(null)?$|^['\"]|,", value):
        value = QuotedString(value, Quote.single).with_quotes()  # Hydra's grammar refuses many file names
    if key not in _GROUPS:
        return f"++{key}={value}"
    if key in ("algo", "env", "data") and (listed := re.search(r"\[(.*?)\]", value)) and "glob(" not in value:
        raise O2OError(f"{key}={value}: a run has one {key}. To run several, write -m {key}={listed[1]}")
    if re.fullmatch(r"null|true|false|[\d.]+", value, re.IGNORECASE):
        value = f"'{value}'"  # as text, it gets Hydra's list of the options
    if key == "env":
        value = _D4RL_NAME.sub(lambda name: name[1].lower(), value)
    return f"{key}={value}"


def matched_datasets(pattern: str, datasets: Sequence[str]) -> list[str]:
    """`*medium*` means locomotion's nine datasets: AntMaze needs a pattern that matches nothing else."""
    names = fnmatch.filter(datasets, pattern)
    return [name for name in names if not name.startswith("antmaze-")] or names


def compose(overrides: Iterable[str], config_dir: str | Path | None = None) -> DictConfig:
    """Compose one job. Hydra's own `compose` is global, and refuses to work inside another application."""
    setup_globals()
    path = create_config_search_path(str(CONF))
    if config_dir is not None:
        folder = importable(config_dir)
        if not folder.is_dir():
            raise O2OError(f"The config directory {folder} does not exist.")
        path.prepend("command-line", f"file://{folder}", anchor=SearchPathQuery(provider="schema"))
    with hydra_errors():
        tidied = [tidy(override) for override in overrides]
        return ConfigLoaderImpl(path).load_configuration("config", tidied, RunMode.RUN, from_shell=False)


def importable(config_dir: str | Path) -> Path:
    """Let its YAML name classes from the modules beside it. It comes last, so it hides no other module."""
    folder = Path(config_dir).expanduser().resolve()
    if folder.is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))
    return folder


def members(config: DictConfig, typed: Iterable[str] = ()) -> list[RunSettings]:
    """The validated runs of a composed config, one for each seed."""
    with hydra_errors():
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        followed = _follow_offline(own.get("algo"))
        values: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
    suite = _settle_algo(values)
    runs = identity.members(values)
    shipped = partial(_shipped, suite=suite, dataset=runs[0].env.name)
    # This imports the agents, and so torch. It comes after the checks that need neither.
    pair, typed = (
        values["algo"].get("pair") or {},
        OmegaConf.select(config, "hydra.overrides.task", default=typed),
    )
    keys_typed = {override.lstrip("+").partition("=")[0] for override in typed}
    for phase in ("offline", "online"):
        if f"algo/{phase}" in keys_typed and f"algo.{phase}._target_" not in keys_typed and phase in pair:
            pairing.check_choice(runs[0].algo, phase, pair[phase], shipped)
    online = pairing.fitted_online(runs[0].algo, followed, pair.get("online"), shipped)
    runs = [run.model_copy(update={"algo": run.algo.model_copy(update={"online": online})}) for run in runs]
    if runs[0].pretrained:
        own_keys = values["algo"]["online"].keys() - followed if online else set()
        for run in runs:
            run._follows_pretrained = pairing.left_to_pretraining(online, followed, own_keys, keys_typed)
    _warn_of_overruled(values["ablation"], values["algo"].get("ablations") or {}, typed)
    return runs


def _warn_of_overruled(chosen: Iterable[str], ablations: dict[str, Any], typed: Iterable[str]) -> None:
    earlier: dict[str, tuple[str, ...]] = {}
    for name in sorted(chosen):  # the order in which they are applied
        changed = tuple(identity.ablated_keys(ablations[name]))
        for other, keys in earlier.items():
            if keys and all(key.startswith(changed) for key in keys):
                warn_once(f"ablation={name} overrules ablation={other}, so that has no effect on it.")
        earlier[name] = changed
        for override in typed:
            key = override.lstrip("+").partition("=")[0].replace("/", ".")
            if f"{key}.".startswith(changed):
                warn_once(f"ablation={name} overrules {override.lstrip('+')}, so that has no effect on it.")


def _follow_offline(algo: Any) -> list[str]:
    """Point each setting that the online node lacks at the offline one, and return their keys."""
    if not (
        isinstance(algo, DictConfig) and all(OmegaConf.is_dict(algo.get(p)) for p in ("offline", "online"))
    ):
        return []
    own = set(algo.online)
    followed = [key for key in algo.offline if key not in own]
    with open_dict(algo):
        for key in followed:
            algo.online[key] = f"${{..offline.{key}}}"
    return followed


def _settle_algo(values: dict[str, Any]) -> str:
    """Take out the entries of `algo` that only other keys read, and return the name of its suite."""
    if not isinstance(algo := values.get("algo"), dict):
        return "none"
    for key in ("batch_size", "online_batch_size", "by_dataset"):
        algo.pop(key, None)
    if (algo.get("pair") or {}).get("online") == "none" and isinstance(values.get("online"), dict):
        values["online"]["steps"] = 0
    return algo.pop("suite", "none")


@cache
def _shipped(algo: str, suite: str, dataset: str) -> AlgoSettings:
    name = QuotedString(dataset, Quote.single).with_quotes()
    return members(compose([f"algo={algo}", f"suite={suite}", f"env.name={name}"]))[0].algo


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Turn whatever Hydra, OmegaConf or YAML find wrong with the user's input into one message."""
    try:
        with _headers_as_editors_save_them():
            yield
    except UnicodeDecodeError as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_name == "load_config" and (path := frame.f_locals.get("full_path")):
                raise O2OError(f"{path} is not in UTF-8. Save it again in that encoding.") from error
        raise
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise O2OError(_explain(error)) from error
    except ValueError as error:  # they also raise plain ones
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith(("hydra.", "omegaconf.")):
            raise
        raise O2OError(f"Bad arguments: {_first_line(error)}.") from error


@contextmanager
def _headers_as_editors_save_them() -> Iterator[None]:
    """Hydra overlooks `# @package` after a byte-order mark or `---`. Other applications keep its way."""
    source: Any = ConfigSource
    own = source._get_header_dict
    source._get_header_dict = staticmethod(lambda text: own(re.sub(r"\A\ufeff?(\s*---)?", "", text)))
    try:
        yield
    finally:
        source._get_header_dict = staticmethod(own)


def _explain(error: Exception) -> str:
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the argument {error.override.removeprefix('++')}. "
            "Write key=value. A value with = , ( or a non-ASCII letter in it needs quotes: \"key='a,b'\"."
        )
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return _no_such_option(group, name, list(error.options))
    if isinstance(error, OmegaConfBaseException):
        return f"Bad setting {error.full_key}: {_first_line(error)}."
    if isinstance(error, yaml.YAMLError):
        return f"Bad YAML: {' '.join(str(error).split())}"
    if phase := re.match(r"Could not override 'algo/(o\w+line)'", str(error)):
        return pairing.OWN_PHASE.format(phase=phase[1])
    if sweep := re.match(r"(?:Ambiguous value for argument|Sweep parameters) '\+*(.*)'", str(error)):
        return f"{sweep[1]} is a sweep: add -m. A list is written in brackets, as in seed=[0,1]."
    cause = f" {_first_line(error.__cause__)}." if error.__cause__ else ""
    return f"{_first_line(error).replace('++', '')}.{cause}".lstrip(". ")


def _no_such_option(group: str, name: str, options: list[str]) -> str:
    if group == "hydra/launcher" and (extra := re.match("joblib|submitit|ray", name)):
        return f"This launcher is not installed: {how_to_install(extra[0])}"
    close = difflib.get_close_matches(name.lower(), options, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    custom = f" For a Gymnasium task, write env=custom env.id={name}" if group == "env" and not close else ""
    return f"There is no {group}={name}. {hint}The choices are {', '.join(options)}.{custom}"


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
