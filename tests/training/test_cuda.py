"""The whole trainer on a GPU."""

import pytest
import torch

from tests.training import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

LONG_ENOUGH_TO_CAPTURE = (
    "device=cuda",
    "capture=true",
    "seed=[0,1]",
    "offline.steps=120",
    "checkpoint.every=1000",
    "workers=0",
)


@pytest.mark.parametrize("algo", tiny.ALGOS)
def test_graphs_equal_eager_execution_also_after_a_resume(tmp_path, monkeypatch, algo):
    def train(out, *more):
        monkeypatch.setenv("O2O_CACHE", str(tmp_path / f"{out} cache"))
        return tiny.train(tmp_path, *LONG_ENOUGH_TO_CAPTURE, *more, algo=algo, out=out)[1].folder

    eager, graphed = train("eager", "capture=false"), train("graphed")
    torch.testing.assert_close(tiny.tensors(graphed), tiny.tensors(eager), rtol=1e-3, atol=1e-4)
    train("resumed", "online.steps=20")
    tiny.assert_same_state(train("resumed"), graphed)
