"""Copy the tables and figures of `o2o report` into the docs. Run it from the checkout.

    python experiments/refresh_results.py [--no-figures]

A block from `<!-- Title -->` to `<!-- end -->` gets the section with that title from the report of the last
`o2o report experiments/...` command above it. `<!-- Title: name -->` is a figure, kept as figures/name.png.
"""

import argparse
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from o2o.cli import app
from o2o.system.console import stdout

DOCS = Path("docs")
PAGES = [DOCS / f"{name}.md" for name in ("results", "drb-tdc-plus", "little-data", "offline-baselines")]
COMMAND = r"^o2o (?P<command>report experiments/[^\n]*)"
BLOCK = r"^(?P<opening><!-- (?P<title>[^:\n]+)(: (?P<figure>[\w-]+))? -->)\n.*?^<!-- end -->"


def refreshed(text: str, scratch: Path, figures: bool) -> str:
    def replace(match: re.Match[str]) -> str:
        if match["command"]:
            options = ["--out", str(scratch), *([] if figures else ["--no-figures"])]
            with stdout.capture():
                app([*shlex.split(match["command"]), *options], standalone_mode=False)
            return match[0]
        if match["figure"] and not figures:
            return match[0]
        report = (scratch / "report.md").read_text(encoding="utf-8")
        _, after = report.split(f"### {match['title']}\n")
        section = after.split("\n#")[0].strip()
        if match["figure"]:
            image, caption = section.split("\n\n")
            kept = f"figures/{match['figure']}.png"
            shutil.copy(scratch / image.removeprefix("![](").removesuffix(")"), DOCS / kept)
            section = f"![{match['title']}]({kept})\n\n{caption}"
        shown, caption = section.rsplit("\n\n", 1)
        return f"{match['opening']}\n{shown}\n\n<sub>{caption}</sub>\n<!-- end -->"

    return re.sub(f"{COMMAND}|{BLOCK}", replace, text, flags=re.MULTILINE | re.DOTALL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-figures", action="store_true")
    figures = not parser.parse_args().no_figures
    for page in PAGES:
        with tempfile.TemporaryDirectory() as scratch:
            text = refreshed(page.read_text(encoding="utf-8"), Path(scratch), figures)
        page.write_text(text, encoding="utf-8")
