"""Padding, `ceil_mode` and rectangular kernels, for every pool."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from pooling.cases import assert_all_same, assert_same, forward_and_backward
from torch import nn

from poolbench.pooling import arguments, create_pool, register, regularized_pool2d, seam_pool2d
from poolbench.pooling.padding import concatenate_edges
from poolbench.pooling.registry import POOLS
from poolbench.pooling.regularized import cpu

LAYOUTS = [torch.contiguous_format, torch.channels_last]
BY_SIZE = ["seam", "seam-max", "fractional", "spectral"]
# Kernel, stride, padding and ceil_mode, and the margins of a 9x8 map: left, right, top, bottom.
GEOMETRIES = [
    ((3, 2, 1, False), (1, 1, 1, 1)),
    ((3, 2, 1, True), (1, 2, 1, 1)),
    ((2, 2, 0, True), (0, 0, 0, 1)),
    ((2, 2, 1, True), (1, 1, 1, 1)),
    (((5, 2), (4, 3), (2, 0), True), (0, 0, 2, 2)),
    (((2, 5), (1, 3), (0, 2), False), (2, 2, 0, 0)),
]


def maps(*shape, layout=torch.contiguous_format):
    x = torch.randn(shape or (2, 3, 9, 8), generator=torch.Generator().manual_seed(0))
    return x.contiguous(memory_format=layout)


def build(name, *geometry):
    return POOLS[name].create(3, arguments.windows(*geometry), {}, reference=True)


def seeded(pool, x):
    torch.manual_seed(0)
    return forward_and_backward(pool, x)


def test_sizes_and_valid_arguments_are_max_poolings():
    for side, kernel, stride, padding, ceil_mode in product(
        range(1, 8), range(1, 6), range(1, 7), range(4), [False, True]
    ):
        try:
            out = F.max_pool2d(torch.ones(1, side, 9), kernel, stride, padding, 1, ceil_mode)
        except RuntimeError:
            with pytest.raises(ValueError, match=r"padding|kernel_size"):
                arguments.windows(kernel, stride, padding, ceil_mode).output_size(side, 9)
            continue
        windows = arguments.windows(kernel, stride, padding, ceil_mode)
        assert windows.output_size(side, 9) == out.shape[1:]
        extended = F.pad(torch.ones(1, side, 9), windows.margins(side, 9))
        assert F.max_pool2d(extended, kernel, stride).shape == out.shape


@pytest.mark.parametrize("backend", ["reference", "numba"])
def test_a_window_of_one_is_max_pooling_on_pytorchs_own_samples(backend, monkeypatch):
    # The 1,440 samples of PyTorch's OpInfo for max_pool2d, whose module takes long to import.
    monkeypatch.setattr(cpu, "UNROLLED", 0)
    inputs = [maps(2, rows, 6) for rows in (3, 6)]
    inputs += [maps(n, 2, rows, 6, layout=f) for n, rows, f in product([1, 2], [3, 6], LAYOUTS)]
    grid = {
        "kernel_size": [3, (3, 2)],
        "stride": [2, None, (2, 1)],
        "ceil_mode": [True, False],
        "padding": [0, 1, (1, 1)],
        "dilation": [1, (1, 2)],
    }
    for x, *values in product(inputs, *grid.values()):
        sizes = dict(zip(grid, values, strict=True))

        def ours(x, sizes=sizes):
            return regularized_pool2d(x, **sizes, window=1, backend=backend)

        if sizes["dilation"] != 1:
            with pytest.raises(ValueError, match="dilation"):
                ours(x)
            continue
        expected = forward_and_backward(lambda x, sizes=sizes: F.max_pool2d(x, **sizes), x)
        actual = forward_and_backward(ours, x)
        assert_same(actual[0], expected[0])
        assert actual[0].stride() == expected[0].stride()
        torch.testing.assert_close(actual[1], expected[1])


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("name", POOLS)
def test_every_pool_has_max_poolings_size_and_layout(name, layout):
    x = maps(layout=layout)
    for (kernel, stride, padding, ceil_mode), _ in GEOMETRIES:
        pool = build(name, kernel, stride, padding, ceil_mode)
        expected = F.max_pool2d(x, kernel, stride, padding, ceil_mode=ceil_mode).shape
        assert pool(x).shape == expected and pool(x).is_contiguous(memory_format=layout)
        assert pool(x[0]).shape == expected[1:] and pool(x[:0]).shape == (0, *expected[1:])
    assert build(name, 3, 2, 1)(maps(2, 3, 1, 2)).shape == (2, 3, 1, 1)
    with pytest.raises((ValueError, RuntimeError), match=r"larger than|too small"):
        build(name, 5, 2, 1)(maps(2, 3, 1, 2))


@pytest.mark.parametrize("name", [name for name in POOLS if name not in [*BY_SIZE, "avg"]])
def test_a_windowed_pool_is_unpadded_on_the_extended_input(name):
    for geometry, margins in GEOMETRIES:
        unpadded = nn.Sequential(nn.ReplicationPad2d(margins), build(name, *geometry[:2]))
        torch.testing.assert_close(seeded(build(name, *geometry), maps()), seeded(unpadded, maps()))


def test_avg_does_not_count_the_padding():
    x = torch.tensor([[[1.0, 2], [3, 10]]])
    assert create_pool("avg", 1, 3, 2, padding=1)(x).item() == 4


@pytest.mark.parametrize("name", BY_SIZE)
def test_the_others_shrink_the_unpadded_input(name):
    # Both give 5x5 of 9x9, from windows in different places.
    x = maps(2, 3, 9, 9)
    assert_all_same(seeded(build(name, 2, 2, 0, True), x), seeded(build(name, 2, 2, 1), x))
    with pytest.raises(ValueError, match="can only shrink"):
        build(name, 2, 1, 1)(x)


def test_seam_carves_to_the_padded_size():
    assert_same(create_pool("seam", 3, 3, 2, padding=1)(maps()), seam_pool2d(maps(), (5, 4)))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("margins", [(0, 0, 0, 0), (1, 2, 0, 3)])
def test_the_padding_for_a_gpu_is_pytorchs(layout, margins):
    x = maps(layout=layout).round()
    ours = forward_and_backward(lambda x: concatenate_edges(x, margins), x)
    assert_all_same(ours, forward_and_backward(nn.ReplicationPad2d(margins), x))
    assert ours[0].is_contiguous(memory_format=layout)


def test_a_plugin_without_padding_gets_integers_and_the_extended_input():
    calls = []

    @register("plain")
    def build_plain(channels, kernel, stride, top=2):
        calls.append((channels, kernel, stride, top))
        return nn.AvgPool2d(kernel, stride)

    pool = create_pool("plain", 3, (3, 3), [2, 2], padding=1, top=4)
    assert_same(pool(maps()), F.avg_pool2d(F.pad(maps(), (1,) * 4, mode="replicate"), 3, 2))
    assert type(create_pool("plain", 3, (3, 2), 2)) is nn.AvgPool2d
    assert calls == [(3, 3, 2, 4), (3, (3, 2), 2, 2)]


def test_a_plugin_that_takes_padding_and_ceil_mode_is_given_them():
    @register("own")
    def build_own(channels, kernel, stride, padding, ceil_mode, top=2):
        return nn.MaxPool2d(kernel, stride, padding, ceil_mode=ceil_mode)

    pool = create_pool("own", 3, 3, 2, padding=(1, 1), ceil_mode=True)
    assert (type(pool), pool.padding, pool.ceil_mode) == (nn.MaxPool2d, 1, True)
    assert list(POOLS["own"].options) == ["top"]


def test_a_plugins_own_option_named_padding_stays_an_option():
    register("own")(lambda channels, kernel, stride, padding="zeros": nn.MaxPool2d(kernel, stride))
    assert list(POOLS["own"].options) == ["padding"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: create_pool("blurr", 3, 2), "Did you mean blur"),
        (lambda: create_pool("blur", 3, 2, tabs=3), "no option tabs. Its options are: taps"),
        (lambda: create_pool("blur", 0, 2), "channels must be a positive"),
        (lambda: create_pool("max", 3, 2, dilation=2), "dilation must be 1"),
        (lambda: create_pool("max", 3, 2, padding=2), "at most half"),
    ],
)
def test_create_pool_names_what_is_wrong(call, message):
    with pytest.raises(ValueError, match=message):
        call()
