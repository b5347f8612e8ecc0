"""Labels for columns, rows and files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from o2o.config.identity import digest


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
