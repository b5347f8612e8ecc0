"""Remake the tables and figures of docs/benchmarks from the results in experiments/results.

    python -m experiments.figures.summary

In a page, whatever lies between the lines `<!-- name -->` and `<!-- end -->` is replaced by the text that
`TABLES[name]` returns. To add a table, write a function with `@table`, and put those two lines in a page.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import o2o
from o2o.config import SCORED_POLICIES
from o2o.report.labels import LOOKS, NAMES

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "experiments/results"
PAGES = sorted((ROOT / "docs/benchmarks").glob("*.md"))
FIGURES = ROOT / "docs/figures"
BLOCK = re.compile(r"^<!-- (\w+) -->\n.*?^<!-- end -->", re.MULTILINE | re.DOTALL)

DATASETS = [
    f"{task}-medium{kind}"
    for task in ("halfcheetah", "hopper", "walker2d")
    for kind in ("", "-replay", "-expert")
]
SOURCES = {"replica": "replicas", "file": "real D4RL transitions"}
MEDIUM = DATASETS[::3]
TABLE4 = ("awac", "iql", "pex", "drb_tdc")
COLLAPSE = 25  # points below the run's best score so far
NOISE, SCALE_ENERGY = "algo.online.exploration_noise", "algo.online.scale_energy"

# Five seeds of TD3+BC on D4RL's v2 files, as the mean, the lowest seed and the highest seed. They are
# computed from results/ of github.com/kHan0809/TD3_ABC_new at commit adea6aa (MIT licence).
REAL_CURVE = {  # the mean over the nine datasets, by the number of updates
    50_000: (58.9, 53.1, 64.0),
    100_000: (67.1, 61.6, 72.4),
    200_000: (70.9, 68.1, 74.4),
    400_000: (74.5, 71.2, 77.2),
    600_000: (72.4, 65.8, 76.1),
    800_000: (75.3, 72.7, 78.8),
    950_000: (76.1, 71.5, 80.8),
}
LATE = range(500_000, 950_001, 50_000)
REAL_LATE = {  # the mean of the evaluations at the updates in LATE
    "halfcheetah-medium": (48.2, 48.1, 48.4),
    "halfcheetah-medium-replay": (44.4, 44.2, 44.6),
    "halfcheetah-medium-expert": (92.7, 91.6, 93.6),
    "hopper-medium": (58.5, 57.7, 60.0),
    "hopper-medium-replay": (55.1, 43.6, 70.3),
    "hopper-medium-expert": (98.9, 94.8, 103.0),
    "walker2d-medium": (83.0, 81.4, 84.4),
    "walker2d-medium-replay": (77.2, 73.7, 80.5),
    "walker2d-medium-expert": (110.3, 110.0, 110.6),
}

# Success in percent on OGBench's task 1 with sparse rewards, by the number of updates since training began.
# They are from plot_data/ of github.com/ColinQiyangLi/qc at commit 48283b4 (MIT licence).
QC_UPDATES = (100_000, 200_000, 500_000, 1_000_000)
QC_CURVES = {
    ("scene", "IFQL"): (67, 70, 96, 96),
    ("scene", "IFQL, chunks"): (97, 91, 92, 98),
    ("scene", "QC-FQL, chunks"): (61, 95, 100, 100),
    ("scene", "RLPD, chunks"): (100, 100, 100, 100),
    ("puzzle-3x3", "IFQL, chunks"): (100, 100, 100, 100),
}

TABLES: dict[str, Callable[[], str]] = {}


def table(make: Callable[[], str]) -> Callable[[], str]:
    TABLES[make.__name__] = make
    return make


# Reading and scoring runs


def judged(curve: pd.Series) -> dict[str, float]:
    """Score an online curve. Its step 0 is the pretrained policy, which counts only as a best so far."""
    online = curve.index > 0
    return {
        "last_ten": curve[online].iloc[-10:].mean(),
        "collapses": (curve.cummax() - curve > COLLAPSE)[online].sum(),
        "evaluations": online.sum(),
    }


@cache
def load(folder: str) -> pd.DataFrame:
    """A row for each run in a folder of compact results, with its curves and its scores."""
    results = o2o.load_results(RESULTS / folder)
    rows = []
    for run in results.runs.to_dict("records"):
        if run["status"] != "finished":  # leaving a diverged run out would flatter its method
            raise SystemExit(f"{run['run']} in {folder} is {run['status']}. These tables need finished runs.")
        own = results.metrics[results.metrics["run"] == run["run"]].set_index("step")
        offline, online = (own[own["phase"] == phase] for phase in ("offline", "online"))
        curve = online["eval/score"].dropna()
        logged = {"offline_curve": offline["eval/score"].dropna().to_dict(), "curve": curve.to_dict()}
        rows.append(run | logged | judged(curve))
    return pd.DataFrame(rows)


def cut(runs: pd.DataFrame, steps: int) -> pd.DataFrame:
    """The runs as they stood after so many online steps."""
    scores = pd.DataFrame([judged(pd.Series(curve).loc[:steps]) for curve in runs["curve"]], runs.index)
    return runs.assign(online_steps=steps, **scores)


def by_method(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {name: runs[runs["algo"] == algo] for algo, name in NAMES.items() if algo in set(runs["algo"])}


def published(study: str) -> pd.DataFrame:
    """A study's mean scores, with a row for each dataset and a column for each algorithm."""
    scores = pd.read_csv(Path(o2o.__file__).parent / "report/compare/published.csv")
    return scores[scores["study"] == study].pivot(index="env", columns="algo", values="mean")


