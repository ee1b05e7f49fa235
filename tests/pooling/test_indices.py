"""`return_indices`, and swapping the pools of a network that unpools."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from poolbench import create_pool, find_sites, register, regularized_pool2d, seam_pool2d, swap
from poolbench.pooling import replace_sites
from poolbench.pooling.arguments import windows
from poolbench.pooling.registry import POOLS
from poolbench.pooling.regularized import cpu
from poolbench.pooling.shared_positions import link_pools

SELECTING = ["max", "strided", "regularized", "seam", "seam-max", "fractional", "aps"]
ABLE = [*SELECTING, "regularized-adaptive"]
GEOMETRIES = [windows(2), windows(3, 2, 1, True), windows((2, 3), (2, 1), (1, 0), True)]


@pytest.fixture(autouse=True)
def one_compilation(monkeypatch):
    monkeypatch.setattr(cpu, "UNROLLED", 0)


def maps():
    return torch.randn(2, 3, 9, 8, generator=torch.Generator().manual_seed(0))


def seeded(pool, x):
    torch.manual_seed(0)
    return pool(x)


def assert_points_at_its_values(x, out, index):
    assert (index.dtype, index.shape, index.stride()) == (torch.int64, out.shape, out.stride())
    assert torch.equal(x.flatten(-2).gather(-1, index.flatten(-2)), out.flatten(-2))


@pytest.mark.parametrize("sizes", GEOMETRIES, ids=str)
@pytest.mark.parametrize("name", SELECTING)
def test_each_output_is_the_element_at_its_index(name, sizes):
    plain = POOLS[name].create(3, sizes, {})
    pool, reference = (POOLS[name].create(3, sizes, {}, r, return_indices=True) for r in (0, 1))
    last = maps().relu().contiguous(memory_format=torch.channels_last)
    for x in maps(), maps()[0], last, last.bfloat16():
        out, index = seeded(pool, x)
        assert_points_at_its_values(x, out, index)
        assert torch.equal(out, seeded(plain, x))
        assert torch.equal(index, seeded(reference, x)[1])
        restored = F.max_unpool2d(out, index, *sizes[:3], output_size=x.shape[-2:])
        assert ((restored == x) | (restored == 0)).all()
    assert pool(maps()[:0])[1].shape == (0, *out.shape[1:])


@pytest.mark.parametrize("name", SELECTING)
def test_the_gradient_goes_to_the_indices(name):
    x = maps().relu().requires_grad_()
    out, index = create_pool(name, 3, 3, 2, padding=1, return_indices=True)(x)
    counts = torch.zeros(2, 3, 72).scatter_add(2, index.flatten(2), torch.ones(2, 3, 20))
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0].flatten(2), counts)


def test_the_functions_and_linked_pools_return_indices():
    x = maps()
    assert_points_at_its_values(x, *seam_pool2d(x, (4, 7), return_indices=True))
    ours = regularized_pool2d(x, 3, 2, padding=1, window=1, return_indices=True)
    assert torch.equal(ours[1], F.max_pool2d(x, 3, 2, 1, return_indices=True)[1])
    link_pools(pools := [create_pool("seam", 3, 2, return_indices=True) for _ in range(2)])
    first, second = pools[0](x[0]), pools[1](x[1])
    assert_points_at_its_values(x[1], *second)
    assert torch.equal(first[1], second[1])


def test_the_adaptive_pool_gives_the_indices_of_each_channels_largest_share():
    pool, x = create_pool("regularized-adaptive", 3, 3, 2, return_indices=True), maps()
    pool.gate.data = 100 * torch.eye(3)
    assert_points_at_its_values(x, *pool(x))


def test_indices_pass_through_fx_and_the_compiler():
    pools = [create_pool(name, 3, 3, 2, padding=1, return_indices=True) for name in ABLE]

    def each(x):
        return [pool(x) for pool in pools]

    expected = seeded(each, maps())
    compiled = torch.compile(each, fullgraph=True, backend="eager")
    torch.testing.assert_close(seeded(compiled, maps()), expected)
    pools[:] = map(torch.fx.symbolic_trace, pools)
    torch.testing.assert_close(seeded(each, maps()), expected)


def test_the_other_pools_name_those_that_can_and_it_is_no_option():
    assert {name for name, entry in POOLS.items() if entry.returns_indices} == set(ABLE)
    assert not any("return_indices" in entry.options for entry in POOLS.values())
    with pytest.raises(ValueError, match=r"blur cannot return indices.*max, strided.*seam"):
        create_pool("blur", 3, 2, return_indices=True)


def test_a_plugins_indices_are_those_of_the_unpadded_input():
    @register("mine")
    def build(channels, kernel, stride, return_indices):
        return nn.MaxPool2d(kernel, stride, return_indices=return_indices)

    assert POOLS["mine"].returns_indices and not POOLS["mine"].options
    pool = create_pool("mine", 3, 3, 2, padding=1, ceil_mode=True, return_indices=True)
    expected = F.max_pool2d(maps(), 3, 2, 1, ceil_mode=True, return_indices=True)
    torch.testing.assert_close(pool(maps()), expected)
    assert isinstance(create_pool("mine", 3, 2)(maps()), torch.Tensor)
    assert swap(SegNet(), "mine", maps())(maps()).shape == maps().shape


class SegNet(nn.Module):
    """Two levels, with a skip connection around each. The inner one may upsample otherwise."""

    def __init__(self, unpools=True):
        super().__init__()
        self.outer, self.inner = (nn.MaxPool2d(2, return_indices=True) for _ in range(2))
        self.conv, self.unpool, self.unpools = nn.Conv2d(3, 3, 1), nn.MaxUnpool2d(2), unpools

    def forward(self, x):
        half, outer = self.outer(x)
        quarter, inner = self.inner(half)
        y = self.conv(quarter)
        y = self.unpool(y, inner) + half if self.unpools else F.interpolate(y, scale_factor=2)
        return self.unpool(y, outer, output_size=x.shape) + x


@pytest.mark.parametrize("name", ABLE)
def test_swap_replaces_pools_that_return_indices(name):
    model = SegNet()
    swapped = swap(model, name, maps())
    assert swapped(maps()).shape == maps().shape
    assert torch.allclose(swapped(maps()), model(maps())) == (name == "max")


def test_swap_refuses_a_pool_without_indices_and_a_grid_that_is_not_moved_back():
    with pytest.raises(ValueError, match="at outer: blur cannot return indices"):
        swap(SegNet(), "blur", maps())
    with pytest.raises(ValueError, match="moves the sampling grid, so it is refused at inner"):
        swap(SegNet(unpools=False), "seam", maps())
    with pytest.raises(ValueError, match=r"outer must return \(output, indices\)"):
        replace_sites(SegNet(), find_sites(SegNet(), maps()), lambda site: nn.MaxPool2d(2))
