"""The window kernel against each pool's PyTorch version."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from poolbench.objectives.classification import CLASSIFICATION
from poolbench.pooling.arguments import windows
from poolbench.pooling.registry import POOLS
from poolbench.pooling.shared_positions import link_pools
from poolbench.pooling.window import cpu
from poolbench.training.cost import peak_step_bytes

FUSED = [("soft", {}), ("mixed", {"share": 0.3}), ("stochastic", {}), ("s3", {})]
FUSED += [("fractional", {}), ("seam-max", {}), ("aps", {}), ("aps", {"p": 1.5})]
FUSED += [("lp", {"p": p}) for p in (1, 1.5, 2, 40)] + [("blur", {"taps": n}) for n in (1, 3, 4)]
FUSED += [("blur", {"taps": 7}), ("blur", {"edge": "rescale"}), ("s3", {"grid": None})]
every_pool = pytest.mark.parametrize(("name", "options"), FUSED, ids=str)


@pytest.fixture(autouse=True)
def few_compilations(request, monkeypatch):
    if "unrolled" not in request.node.name:
        monkeypatch.setattr(cpu, "UNROLLED", 0)


def both(name, options, sizes, training=True):
    return [POOLS[name].create(1, sizes, options, ref).train(training) for ref in (False, True)]


def results(layer, x):
    torch.manual_seed(0)
    x = x.detach().requires_grad_()
    out = layer(x)
    grad = torch.arange(out.numel()).cos().view(out.shape).to(out.dtype)
    return [out, *torch.autograd.grad(out, [x, *layer.parameters()], grad)]


def maps(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@st.composite
def geometries(draw):
    kernel, stride = (draw(st.tuples(st.integers(1, 5), st.integers(1, 5))) for _ in range(2))
    padding = tuple(draw(st.integers(0, side // 2)) for side in kernel)
    sides = [draw(st.integers(side, side + 9)) for side in kernel]
    shape = (draw(st.integers(1, 3)), draw(st.sampled_from([1, 5, 17, 35])), *sides)
    return shape, windows(kernel, stride, padding, draw(st.booleans()))


@every_pool
@settings(max_examples=40)
@given(geometries(), st.booleans(), st.booleans(), st.booleans())
def test_equals_the_pytorch_version(name, options, geometry, training, ties, channels_last):
    shape, sizes = geometry
    if name in ("fractional", "seam-max"):  # which cannot enlarge a map
        sizes = sizes._replace(padding=(0, 0))
    x = (2 * maps(*shape)).round().relu() if ties else 3 * maps(*shape)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    actual, expected = (results(layer, x) for layer in both(name, options, sizes, training))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert actual[0].stride() == expected[0].stride() or 1 in actual[0].shape


@pytest.mark.parametrize("name", ["soft", "lp", "mixed", "stochastic", "blur", "s3"])
@pytest.mark.parametrize("sizes", [windows(2), windows(3, 2, 1)], ids=str)
def test_unrolled_kernel_equals_the_pytorch_version(name, sizes):
    x = maps(3, 24, 33, 30).relu().contiguous(memory_format=torch.channels_last)
    actual, expected = (results(layer, x) for layer in both(name, {}, sizes))
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("name", "options"), [p for p in FUSED if p[0] != "seam-max"], ids=str)
@pytest.mark.parametrize("training", [True, False])
def test_nan_shows_in_its_own_windows_and_large_values_stay_finite(name, options, training):
    x = maps(2, 3, 12, 12) * torch.tensor([1e-30, 1, 1e30])[:, None, None]
    x[0, :, 4, 5] = torch.nan
    actual, expected = (results(layer, x) for layer in both(name, options, windows(3), training))
    assert actual[1][1].isfinite().all()
    if options != {"taps": 4}:  # whose PyTorch version multiplies a NaN by a weight of 0
        assert torch.equal(actual[0].isnan(), expected[0].isnan())
    scale = x[1].abs().amax((1, 2), keepdim=True)
    torch.testing.assert_close(actual[0][1] / scale, expected[0][1] / scale)


@pytest.mark.parametrize("name", ["soft", "mixed", "blur"])
def test_bfloat16_is_rounded_once(name):
    x = maps(2, 5, 9, 9).bfloat16()
    actual, expected = (results(layer, x) for layer in both(name, {}, windows(3, 2, 1)))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=2**-7)


@given(geometries())
@settings(max_examples=40)
def test_strided_pooling_equals_its_slices(geometry):
    pool, x = POOLS["strided"].create(1, geometry[1], {}), maps(*geometry[0])
    actual = results(pool, x.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(actual, results(pool, x))


def test_an_infinity_at_the_edge_stays_one_in_the_blur():
    x = maps(1, 3, 8, 8)
    x[0, 0, 0, 0] = torch.inf
    actual, expected = (pool(x) for pool in both("blur", {}, windows(2)))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", ["soft", "mixed", "lp"])
def test_second_derivatives_and_batched_gradients_come_from_the_pytorch_version(name):
    def derivatives(layer):
        x = maps(1, 3, 6, 6).requires_grad_()
        [slope] = torch.autograd.grad(layer(x).square().sum(), x, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), [x, *layer.parameters()])
        return *second, torch.autograd.functional.jacobian(layer, x, vectorize=True)

    actual, expected = map(derivatives, both(name, {}, windows(2)))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_the_kernel_runs_by_default_and_also_while_memory_is_counted(monkeypatch):
    calls, run = [], cpu.run
    monkeypatch.setattr(cpu, "run", lambda *args: calls.append(args[0].formula) or run(*args))

    def peak_bytes(pool):
        network = torch.nn.Sequential(torch.nn.Conv2d(1, 5, 1), pool, torch.nn.Flatten())
        network.objective = CLASSIFICATION
        return peak_step_bytes(network, maps(4, 1, 16, 16), torch.zeros(4).long(), "fp32")

    fused, reference = map(peak_bytes, both("soft", {}, windows(2)))
    assert calls == ["soft", "soft"] and fused < reference


def test_stochastic_pooling_draws_in_proportion_to_the_values():
    x = torch.tensor([[0.0, 1], [3, 4]]).expand(2000, 5, 2, 2)
    torch.manual_seed(0)
    drawn = both("stochastic", {}, windows(2))[0](x).flatten().long()
    np.testing.assert_allclose(
        drawn.bincount() / len(drawn), [0, 1 / 8, 0, 3 / 8, 1 / 2], atol=0.015
    )


@pytest.mark.parametrize("name", ["mixed", "blur", "fractional"])
def test_a_hook_may_change_the_layout_of_what_is_saved(name):
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().contiguous(), lambda t: t):
        actual, expected = (results(pool, maps(2, 3, 6, 6)) for pool in both(name, {}, windows(2)))
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def test_a_parameter_on_another_device_is_an_error():
    with pytest.raises(RuntimeError, match="meta"):
        both("mixed", {}, windows(2))[0].to("meta")(maps(2, 3, 6, 6))


@pytest.mark.parametrize("name", ["fractional", "s3", "seam", "seam-max"])
def test_linked_pools_refuse_maps_of_different_sizes(name):
    link_pools(pools := [POOLS[name].create(3, windows(2), {}) for _ in range(2)])
    pools[0](maps(2, 3, 20, 20))
    with pytest.raises(RuntimeError, match=r"maps of \(16, 16\).*got \(20, 20\)"):
        pools[1](maps(2, 3, 16, 16))