# Writing tables


def spread(scores: pd.Series) -> str:
    """The mean, with the standard deviation if there are several seeds."""
    return f"{scores.mean():.1f}" + (f" ± {scores.std():.1f}" if len(scores) > 1 else "")


def cell(runs: pd.DataFrame) -> str:
    """The mean of the last ten evaluations, and the share of all evaluations that are collapses."""
    share = runs["collapses"].sum() / runs["evaluations"].sum()
    return f"{spread(runs.groupby('seed')['last_ten'].mean())} ({share:.{int(0 < share < 0.01)}%})"


def column(runs: pd.DataFrame, datasets: list[str]) -> pd.Series:
    """A cell for each dataset, and their mean if each seed has run on every dataset."""
    runs = runs[runs["env"].isin(datasets)]
    if runs.duplicated(["env", "seed"]).any():
        raise SystemExit(f"A column mixes runs with different settings: {', '.join(runs['run'])}")
    cells = {dataset: cell(its) for dataset, its in runs.groupby("env")}
    if len(runs) == len(datasets) * runs["seed"].nunique():
        cells["**Mean**"] = cell(runs)
    return pd.Series(cells)


def published_column(scores: pd.Series, datasets: list[str]) -> pd.Series:
    return pd.Series({**scores[datasets], "**Mean**": scores[datasets].mean()})


def by_dataset(
    ours: Mapping[str, pd.DataFrame], theirs: Mapping[str, pd.Series], datasets: list[str] = DATASETS
) -> str:
    """A table with a column for each series of published scores, and then for each group of our runs."""
    columns = {name: published_column(scores, datasets) for name, scores in theirs.items()}
    columns |= {name: column(runs, datasets) for name, runs in ours.items()}
    cells = pd.DataFrame(columns).reindex([*datasets, "**Mean**"]).rename_axis("Dataset")
    return markdown(cells, method(*ours.values()))


