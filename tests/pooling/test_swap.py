"""Finding a network's sites, and putting pools there."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from pooling.cases import assert_same
from torch import nn

from poolbench.pooling import (
    RegularizedPool2d,
    SeamPool2d,
    create_pool,
    find_sites,
    register,
    replace_sites,
    swap,
)
from poolbench.pooling.swapping import parse_pool

MOVING = ["seam", "seam-max", "s3", "fractional", "aps"]


class Net(nn.Module):
    """A stem, and then `body(self, x)` with these layers."""

    def __init__(self, body, **layers):
        super().__init__()
        self.body, self.stem = body, nn.Conv2d(3, 4, 1)
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.body(self, self.stem(x))


def images(size=12):
    return torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))


def chain(*layers):
    return nn.Sequential(nn.Conv2d(3, 4, 1), *layers)


def strided(kernel=3, channels=4):
    return nn.Conv2d(4, channels, kernel, 2, kernel // 2)


def difference(net, x):
    return net.left(x) - net.right(x)


def two_branches(left=None, right=None):
    return Net(difference, left=left or nn.MaxPool2d(2), right=right or nn.MaxPool2d(2))


def reasons(sites):
    return {other.name: other.reason for other in sites.left_alone}


@pytest.fixture
def model():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1),
        nn.BatchNorm2d(4),
        nn.MaxPool2d((3, 2), 2, (1, 0), ceil_mode=True),
        nn.Dropout(),
        strided(channels=6),
        nn.MaxPool2d(3, 1, 1),
        nn.AvgPool2d(3),
    )


def test_a_site_tells_its_kind_shapes_and_windows(model):
    pool, stride = sites = find_sites(model, images(20), "all")
    assert (pool.name, pool.kind, pool.channels) == ("2", "pool", 4)
    assert (pool.input_shape, pool.output_shape) == ((2, 4, 10, 10), (2, 4, 6, 5))
    assert pool.windows == ((3, 2), (2, 2), (1, 0), True)
    assert (stride.name, stride.kind, stride.output_shape) == ("4", "stride", (2, 6, 3, 3))
    assert stride.windows == ((3, 3), (2, 2), (1, 1), False)
    assert reasons(sites) == {"0": "it reads the image", "6": "it is global pooling"}
    assert pickle.loads(pickle.dumps(sites)) == sites


@pytest.mark.parametrize(
    ("selection", "names"),
    [("pools", ["2"]), ("strides", ["4"]), (["4"], ["4"]), (["6", "0"], ["0", "6"])],
)
def test_what_is_not_selected_is_listed(model, selection, names):
    sites = find_sites(model, images(20), selection)
    assert [site.name for site in sites] == names
    assert sorted([*names, *reasons(sites)]) == ["0", "2", "4", "6"]


def test_the_model_and_the_random_state_are_unchanged(model):
    register("drawing")(
        lambda channels, kernel, stride: nn.Conv2d(channels, channels, kernel, stride)
    )
    before, state, x = copy.deepcopy(model), torch.get_rng_state(), images(20)
    swap(model, "drawing", x, "all")
    assert torch.equal(torch.get_rng_state(), state)
    assert repr(model) == repr(before) and model.training
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert_same(model.eval()(x), before.eval()(x))


def test_checkpoints_load_both_ways(model):
    new = swap(model, "mixed", images(20), "all")
    assert new.load_state_dict(model.state_dict(), strict=False).missing_keys == [
        "2.share",
        "4.pool.share",
    ]
    new = swap(model, "blur", images(20), "all")
    torch.testing.assert_close(new.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_convolution_becomes_the_pool_and_itself_at_stride_one():
    model, x = chain(strided(5)), images(11)
    pooled = F.max_pool2d(model[0](x), 3, 2, 1)
    expected = F.conv2d(pooled, model[1].weight, model[1].bias, padding=2)
    assert_same(swap(model, "max", x, "strides")(x), expected)


@pytest.mark.parametrize("training", [False, True])
def test_new_pools_get_the_device_dtype_and_mode(model, training):
    model.to("meta", torch.float64).train(training)
    new = swap(model, "lip", images(20).to("meta", torch.float64), "all")
    assert {(p.device.type, p.dtype) for p in new.parameters()} == {("meta", torch.float64)}
    assert {module.training for module in new.modules()} == {training}


def test_the_model_itself_may_be_the_site():
    new = swap(nn.MaxPool2d(2), "mixed,share=1", images().double())
    assert new.share.dtype == torch.float64
    torch.testing.assert_close(new(images().double()), F.max_pool2d(images().double(), 2))


def test_a_layer_that_runs_twice_gets_a_pool_for_each_number_of_channels():
    pool = nn.MaxPool2d(2)
    model = chain(pool, nn.Conv2d(4, 6, 1), pool)
    assert [site.channels for site in find_sites(model, images(), ["3"])] == [4, 6]
    new = swap(model, "conv", images())
    assert new[1] is new[3]
    average = chain(nn.AvgPool2d(2), nn.Conv2d(4, 6, 1), nn.AvgPool2d(2))
    average.load_state_dict(model.state_dict())
    torch.testing.assert_close(torch.fx.symbolic_trace(new)(images()), average(images()))


@pytest.mark.parametrize("pool", ["avg", "blur", "regularized", "soft"])
def test_a_pool_of_stride_one_is_replaced_by_its_name(pool):
    def sppf(net, x):
        once = net.pool(x)
        return torch.cat([x, once, net.pool(once)], 1)

    model = Net(sppf, pool=nn.MaxPool2d(5, 1, 2))
    maps, alone = model.stem(images()), create_pool(pool, 4, 5, 1, padding=2)
    expected = torch.cat([maps, alone(maps), alone(alone(maps))], 1)
    assert_same(swap(model, pool, images(), ["pool"])(images()), expected)


def test_the_last_of_several_equal_pools_is_not_global():
    assert len(find_sites(chain(nn.AvgPool2d(3), nn.AvgPool2d(3)), images(9))) == 2


class OwnForward(nn.MaxPool2d):
    def forward(self, x):
        return -super().forward(-x)


@pytest.mark.parametrize(
    ("layer", "call", "name", "reason"),
    [
        (nn.MaxPool2d(2, dilation=2), None, "other", "dilated"),
        (nn.MaxPool2d(2), lambda n, x: n.other(input=x), "other", "with keywords"),
        (nn.MaxPool2d(2), lambda n, x: x, "other", "does not run"),
        (OwnForward(2), None, "other", "own forward"),
        (nn.Conv2d(4, 4, 3, 2), None, "other", "not padded"),
        (nn.Conv2d(4, 4, 2, 2), None, "other", "not padded"),
        (nn.Conv2d(4, 4, 4, 2, 1), None, "other", "not padded"),
        (nn.Conv2d(4, 4, 3, (2, 1), 1), None, "other", "stride is (2, 1)"),
        (nn.LPPool2d(2, 2), None, "other", "LPPool2d downsamples in its forward, with lp_pool2d"),
        (nn.AdaptiveMaxPool2d(3), None, "other", "AdaptiveMaxPool2d"),
        (RegularizedPool2d(2, backend="reference"), None, "other", "is a RegularizedPool2d"),
        (None, lambda n, x: F.max_pool2d(x, 2), "", "max_pool2d"),
        (None, lambda n, x: F.conv2d(x, torch.ones(1, 4, 1, 1), stride=2), "", "conv2d"),
        (None, lambda n, x: F.interpolate(x, scale_factor=0.5), "", "interpolate"),
        (None, lambda n, x: x[:, :, ::2, ::2], "", "a slice"),
    ],
)
def test_what_cannot_be_replaced_is_listed_with_the_reason(layer, call, name, reason):
    call = call or (lambda net, x: net.other(x))
    model = Net(lambda net, x: call(net, net.pool(x)), pool=nn.MaxPool2d(2), other=layer)
    sites = find_sites(model, images(), "all")
    assert [site.name for site in sites] == ["pool"]
    [other] = sites.left_alone
    assert other.name == name and reason in other.reason


@pytest.mark.parametrize(
    ("model", "pool", "sites", "message"),
    [
        (chain(strided()), "max", "pools", 'Use sites="strides", which finds 1'),
        (chain(nn.MaxPool2d(2)), "max", "strides", 'Use sites="pools"'),
        (chain(nn.Conv2d(4, 4, 2, 2)), "max", "all", "(?s)finds any.*1 .*not padded"),
        (chain(), "max", "all", "does not seem to downsample"),
        (chain(strided()), "max", "1", "sites must be"),
        (chain(strided()), "max", [], "sites must be"),
        (chain(strided()), "max", ["2"], "no module '2'. Those with a stride are 1"),
        (chain(strided()), "max", ["0"], "0 cannot be replaced: it is no 2D pooling layer"),
        (
            nn.Sequential(nn.Flatten(2), nn.MaxPool1d(2)),
            "max",
            "all",
            "1 .*MaxPool1d is for 1D data",
        ),
        (
            nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 3, 3, 2)),
            "max",
            "all",
            "Conv1d is for 1D data",
        ),
        (nn.Sequential(nn.Unflatten(1, (1, 3)), nn.MaxPool3d(2)), "max", "all", "is for 3D data"),
        (chain(nn.MaxPool2d(2, dilation=2)), "max", ["1"], "1 cannot be replaced: it is dilated"),
        (nn.Conv2d(5, 4, 1), "max", "all", r"fails on the example of shape \(2, 3, 12, 12\)"),
        (chain(strided()), "maks", "all", "not a pool"),
        (chain(strided()), "max,avg", "all", "must be one pool"),
        (chain(strided()), "max,kernel=2", "all", "each site sets that"),
        (chain(strided()), "lp,p=2,p=3", "all", "p twice"),
        (chain(strided()), "lp,q=2", "all", "no option q"),
        (chain(strided()), "regularized,window=4", "all", "at 1: window must be odd"),
        (chain(strided()), "small", "all", r"must return \(2, 4, 6, 6\)"),
        (chain(strided()), "text", "all", "must be an nn.Module, not str"),
        (chain(strided()), "needy", "all", "needs a value for its option top"),
    ],
)
def test_mistakes_are_named(model, pool, sites, message):
    register("small")(lambda channels, kernel, stride: nn.AdaptiveAvgPool2d(1))
    register("text")(lambda channels, kernel, stride: "max")
    register("needy")(lambda channels, kernel, stride, top: nn.MaxPool2d(kernel, stride))
    with pytest.raises(ValueError, match=message):
        swap(model, pool, images(), sites)


def test_options_are_read_as_on_the_command_line():
    name, options = parse_pool(' mine, a=5,b=1e-3, c=True,d=null,e=bior2.2,f="7" ')
    assert name == "mine"
    assert repr(options) == repr(
        {"a": 5, "b": 0.001, "c": True, "d": None, "e": "bior2.2", "f": "7"}
    )


def test_a_function_may_build_each_pool(model):
    sites = find_sites(model, images(20), "all")
    swapped = replace_sites(model, sites, lambda site: create_pool("conv", site.channels, 2))
    assert swapped.pools == (swapped.model[2], swapped.model[4].pool)


@pytest.mark.parametrize("pool", MOVING)
def test_parallel_sites_pick_the_same_positions(pool):
    def both(net, x):
        # Each pixel holds its own number. Only the left branch also gets values that vary.
        numbers = torch.arange(144.0).view(12, 12) + 0 * x
        return net.left(numbers + x / 16) - net.right(numbers)

    torch.manual_seed(0)
    convolution = strided(1)
    convolution.load_state_dict({"weight": torch.eye(4).view(4, 4, 1, 1), "bias": torch.zeros(4)})
    new = swap(Net(both, left=nn.MaxPool2d(3, 2, 1), right=convolution), pool, images(), "all")
    for twin in new, new, copy.deepcopy(new):
        assert twin(images()).abs().max() < 0.5


@pytest.mark.parametrize("pool", MOVING)
def test_the_second_site_does_not_choose_for_itself(pool):
    def both(net, x):
        return net.left(x), net.right(x.flip(2, 3))

    new = swap(Net(both, left=nn.MaxPool2d(2), right=nn.MaxPool2d(2)), pool, images())
    torch.manual_seed(0)
    left, right = new(images())
    torch.manual_seed(0)
    maps, alone = new.stem(images()), create_pool(pool, 4, 2)
    assert_same(left, alone(maps))
    assert not torch.equal(right, alone(maps.flip(2, 3)))
    with pytest.raises(RuntimeError, match="parallel branch, which has not run"):
        new.right(maps)


@pytest.mark.parametrize("pool", ["seam", "aps"])
def test_shared_positions_survive_copies_tracing_and_threads(pool):
    x = images()
    new = swap(two_branches(strided(3), strided(1)), pool, x, "all").eval()
    torch.compiler.reset()
    twins = [
        pickle.loads(pickle.dumps(new)),
        torch.fx.symbolic_trace(new),
        torch.compile(new, fullgraph=True, backend="aot_eager"),
        torch.export.export(new, (x,)).module(),
    ]
    for twin in twins:
        for other in x.flip(2), x.flip(3):
            assert_same(twin(other), new(other))

    maps = new.stem(x)
    new.left(maps)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(new, x.flip(2)).result()
    right = new.right(maps)
    assert_same(new.left(maps) - right, new(x))


def test_shared_positions_survive_checkpointing():
    new = swap(two_branches(strided(3), strided(1)), "s3", images(), "all")
    gradients = []
    for call in new, lambda x: torch.utils.checkpoint.checkpoint(new, x, use_reentrant=False):
        torch.manual_seed(0)
        gradients.append(torch.autograd.grad(call(images()).sum(), list(new.parameters())))
    torch.testing.assert_close(*gradients)


def test_pools_that_use_only_the_size_share_across_kernels():
    new = swap(two_branches(nn.MaxPool2d(3, 2, 1)), "fractional", images())
    assert not new(images()).any()


class OwnSeams(SeamPool2d):
    def forward(self, x):
        return super().forward(x.flip(3))


def upsampled(net, x):
    return x + F.interpolate(net.pool(x), scale_factor=2)


@pytest.mark.parametrize(
    ("model", "pool", "message"),
    [
        (two_branches(right=strided()), "seam", "at left: .* in right, and that is not replaced"),
        (two_branches(right=nn.AvgPool2d(3, 2, 1)), "aps", "differ in kernel"),
        (two_branches(), "plugin", "no way to share"),
        (
            Net(lambda net, x: torch.cat([x[..., ::2, ::2], net.pool(x)], 1), pool=nn.MaxPool2d(2)),
            "s3",
            "at pool: .* in the model, and that is not replaced",
        ),
        (
            Net(lambda net, x: net.pool(x) + net.pool(-x), pool=nn.MaxPool2d(2)),
            "seam",
            "called more than once",
        ),
        (
            two_branches(nn.Sequential(nn.MaxPool2d(2), nn.MaxPool2d(2)), nn.MaxPool2d(4)),
            "seam",
            "sizes on the way differ",
        ),
        (Net(upsampled, pool=nn.MaxPool2d(2)), "fractional", "a branch that bypasses it"),
    ],
)
def test_branches_that_would_not_line_up_are_refused(model, pool, message):
    register("plugin")(lambda channels, kernel, stride: OwnSeams(kernel, stride))
    with pytest.raises(ValueError, match=message):
        swap(model, pool, images())
    assert swap(model, "blur", images())(images()).shape == model(images()).shape


def test_a_global_summary_of_another_branch_needs_no_lining_up():
    model = Net(lambda net, x: net.pool(x) * x.mean((2, 3), keepdim=True), pool=nn.MaxPool2d(2))
    assert swap(model, "seam", images())(images()).shape == (2, 4, 6, 6)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("pool", ["regularized", "lip", *MOVING])
def test_a_network_on_a_gpu_swaps_and_trains(pool):
    x = images().cuda()
    new = swap(two_branches(strided(3), strided(1)).cuda(), pool, x, "all")
    new(x).square().sum().backward()
    assert all(p.is_cuda and p.grad.isfinite().all() for p in new.parameters())
