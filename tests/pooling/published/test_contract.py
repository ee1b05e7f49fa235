"""What every published pool promises, whatever its formula."""

import pytest
import torch
import torch.nn.functional as F

from poolbench.models.pool_validation import check_against_reference
from poolbench.models.pools import resolve_pools
from poolbench.pooling.arguments import windows
from poolbench.pooling.published import fused
from poolbench.pooling.registry import POOLS, RESERVED_NAMES

PUBLISHED = [name for name in POOLS if name not in RESERVED_NAMES]
LAYOUTS = [torch.contiguous_format, torch.channels_last]
# Height, width, kernel and stride.
GEOMETRIES = [(6, 6, 2, 2), (11, 8, 3, 3), (7, 10, 3, 2), (9, 6, 4, 1), (11, 9, 2, 5)]
GEOMETRIES += [(5, 4, 1, 1), (5, 4, 1, 3), (3, 3, 3, 3), (3, 7, 3, 20), (1, 1, 1, 1)]
GEOMETRIES += [(9, 8, (3, 2), (3, 2)), (9, 8, (1, 4), (2, 1))]


def build(name, kernel=3, stride=2, channels=3, fast=False, padding=0):
    """Away from its initial weights, and without kernels that would have to compile."""
    layer = POOLS[name].create(channels, windows(kernel, stride, padding), {}, reference=not fast)
    torch.manual_seed(0)
    for parameter in layer.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    return layer


def maps(*shape, layout=torch.contiguous_format):
    x = torch.randn(shape or (2, 3, 9, 8), generator=torch.Generator().manual_seed(1))
    return x.contiguous(memory_format=layout)


def value_and_gradients(layer, x, seed=0):
    torch.manual_seed(seed)
    x = x.detach().requires_grad_()
    out = layer(x)
    grad = torch.arange(out.numel(), device=out.device).cos().view(out.shape).to(out.dtype)
    return [out, *torch.autograd.grad(out, [x, *layer.parameters()], grad)]


@pytest.fixture(params=PUBLISHED)
def name(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["train", "eval"])
def training(request):
    return request.param


def test_all_are_registered():
    names = "mixed stochastic fractional s3 lp soft blur lip seam-max regularized-adaptive"
    names += " conv aps wavelet spectral"
    assert set(PUBLISHED) == set(names.split())


def test_stands_in_for_max_pooling_in_either_layout(name, training):
    for height, width, kernel, stride in GEOMETRIES:
        layer = build(name, kernel, stride).train(training)
        results = []
        for layout in LAYOUTS:
            x = maps(2, 3, height, width, layout=layout)
            results.append(value_and_gradients(layer, x))
            out, expected = results[-1][0], F.max_pool2d(x, kernel, stride)
            assert out.shape == expected.shape and out.is_contiguous(memory_format=layout)
        if not (name == "stochastic" and training):  # which draws in memory order
            torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


def test_takes_one_image_or_none(name, training):
    layer = build(name).train(training)
    assert layer(maps(3, 9, 8)).shape == (3, 4, 3)
    assert layer(maps(0, 3, 9, 8)).shape == (0, 3, 4, 3)
    with pytest.raises(ValueError, match="larger than the 2x8 map"):
        layer(maps(1, 3, 2, 8))


@pytest.mark.parametrize("level", [0.0, 2.5, -2.5])
def test_keeps_a_flat_map_flat_up_to_its_edges(name, training, level):
    # conv does so only until it learns.
    layer = POOLS[name].create(3, windows(3, 2), {}) if name == "conv" else build(name)
    out = layer.train(training)(torch.full((1, 3, 9, 8), level))
    torch.testing.assert_close(out, torch.full_like(out, abs(level) if name == "lp" else level))


def test_stays_finite(name, training):
    sparse = (maps() - 1).relu()
    assert (F.max_pool2d(sparse, 3, 2) == 0).any()
    large = 1e12 if name == "lip" else 1e30  # its weights' true gradient grows with the square
    for x in [sparse, sparse * 0, sparse * 1e-30, -maps().abs(), maps() * 100, maps() * large]:
        results = value_and_gradients(build(name).train(training), x)
        assert all(result.isfinite().all() for result in results)