def listed(items: Iterable[object], word: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {word} {last}" if first else last


def method(*groups: pd.DataFrame) -> str:
    """A caption with the data, budgets, seeds and scored policies of some runs."""
    runs = pd.concat(groups)
    data = [name for source, name in SOURCES.items() if source in set(runs["source"])]
    budgets, policies = defaultdict(list), defaultdict(list)
    for name, its in by_method(runs).items():
        offline, online = (
            listed((f"{n:,}" for n in sorted(set(its[steps]))), "or")
            for steps in ("offline_steps", "online_steps")
        )
        seeds = sorted(set(its["seed"]))
        budget = f"{offline} offline updates, {online} online steps, seed{'s' * (len(seeds) > 1)}"
        budgets[f"{budget} {listed(seeds)}"].append(name)
        if (scored := set(its["scored_policy"])) != {"latest"}:
            policies[listed(sorted(SCORED_POLICIES[policy] for policy in scored), "or")].append(name)
    sentences = [f"Our runs are on {listed(data)}." if data else "These runs use no dataset."]
    sentences += [f"{listed(names)}: {budget}." for budget, names in budgets.items()]
    for policy, names in policies.items():
        sentences.append(f"{listed(names)} {'are' if names[1:] else 'is'} scored on {policy}.")
    return " ".join([*sentences, *differences(runs)])


def differences(runs: pd.DataFrame) -> list[str]:
    """Sentences on a precision or a reading that is not the default."""
    tf32, drb_tdc = runs["precision"] == "tf32", runs[runs["algo"] == "drb_tdc"]
    sentences = []
    if tf32.any():
        sentences.append(f"{'The' if tf32.all() else 'Some'} runs trained on a GPU, with `precision=tf32`.")
    if len(drb_tdc) and (drb_tdc[NOISE] == 0.1).all() and not drb_tdc[SCALE_ENERGY].any():
        sentences.append("DRB-TDC has noise 0.1 and the raw energy here, which is not its default reading.")
    return sentences


def markdown(cells: pd.DataFrame, caption: str = "") -> str:
    def line(values: Iterable[object]) -> str:
        texts = ("–" if pd.isna(v) else f"{v:.1f}" if isinstance(v, float) else str(v) for v in values)
        return f"| {' | '.join(texts)} |"

    rule = line([":--"] * cells.index.nlevels + ["--:"] * len(cells.columns))
    flat = cells.reset_index()
    lines = [line(flat.columns), rule, *map(line, flat.itertuples(index=False))]
    return "\n".join(lines) + (f"\n\n<sub>{caption}</sub>" if caption else "")


def variants(runs: pd.DataFrame, name: Callable[[pd.Series], str]) -> str:
    """A row for each dataset and seed, and a column for each name that the runs are given."""
    runs = runs.assign(variant=runs.apply(name, axis=1))
    runs["cell"] = [cell(runs.iloc[[row]]) for row in range(len(runs))]
    cells = runs.pivot(index=["env", "seed"], columns="variant", values="cell")
    return markdown(cells.rename_axis(["Dataset", "Seed"]), method(runs))


# The tables of index.md


@table
def table4() -> str:
    paper, runs, rows = published("yan"), load("comparison"), {}
    for algo in TABLE4:
        rows[NAMES[algo], "ours"] = column(runs[runs["algo"] == algo], MEDIUM)
        rows[NAMES[algo], "paper"] = published_column(paper[algo], MEDIUM)
    return markdown(pd.DataFrame(rows).T.rename_axis(["Method", "Source"]), method(runs))


@table
def plus() -> str:
    theirs = {"DRB-TDC at 250,000, paper": published("yan")["drb_tdc"]}
    return by_dataset({"DRB-TDC+ at 100,000": load("plus")}, theirs)


@table
def baselines() -> str:
    rows = {}
    for name, runs in by_method(load("baselines")).items():
        first = runs.iloc[0]
        offline = runs["offline_curve"].map(lambda curve: judged(pd.Series(curve))["last_ten"])
        rows[name] = {
            "Offline updates": f"{first['offline_steps']:,}",
            "Last ten offline": spread(offline),
            "Last one offline": spread(runs["offline_score"]),
            "Online steps": f"{first['online_steps']:,}",
            "Last ten online": cell(runs) if first["online_steps"] else None,
        }
    return markdown(pd.DataFrame(rows).T.rename_axis("hopper-medium"))


@table
def antmaze() -> str:
    runs, rows = load("umaze"), {}
    for name, its in by_method(runs).items():
        for beta, same in its.groupby("algo.online.beta", dropna=False):
            pretrained, final = same["offline_score"].dropna(), same["final_score"]
            label = name if pd.isna(beta) else f"{name}, β = {beta:g} online"
            rows[label] = [spread(pretrained) if len(pretrained) else None, spread(final)]
    cells = pd.DataFrame(rows, ["Pretrained", "Final"]).T.rename_axis("antmaze-umaze")
    return markdown(cells, method(runs))


def ogbench_runs() -> dict[tuple[str, str], pd.DataFrame]:
    """Our runs for each of the published curves."""
    runs = load("ogbench")
    names = runs["algo"].map(NAMES) + runs["algo.chunk"].map(lambda chunk: ", chunks" if chunk > 1 else "")
    groups = dict(iter(runs.groupby([runs["env"].str.partition("-play")[0], names])))
    return {key: groups[key] for key in QC_CURVES}


@table
def ogbench() -> str:
    rows = {}
    for (environment, name), runs in ogbench_runs().items():
        first, theirs = runs.iloc[0], QC_CURVES[environment, name]
        rows[environment, name.partition(",")[0], int(first["algo.chunk"])] = {
            "Reward": "sparse" if first["env.kwargs.sparse"] else "graded",
            "Offline + online": f"{first['offline_steps']:,} + {first['online_steps']:,}",
            "Episodes": int(first["eval.episodes"]),
            "Each seed": ", ".join(f"{score:.0f}" for score in runs.sort_values("seed")["final_score"]),
            "Mean": f"**{runs['final_score'].mean():.0f}**",
            "Published at 100,000": theirs[0],
            "At 1,000,000": theirs[-1],
        }
    return markdown(pd.DataFrame(rows).T.rename_axis(["Task 1 of", "Method", "Chunk"]))


@table
def peers() -> str:
    contenders = {
        ("o2o", 1): "**o2o**",
        ("o2o", 5): "o2o, five seeds",
        ("o2o-bf16", 1): "o2o, `precision=bf16`",
        ("o2o-eager", 1): "o2o, `compile=false`",
        ("jax", 1): "JAX",
        ("jax", 5): "JAX, five seeds",
        ("jax-bf16", 1): "JAX, bfloat16",
        ("d3rlpy", 1): "d3rlpy",
        ("d3rlpy-fused", 1): "d3rlpy with fused Adam",
        ("torchrl", 1): "TorchRL, not compiled",
        ("plain", 1): "A plain PyTorch loop",
        ("bound", 1): "The matrix products alone",
    }
    rows = {name: {} for name in contenders.values()}
    for row in pd.read_csv(ROOT / "experiments/speed/peers/results.csv").itertuples():
        ratio = "" if row.contender.startswith(("o2o", "bound")) else f" ({row.o2o_ratio:.2f})"
        work = f"{NAMES[row.algo]}, {row.phase}"
        rows[contenders[row.contender, row.members]][work] = f"{row.per_second:.0f}{ratio}"
    return markdown(pd.DataFrame(rows).T.rename_axis("Updates per second"))


# The table of reliability.md


@table
def estimates() -> str:
    rows = {}
    for (task, kind), log in pd.read_csv(RESULTS / "estimates.csv").groupby(["task", "kind"]):
        error = (log["estimate"] - log["true"]).abs()
        rows[f"{task}, {kind}"] = {
            "Rank correlation": f"{log['estimate'].rank().corr(log['true'].rank()):.2f}",
            "True returns": f"{log['true'].min():.0f} to {log['true'].max():.0f}".replace("-", "−"),
            "Median error": error.median(),
            "Largest error": error.max(),
            "Warnings": f"{log['is_far'].sum()} of {len(log)}",
        }
    return markdown(pd.DataFrame(rows).T.rename_axis("Log"))


# The tables of ablations.md


@table
def energy() -> str:
    runs = load("energy")
    tuning, scaled = runs["seed"] >= 100, runs[SCALE_ENERGY]
    ours = {
        "Scaled, seed 101": runs[tuning & scaled],
        "Raw, seed 101": runs[tuning & ~scaled],
        "Raw, seeds 0 and 1": runs[~tuning & ~scaled],
    }
    return by_dataset(ours, {"Paper": published("yan")["drb_tdc"]}, sorted(set(runs["env"])))


@table
def noise() -> str:
    return variants(load("noise"), lambda run: f"Noise {run[NOISE]}")


@table
def full_length() -> str:
    return by_dataset({"Ours": load("protocol")}, {"Paper": published("yan")["drb_tdc"]})


@table
def ablations() -> str:
    changed, whole = load("protocol_ablations"), load("protocol")
    runs = pd.concat([whole[whole["env"].isin(changed["env"])], changed], ignore_index=True)
    return variants(runs, lambda run: "DRB-TDC" if run["ablation"] == "none" else f"`{run['ablation']}`")


@table
def ensemble() -> str:
    return by_dataset(by_method(load("small").query("algo == 'drb_tdc_ensemble'")), {}, MEDIUM)


@table
def plus_ablations() -> str:
    runs = load("plus_ablations")
    rows = {
        "DRB-TDC+" if name == "none" else f"`{name}`": column(its, MEDIUM)
        for name, its in sorted(runs.groupby("ablation"), key=lambda item: item[0] != "none")
    }
    return markdown(pd.DataFrame(rows).T.rename_axis("Method"), method(runs))


@table
def wsrl() -> str:
    results = o2o.load_results(RESULTS / "baselines")
    rows = results.metrics.query("phase == 'online' and step > 50_000").dropna(subset="eval/score")
    wsrl, cal_ql, score = rows["algo"] == "wsrl", rows["algo"] == "cal_ql", rows["eval/score"]
    kinds = {
        "WSRL, scoring below 30": wsrl & (score < 30),
        "WSRL, scoring 30 to 90": wsrl & score.between(30, 90),
        "WSRL, scoring above 90": wsrl & (score > 90),
        "Cal-QL, scoring above 90": cal_ql & (score > 90),
    }
    cells = {
        name: [str(chosen.sum()), *rows.loc[chosen, ["eval/score", "health/discounted_return"]].mean()]
        for name, chosen in kinds.items()
    }
    columns = ["Number", "Mean score", "Mean discounted return"]
    return markdown(pd.DataFrame(cells, columns).T.rename_axis("Evaluations after step 50,000"))


# The tables of replicas.md


@table
def td3_bc() -> str:
    ours = load("protocol").set_index("env")["offline_curve"]
    cells = pd.DataFrame(index=pd.Index(DATASETS, name="Dataset"))
    cells["Replica"] = ours.map(lambda curve: pd.Series(curve)[LATE].mean())
    cells["D4RL"] = pd.Series({name: mean for name, (mean, _, _) in REAL_LATE.items()})
    cells.loc["**Mean**"] = cells.mean()
    cells["Range of D4RL's five seeds"] = pd.Series(
        {name: f"{lo} to {hi}" for name, (_, lo, hi) in REAL_LATE.items()}
    )
    return markdown(cells)


@table
def little_data() -> str:
    runs = pd.concat([load("slice"), load("slice_causes")])
    runs = cut(runs[runs["algo.offline.discount"] == 0.99].reset_index(drop=True), 35_000)
    rows = {}
    for (algo, env, source, size, updates), same in runs.groupby(
        ["algo", "env", "source", "rows", "offline_steps"]
    ):
        data = f"{size:,}, {'real' if source == 'file' else source}"
        rows[NAMES[algo], env, data, f"{updates:,}"] = [spread(same["offline_score"]), cell(same)]
    cells = pd.DataFrame(rows, ["Pretrained", "Online"]).T
    return markdown(cells.rename_axis(["Method", "Dataset", "Transitions", "Offline updates"]), method(runs))


# The tables of speed.md


@table
def gpu_rates() -> str:
    rates = pd.read_csv(RESULTS / "gpu_rates.csv")
    rates["way"] = "`" + rates["precision"] + rates["compiled"].map({True: "`", False: "`, not compiled"})
    cells = rates.pivot(index="way", columns="members", values="per_second").loc[rates["way"].unique()]
    cells = cells.map("{:,}".format).rename(columns=lambda n: f"{n} seed{'s' * (n > 1)}")
    return markdown(cells.rename_axis("Updates per second"))


@table
def gpu_steps() -> str:
    costs = pd.read_csv(RESULTS / "gpu_step_ms.csv").query("members == 30")
    cells = costs.pivot(index="algo", columns="phase", values="ms").loc[list(TABLE4)].rename(NAMES)
    return markdown(cells.set_axis(["Offline update, ms", "Online step, ms"], axis=1).rename_axis("30 runs"))


@table
def step_costs() -> str:
    costs = pd.read_csv(RESULTS / "step_ms.csv").query("case == 'shipped'")
    cells = costs.pivot(index="algo", columns="phase", values="ms")
    cells = cells.loc[cells.max(axis=1).sort_values().index].rename(NAMES).rename_axis("Algorithm")
    return markdown(cells.set_axis(["Offline update, ms", "Online step, ms"], axis=1))


@table
def precision() -> str:
    float32 = load("small").query("algo == 'drb_tdc'")
    columns = {"`bf16`, seed 0": load("bf16"), "`float32`, three seeds": float32}
    return by_dataset(columns, {}, MEDIUM)


# The figures


def draw_ogbench() -> None:
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    panels = figure.subplots(1, len(QC_CURVES), sharex=True, sharey=True)
    for axes, (key, runs) in zip(panels, ogbench_runs().items(), strict=True):
        for run in runs.itertuples():
            online = {run.offline_steps + step: score for step, score in run.curve.items() if step}
            (ours,) = axes.plot(pd.Series(run.offline_curve | online), "o-", c="#D55E00", ms=4)
        (theirs,) = axes.plot(QC_UPDATES, QC_CURVES[key], "s--", c="#333333", ms=4)
        axes.set(title=f"{key[1]}\n{key[0]}", xscale="log", xlabel="Updates", xlim=(8e3, 1.3e6))
    panels[0].set(ylabel="Success (%)", ylim=(-5, 105))
    labels = ["o2o, small networks on a replica, each seed", "Published, on OGBench's data"]
    figure.legend([ours, theirs], labels, loc="outside lower center", ncols=2, frameon=False)
    save(figure, "ogbench.png")


def save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FIGURES / name, dpi=130)


