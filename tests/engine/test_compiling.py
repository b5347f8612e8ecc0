import os

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from o2o.engine import compiling
from o2o.engine.tracing import trace

SIZES = st.sampled_from([1, 2, 16])


@pytest.mark.slow
@given(networks=st.integers(1, 2), rows=st.sampled_from([1, 5, 272]), n_in=SIZES, n_out=SIZES)
def test_a_trace_with_rewritten_products_and_sums_gives_the_same_numbers(networks, rows, n_in, n_out):
    generator = torch.Generator().manual_seed(0)
    x, flat = (
        torch.randn(*shape, generator=generator, dtype=torch.float64, requires_grad=True)
        for shape in ((networks, rows, n_in), (networks, (n_in + 1) * n_out))
    )
    results = [torch.zeros_like(each).detach() for each in (x, flat)]

    def work():
        weight, bias = flat.view(networks, n_in + 1, n_out).split([n_in, 1], 1)
        gradients = torch.autograd.grad(torch.baddbmm(bias, x, weight).sin().sum(), [x, flat])
        for result, gradient in zip(results, gradients, strict=True):
            result.copy_(gradient)

    traced = trace(work, compiling.DECOMPOSITIONS)
    x.detach().mul_(2)  # so that the trace must read its inputs again
    traced.graph(*traced.inputs)
    got = [result.clone() for result in results]
    work()
    torch.testing.assert_close(got, results)


@pytest.mark.parametrize(("name", "used"), [("plain", True), ("with space", False), ("file/inside", False)])
def test_code_is_cached_only_where_the_compiler_can_work(tmp_path, monkeypatch, name, used):
    (tmp_path / "file").touch()
    monkeypatch.setenv("O2O_CACHE", str(tmp_path / name))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "torch's own")
    monkeypatch.setattr(compiling, "_USERS_CACHE", None)
    compiling.use_cache.__wrapped__()
    assert os.environ["TORCHINDUCTOR_CACHE_DIR"].startswith(str(tmp_path / name / "compiled")) == used
