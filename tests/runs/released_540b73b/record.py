"""How this folder was written. It only runs on that release: PYTHONPATH=CHECKOUT_OF_540b73b/src."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import o2o
from o2o.errors import Interrupted

HERE = Path(__file__).parent.resolve()
STATES = [[1, 0, 0.5], [-0.6, 0.8, -2]]
SMALL = "algo.offline.hidden=[4]"
# The changelog's upgrade steps, for the two methods whose defaults have changed.
EARLIER_DRB_TDC = ["algo.online.exploration_noise=0.1", "algo.online.scale_energy=false"]
EARLIER_PLUS = ["algo.offline.n_step=3", "algo.offline.exploration_noise=0.1", "algo.sampler.final_share=0"]
EARLIER_PLUS += ["algo.online.fall_cap=1", "algo.online.average_rate=null", "algo.online.judged_episodes=3"]
SETTINGS = {
    "drb_tdc": ["algo=drb_tdc", SMALL, *EARLIER_DRB_TDC],
    "no_drb": ["algo=drb_tdc", "ablation=no_drb", SMALL, *EARLIER_DRB_TDC],
    "plus": ["algo=drb_tdc_plus", SMALL, *EARLIER_PLUS],
    "bc": ["algo=bc", SMALL],
    "tf32": ["algo=iql", "precision=tf32", SMALL],
    "pair": [
        "algo/offline=awac",
        "algo/online=sac",
        "algo/sampler=balanced",
        "algo.sampler.hidden=[4]",
        SMALL,
    ],
    "td7": ["algo=td7", SMALL],
    "cal_ql": ["algo=cal_ql", "suite=antmaze", "algo.offline.critic_hidden=[4]", SMALL],
    "wsrl": ["algo=wsrl", "algo.offline.critics=2", "online.batch_size=8", SMALL],
    "rebrac": ["algo=rebrac", SMALL],
    "fql": ["algo=fql", SMALL],
    "pex": ["algo=pex", SMALL],
    "rlpd": ["algo=rlpd", "algo.online.critics=2", "algo.online.hidden=[4]"],
    "anchored": ["algo=anchored", SMALL],
}
FINISHED = ["drb_tdc", "no_drb", "plus", "bc", "tf32", "pair", "anchored"]  # seed 0
STOPPED = {"drb_tdc": "offline", "fql": "offline"}  # seed 1, and the phase that it was stopped in
STOPPED |= dict.fromkeys(["pair", "td7", "cal_ql", "wsrl", "rebrac", "anchored"], "online")
EXTENDING = "no_drb"  # stopped at step 24 of 32, after it had finished with 16
POLICY_ONLY = ["td7", "cal_ql", "wsrl", "rebrac", "fql", "pex", "rlpd"]


def train(setting, *more):
    """The command behind every kept run. Its data is Minari's, since a file's absolute path is a setting."""
    return o2o.train(
        *(*SETTINGS[setting], "algo.updates_per_step=2", "batch_size=8"),
        *("env=custom", "env.id=Pendulum-v1", "env.max_episode_steps=5", "env.min_return=-80"),
        *("env.max_return=0", "data=minari", "data.id=tiny-v0", "out=runs", "wandb.mode=disabled"),
        *("offline.steps=16", "online.steps=16", "online.warmup=3", "log.every=8", "eval.every=8"),
        *("eval.offline_every=16", "eval.episodes=1", "device=cpu", "capture=false", *more),
        config_dir="mine",
    )


def facts(result):
    last = json.loads((result.folder / "metrics.jsonl").read_text().splitlines()[-1])
    return {
        "folder": result.folder.name,
        "last_row": {key: value for key, value in last.items() if not key.startswith("time/")},
        "actions": o2o.load_policy(result.folder)(STATES).ravel().tolist(),
    }


def train_until_ctrl_c(setting, phase, step, *more):
    from o2o.training.member import Member

    log = Member.log

    def log_then_stop(member, row):
        log(member, row)
        if (row["phase"], row["step"]) == (phase, step):
            signal.raise_signal(signal.SIGINT)

    with patch.object(Member, "log", log_then_stop), suppress(Interrupted):
        train(setting, *more)


def record_runs():
    expected = {"finished": {name: facts(*train(name)) for name in FINISHED}, "policies": {}}
    report = ["report", "runs", "--compact", "results", "--no-figures"]
    subprocess.run([sys.executable, "-m", "o2o", *report], check=True)
    for name, phase in STOPPED.items():
        train_until_ctrl_c(name, phase, 8, "seed=1")
    train_until_ctrl_c(EXTENDING, "online", 24, "online.steps=32")
    for name in ("runs", "results"):
        shutil.copytree(name, HERE / name, ignore=shutil.ignore_patterns(".*"))

    # What the release itself makes of the folders that were just kept.
    expected["resumed"] = {name: facts(*train(name, "seed=1")) for name in STOPPED}
    expected["extended"] = {n: facts(*train(n, "online.steps=32")) for n in FINISHED if n != "bc"}
    source = f"pretrained=runs/{expected['finished']['drb_tdc']['folder']}"
    expected["borrowed"] = facts(*train("no_drb", source, "out=borrowed"))
    (HERE / "policies").mkdir()
    for name in POLICY_ONLY:
        (result,) = train(name)
        shutil.copy(result.folder / "policy.safetensors", HERE / f"policies/{name}.safetensors")
        expected["policies"][name] = facts(result)["actions"]
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def record_settings():
    """What each algorithm, pair, ablation and suite resolved to, with the defaults of its classes."""
    from o2o.agents.build import Agent, Sampler, resolve
    from o2o.config import compose

    def options(group):
        return sorted(path.stem for path in (compose.CONF / group).glob("*.yaml"))

    suites = ["env=hopper-medium", "env=antmaze-large-play"]
    commands = [f"algo={algo} {suite}" for algo, suite in product(options("algo"), suites)]
    pairs = product(options("algo/offline"), options("algo/online"), suites)
    commands += [f"algo/offline={offline} algo/online={online} {suite}" for offline, online, suite in pairs]
    commands += [f"algo={algo} env={env}" for algo, env in product(["rebrac", "fql"], options("env"))]
    commands += [f"algo={algo} env=antmaze-umaze suite=none" for algo in options("algo")]
    commands += [f"algo=td3_bc algo/sampler={sampler}" for sampler in options("algo/sampler")]
    for algo in ("drb_tdc", "drb_tdc_ensemble", "drb_tdc_plus"):
        commands += [
            f"algo={algo} ablation={name} {suite}" for name, suite in product(options("ablation"), suites)
        ]
    found = {}
    for command in commands:
        with suppress(o2o.O2OError):  # such as an ablation that the algorithm lacks
            (run,) = compose.members(compose.compose(command.split()))
            bases = {"offline": Agent, "online": Agent, "sampler": Sampler, "offline_sampler": Sampler}
            nodes = {key: node for key in bases if (node := getattr(run.algo, key))}
            used = {
                key: resolve(node, bases[key], key)[1].model_dump(mode="json") for key, node in nodes.items()
            }
            found[command] = {"stored": run.model_dump(mode="json"), "used": used}
    (HERE / "settings.json.gz").write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["O2O_CACHE"] = str(Path("cache").resolve())
        os.environ["MINARI_DATASETS_PATH"] = str(HERE.parent / "released" / "minari")
        shutil.copytree(HERE / "mine", "mine")
        record_runs()
        record_settings()
