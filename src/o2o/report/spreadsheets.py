"""CSV files in which text that a spreadsheet would run as a formula gets a leading quote."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")  # the quote too, so that reading can undo the guard


def to_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writerow({column: _guard(column) for column in columns})
    writer.writerows({key: _guard(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a file that `to_csv` wrote, without their empty cells."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            {key.removeprefix("'"): value.removeprefix("'") for key, value in row.items() if key and value}
            for row in csv.DictReader(file)
        ]


def _guard(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value
