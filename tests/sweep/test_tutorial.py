"""docs/tutorial.md, followed from top to bottom at a tiny budget."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from o2o.cli import app
from tests.sweep.commands import QUIET, call, results, statuses

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
TINY = [*QUIET, "data.rows=300", "algo.offline.hidden=[8]", "env.max_episode_steps=3", "workers=0"]
TINY += ["offline.steps=4", "eval.offline_every=2", "online.steps=4", "eval.every=2", "capture=false"]


def distances(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [row["loose/distance"] for row in rows if "loose/distance" in row]


@pytest.mark.slow
def test_the_tutorial(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    printed, commands = [], []

    def run(words):
        sys.modules.pop("loose", None)  # each command is a new process to a reader
        return call(*(word.replace("tune.trials=8", "tune.trials=2") for word in words[3:]), *TINY)

    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        if language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            Path("mine/loose.py").write_text(Path("mine/loose.py").read_text().replace(old, new))
            assert run(commands[-1]) == 1 and "loose.py" in capsys.readouterr().err
        elif language != "bash":
            path = Path(text.split()[1])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        for line in text.replace("\\\n", "").splitlines() if language == "bash" else ():
            commands.append(shlex.split(line))
            if commands[-1][0] == "o2o":
                done = CliRunner().invoke(app, commands[-1][1:], catch_exceptions=False)
                assert done.exit_code == 0, done.output
                printed.append(done.output)
            else:
                assert run(commands[-1]) == 0
                printed.append("".join(capsys.readouterr()))

    _, rerun, search, status, _, baseline, report = printed
    (before,), (after,) = results("runs/.replaced"), results()
    assert distances(before) != distances(after) and "from the cache: 1 of 1" in rerun
    best = re.search(r"^python -m o2o.run .*algo.online.(hold=\S+)", search, re.MULTILINE)
    assert best[1] in status and "4 runs: 4 finished" in status
    assert statuses("final") == ["finished"] * 6 and "from the cache: 3 of 3" in baseline
    (figure,) = Path("report").glob("*/both-phases.pdf")
    table = figure.with_name("final.tex").read_text()
    assert table.index("TD3+BC") < table.index("Loose hold (ours)") and "Loose hold (ours)" in report
    assert list(figure.parent.glob("traces-*.pdf"))
