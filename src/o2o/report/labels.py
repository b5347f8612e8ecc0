"""Labels for columns, rows and files.

The tables here only say how a shipped method is shown. Any other gets its own name and a spare colour.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from o2o.config.identity import digest

# In the order of the columns: baselines first, as in the paper.
NAMES = {
    "ddpg": "DDPG",
    "td3": "TD3",
    "sac": "SAC",
    "rlpd": "RLPD",
    "td3_bc": "TD3+BC",
    "awac": "AWAC",
    "iql": "IQL",
    "pex": "PEX",
    "drb_tdc": "DRB-TDC",
    "drb_tdc_ensemble": "DRB-TDC ensemble",
}
# In the order of the panels. Any other trace follows, with its key as its title.
TRACE_TITLES = {
    "drb/p_off": "P_off",
    "train/offline_share": "Share of offline batches",
    "drb/temperature": "Temperature T",
    "drb/energy": "Energy E",
    "drb/delta": "Energy change ΔE",
    "tdc/f": "Constraint weight f",
}
# From the palettes of Okabe and Ito and of Paul Tol. Markers and dashes repeat what the colours say.
ALGORITHM_LOOKS = {
    "drb_tdc": ("#D55E00", "o"),
    "awac": ("#0072B2", "s"),
    "iql": ("#009E73", "^"),
    "pex": ("#CC79A7", "D"),
    "td3_bc": ("#E69F00", "v"),
    "rlpd": ("#56B4E9", "P"),
    "drb_tdc_ensemble": ("#000000", "*"),
    "sac": ("#332288", "X"),
    "td3": ("#999933", "<"),
    "ddpg": ("#888888", ">"),
}
ABLATION_LOOKS = {
    ("drb_tdc", "no_drb"): ("#004488", "--", "h"),
    ("drb_tdc", "no_tdc"): ("#882255", "-.", "p"),
    ("drb_tdc", "eq5"): ("#117733", ":", "H"),
    ("drb_tdc", "no_drb+no_tdc"): ("#44AA99", ":", "d"),
}


def in_panel_order(traces: Iterable[str]) -> list[str]:
    keys = set(traces)
    return [key for key in TRACE_TITLES if key in keys] + sorted(keys - TRACE_TITLES.keys())


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def slugify(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60]


def tell_apart(names: Sequence[str], settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """A label for each name. Where equal names have different settings, those follow in brackets."""
    variants: dict[str, dict[str, Mapping[str, Any]]] = defaultdict(dict)
    for name, values in zip(names, settings, strict=True):
        variants[printable(name)][digest(values)] = values
    labels = {}
    for name, group in variants.items():
        keys = sorted({key for values in group.values() for key in values})
        differing = [key for key in keys if len({digest(v.get(key)) for v in group.values()}) > 1]
        # An online setting follows the offline one, so where the two agree only the offline one is shown.
        twins = {key: key.replace("algo.online.", "algo.offline.") for key in differing}
        shown = [
            key
            for key, twin in twins.items()
            if key == twin or any(v.get(key) != v.get(twin) for v in group.values())
        ]
        for key, values in group.items():
            said = [f"{k.removeprefix('algo.')}={values[k]}" for k in shown if values.get(k) is not None]
            text = printable(", ".join(said))
            labels[name, key] = f"{name} [{text}]" if text else name
        for key in group:
            # A long or ambiguous label becomes a hash. The page lists the settings behind each label.
            same = [other for other in group if labels[name, other] == labels[name, key]]
            if len(same) > 1 or len(labels[name, key]) > len(name) + 60:
                labels |= {(name, other): f"{name} [{other[:6]}]" for other in same}
    return [labels[printable(name), digest(values)] for name, values in zip(names, settings, strict=True)]
