"""`o2o estimate` against true returns, for docs/benchmarks/reliability.md.

    python experiments/estimates.py FOLDER [--seed 1]

For each case it logs a scripted controller with noise, trains twelve policies on that log,
estimates each one's return from the log, and then plays it from the log's own first states.
"""

import argparse
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import o2o
from o2o.estimation import estimate

ALGOS, STEPS = ("bc", "td3_bc", "iql"), (10, 60, 250, 1000)
DISCOUNT = 0.99


def swing_up(obs: np.ndarray) -> np.ndarray:
    cos, sin, speed = obs
    if cos > 0.85:
        return np.array([-10 * sin - 2 * speed])
    return np.array([-speed * (speed**2 / 2 + 15 * (cos - 1))])  # towards the energy of standing upright


def reach(obs: np.ndarray) -> np.ndarray:
    first, second = np.arctan2(obs[2:4], obs[:2])
    forearm = 0.11 * np.array([-np.sin(first + second), np.cos(first + second)])
    jacobian = np.array([0.1 * np.array([-np.sin(first), np.cos(first)]) + forearm, forearm])
    return -15 * jacobian @ obs[8:10] - 0.02 * obs[6:8]


TASKS = {"Pendulum-v1": (swing_up, 60), "Reacher-v5": (reach, 100)}  # a controller, and episodes to log
CASES = ("Pendulum-v1", "mixed"), ("Reacher-v5", "mixed"), ("Pendulum-v1", "narrow")


def write_log(task: str, kind: str, starts: range, path: Path) -> None:
    """In a mixed log, 10% to 90% of an episode's actions are random. A narrow one has only slight noise."""
    env, rng, rows = gym.make(task), np.random.default_rng(starts[0]), []
    low, high = env.action_space.low, env.action_space.high
    for start in starts:
        obs, share, ended = env.reset(seed=start)[0], rng.uniform(0.1, 0.9), False
        while not ended:
            action = TASKS[task][0](obs).clip(low, high)
            if kind == "narrow":
                action = rng.normal(action, 0.05 * (high - low)).clip(low, high)
            elif rng.random() < share:
                action = rng.uniform(low, high)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, reward, following, terminated, truncated))
            obs, ended = following, terminated or truncated
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    np.savez(path, **dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True)))


def true_returns(folder: Path, envs: list[gym.Env], starts: range) -> tuple[float, float]:
    """The discounted return and the plain one. Both tasks end at their time limit only."""
    policy, rewards = o2o.load_policy(folder), []
    obs = [env.reset(seed=start)[0] for env, start in zip(envs, starts, strict=True)]
    for _ in range(envs[0].spec.max_episode_steps):
        steps = [env.step(action) for env, action in zip(envs, policy(np.array(obs)), strict=True)]
        obs = [step[0] for step in steps]
        rewards.append(np.mean([step[1] for step in steps]))
    return float(rewards @ DISCOUNT ** np.arange(len(rewards))), float(np.sum(rewards))


def policies(task: str, kind: str, seed: int, folder: Path) -> pd.DataFrame:
    """The trained policies with their true returns, which are kept in `folder` for the next call."""
    log, table = folder / f"{task}-{kind}-{seed}.npz", folder / f"{task}-{kind}-{seed}.csv"
    if not table.exists():
        starts = range(1000 * seed, 1000 * seed + TASKS[task][1])
        write_log(task, kind, starts, log)
        envs, rows = [gym.make(task, disable_env_checker=True) for _ in starts], []
        for algo, steps in product(ALGOS, STEPS):
            (run,) = o2o.train(
                *f"algo={algo} env=custom env.id={task} offline.steps={steps} online.steps=0".split(),
                *f"algo.offline.hidden=[32,32] algo.offline.actor_lr=3e-3 batch_size=64 seed={seed}".split(),
                *["eval.episodes=1", "device=cpu", "compile=false", "threads=1", "wandb.mode=disabled"],
                *["data=file", f"data.path={log}", f"out={folder / 'runs'}"],
            )
            rows.append((task, kind, seed, algo, steps, *true_returns(run.folder, envs, starts), run.folder))
        columns = ["task", "kind", "seed", "algo", "steps", "true", "true_undiscounted", "folder"]
        pd.DataFrame(rows, columns=columns).to_csv(table, index=False)
    return pd.read_csv(table)


def summary(table: pd.DataFrame) -> pd.Series:
    error, ranks = (table.estimate - table.true).abs(), table.rank(numeric_only=True)
    return pd.Series(
        {
            "rank correlation": ranks.estimate.corr(ranks.true),
            "with the undiscounted return": ranks.estimate.corr(ranks.true_undiscounted),
            "median error": error.median(),
            "largest error": error.max(),
            "median spread": table.spread.median(),
            "within two spreads": (error <= 2 * table.spread).sum(),
            "called far": table.is_far.sum(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the logs, the runs and estimates.csv")
    parser.add_argument("--seed", type=int, default=1, help="the defaults were chosen on seed 0")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for task, kind in CASES:
        for row in policies(task, kind, args.seed, args.folder.resolve()).to_dict("records"):
            found = estimate(row.pop("folder"), discount=DISCOUNT, seed=args.seed)
            row |= {"estimate": found.value, "spread": found.spread, "log": found.log_value}
            rows.append(row | {"far_share": found.far_share, "is_far": found.is_far})
            pd.DataFrame(rows).round(3).to_csv(args.folder / "estimates.csv", index=False)
    print(pd.DataFrame(rows).groupby(["task", "kind"]).apply(summary).T.round(2))


if __name__ == "__main__":
    main()
