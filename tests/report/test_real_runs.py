"""The report and the W&B logger on what the trainer really writes."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from o2o import train
from o2o.report.discovery import find_runs
from o2o.report.labels import TRACE_TITLES

TINY = [
    *(
        "data=replica",
        "data.rows=1000",
        "env.max_episode_steps=15",
        "algo.offline.hidden=[16]",
        "batch_size=16",
    ),
    *("offline.steps=20", "eval.offline_every=10", "online.steps=24", "online.warmup=4", "eval.every=12"),
    *("eval.episodes=1", "log.every=12", "workers=0", "device=cpu", "wandb.mode=disabled", "seed=[10,11]"),
]
NAMES = {"awac": "AWAC", "iql": "IQL", "pex": "PEX", "drb_tdc": "DRB-TDC"}
DATASETS = ["hopper-medium", "walker2d-medium"]


@pytest.mark.slow
def test_four_algorithms_two_datasets_two_seeds(o2o, runs):
    pytest.importorskip("sklearn")
    results = {
        (env, name): train(f"algo={algo}", f"env={env}", *TINY, f"out={runs}")
        for algo, name in NAMES.items()
        for env in DATASETS
    }
    train("ablation=no_drb", *TINY, f"out={runs}")
    assert "Runs: 18 finished." in o2o("report", runs, "--tsne", "--dip-steps", 12)

    def by_hand(result):
        rows = map(json.loads, (result.folder / "metrics.jsonl").read_text().splitlines())
        at = {
            row["step"]: row["eval/score"] for row in rows if row["phase"] == "online" and "eval/score" in row
        }
        return {
            "final": result.final_score,
            "offline": result.offline_score,
            "dip": max(0, result.offline_score - min(at[0], at[12])),
            "area": (at[0] + 2 * at[12] + at[24]) / 4,
        }

    folder = Path("report/replica_20_24")
    for measure in ("final", "offline", "dip", "area"):
        with (folder / f"{measure}.csv").open(encoding="utf-8") as file:
            lines = {(line["dataset"], line["method"]): line for line in csv.DictReader(file)}
        for key, seeds in results.items():
            values = [by_hand(result)[measure] for result in seeds]
            said = [float(lines[key][column]) for column in ("mean", "sd", "n")]
            assert said == pytest.approx([np.mean(values), np.std(values, ddof=1), 2]), (measure, key)

    drawn = {"curves", "offline-curves", "summed", "intervals", "tsne", "traces-drb-tdc"}
    drawn |= {"ablation-drb-tdc-no_drb", "traces-drb-tdc-no_drb"}
    assert {path.stem for path in folder.glob("*.pdf")} == drawn
    (run,), _ = find_runs([results["hopper-medium", "DRB-TDC"][0].folder])
    assert all(run.curve("online", key) for key in TRACE_TITLES)