def test_shows_a_nan(name, training):
    x = maps(1, 3, 4, 4)
    x[:, 0] = torch.nan
    assert build(name, 2, 2).train(training)(x)[:, 0].isnan().all()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_works_in_16_bits(name, training, layout):
    x = (maps(layout=layout) * 4).relu().round()
    layer = build(name).train(training)
    expected = value_and_gradients(layer, x)[0]
    with torch.autocast("cpu", torch.bfloat16):
        cast = value_and_gradients(layer, x.bfloat16())
    for results in [cast, value_and_gradients(layer.half(), x.half())]:
        assert results[0].element_size() == 2
        assert all(result.isfinite().all() for result in results)
        torch.testing.assert_close(results[0].float(), expected, atol=0.1, rtol=0.02)


def test_gradients_are_the_slopes(name, training):
    layer = build(name, channels=2).train(training).double()
    names = [name for name, _ in layer.named_parameters()]

    def seeded(x, *parameters):
        torch.default_generator.manual_seed(0)
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), x)

    inputs = [maps(1, 2, 7, 5).double().requires_grad_(), *layer.parameters()]
    assert torch.autograd.gradcheck(seeded, inputs, fast_mode=True)


def test_only_the_random_pools_follow_the_global_seed(name, training):
    layer, x = build(name, 3, 3).train(training), maps(2, 3, 18, 18)
    first, again, other = (value_and_gradients(layer, x, seed)[0] for seed in (0, 0, 1))
    is_random = name == "fractional" or (training and name in ("stochastic", "s3"))
    assert torch.equal(first, again)
    assert torch.equal(first, other) != is_random


def test_reads_no_value(name, training):
    layer = build(name).train(training).to("meta")  # whose tensors raise when they are read
    assert value_and_gradients(layer, maps().to("meta"))[1].shape == maps().shape


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
class TestOnCuda:
    @pytest.fixture(autouse=True)
    def as_in_training(self):
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield

    @pytest.mark.filterwarnings("ignore:Synchronization debug mode")
    @pytest.mark.parametrize("layout", LAYOUTS, ids=str)
    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
    @pytest.mark.parametrize(("stride", "padding"), [(3, 0), (1, 0), (2, 1)])
    def test_repeats_itself_and_never_waits(self, name, training, layout, dtype, stride, padding):
        layer = (
            build(name, 3, stride, channels=16, fast=True, padding=padding).train(training).cuda()
        )
        x = maps(64, 16, 31, 30, layout=layout).relu().to("cuda", dtype)
        with torch.autocast("cuda", torch.bfloat16, enabled=dtype == torch.bfloat16):
            first = value_and_gradients(layer, x)  # which compiles
            torch.cuda.set_sync_debug_mode("error")
            try:
                repeats = [value_and_gradients(layer, x) for _ in range(5)]
            finally:
                torch.cuda.set_sync_debug_mode("default")
        assert first[0].dtype == dtype
        torch.testing.assert_close(repeats, [first] * 5, atol=0, rtol=0)

    @pytest.mark.parametrize("layout", LAYOUTS, ids=str)
    @pytest.mark.parametrize("name", [name for name in PUBLISHED if name != "fractional"])
    def test_evaluates_as_on_a_cpu(self, name, layout):
        x = maps(layout=layout)
        expected = value_and_gradients(build(name).eval(), x)
        actual = value_and_gradients(build(name, fast=True).eval().cuda(), x.cuda())
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("label", ["soft", "stochastic", "lp", "mixed", "blur", "s3"])
def test_without_its_kernel_a_pool_passes_its_check_in_bfloat16(label, monkeypatch):
    """As on a GPU, at the overlapping and padded windows of a ResNet's stem."""
    monkeypatch.setattr(fused, "can_fuse", lambda _: False)
    pool = resolve_pools([label], 3, 2)[0].at(windows(3, 2, 1))
    check_against_reference(pool, torch.empty(4, 64, 32, 32, dtype=torch.bfloat16))