def draw_nine_datasets() -> None:
    runs, paper = load("plus"), published("yan")["drb_tdc"]
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    grid = figure.subplots(3, 3, sharex=True, sharey=True)
    for dataset, axes in zip(DATASETS, grid.flat, strict=True):
        for curve in map(pd.Series, runs.loc[runs["env"] == dataset, "curve"]):
            (ours,) = axes.plot(curve.index / 1000, curve, c=LOOKS["drb_tdc_plus", "none"][0], lw=1.3)
        theirs = axes.axhline(paper[dataset], c="#777777", ls="--", lw=1)
        axes.set_title(dataset, fontsize=10)
        axes.set_ylim(0, 130)
    grid[1, 0].set_ylabel("Normalised score")
    grid[2, 1].set_xlabel("Online steps (thousands)")
    labels = [
        "DRB-TDC+ on replicas, each of three seeds",
        "DRB-TDC's published score on D4RL, at 250,000 steps",
    ]
    figure.legend([ours, theirs], labels, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    save(figure, "nine-datasets.png")


def draw_td3_bc() -> None:
    ours = pd.DataFrame(list(load("protocol")["offline_curve"])).mean()
    real = pd.DataFrame(REAL_CURVE, ["mean", "low", "high"]).T
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(ours.index / 1000, ours, c=LOOKS["td3_bc", "none"][0], lw=2, label="o2o on replicas, seed 0")
    bars = [real["mean"] - real["low"], real["high"] - real["mean"]]
    label = "D4RL's files: mean and range of five seeds"
    axes.errorbar(real.index / 1000, real["mean"], bars, fmt="o", c="#333333", ms=4, capsize=3, label=label)
    axes.set(xlabel="Offline updates (thousands)", ylabel="Mean score over nine datasets", ylim=(0, 90))
    axes.legend(loc="lower right", frameon=False)
    save(figure, "td3-bc.png")


def refreshed(page: str) -> str:
    return BLOCK.sub(lambda block: f"<!-- {block[1]} -->\n\n{TABLES[block[1]]()}\n\n<!-- end -->", page)


def main() -> None:
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
    draw_nine_datasets()
    draw_td3_bc()
    draw_ogbench()


if __name__ == "__main__":
    main()
