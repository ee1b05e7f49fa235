"""Each pool against its formula, in literal numbers or plain loops."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, pairwise, product
from statistics import fmean, pvariance

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import chisquare

from poolbench.pooling.arguments import windows
from poolbench.pooling.published.wavelet import FILTERS
from poolbench.pooling.registry import POOLS

TWO_WINDOWS = [[1, 2, 0, 0], [3, 6, 0, 4]]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def build(name, kernel, stride, channels=1, padding=0, ceil_mode=False, **options):
    sizes = windows(kernel, stride, padding, ceil_mode)
    return POOLS[name].create(channels, sizes, options, reference=True).double()


def tensor(rows):
    return torch.as_tensor(rows, dtype=torch.float64)


def pool(layer, rows):
    return layer(tensor(rows)[None, None])[0, 0].detach()


def assert_close(actual, rows):
    torch.testing.assert_close(actual, tensor(rows), atol=1e-6, rtol=1e-6)


def over_windows(formula, rows, kernel, stride):
    def cells(top, left):
        return [value for row in rows[top : top + kernel] for value in row[left : left + kernel]]

    tops, lefts = (range(0, side - kernel + 1, stride) for side in (len(rows), len(rows[0])))
    return [[formula(cells(top, left)) for left in lefts] for top in tops]


def weighted_mean(pairs):
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)


def assert_drawn_from(draws, odds):
    counts, total = Counter(draws), sum(odds.values())
    assert counts.keys() == odds.keys()
    expected = [float(len(draws) * share / total) for share in odds.values()]
    assert chisquare([counts[outcome] for outcome in odds], expected).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("mixed", {}, [4.5, 2.5]),
        ("mixed", {"share": 0.25}, [3.75, 1.75]),
        ("lp", {}, [math.sqrt(50 / 4), 2]),
        ("lp", {"p": 1}, [3, 1]),
        ("lp", {"p": 3}, [63 ** (1 / 3), 16 ** (1 / 3)]),
        ("lp", {"p": 1000}, [6 * 0.25**0.001, 4 * 0.25**0.001]),
        ("soft", {}, [2498.3258 / 433.62167, 218.3926 / 57.59815]),
        ("stochastic", {}, [50 / 12, 4]),
        ("lip", {}, [3, 1]),
        ("conv", {}, [3, 1]),
        ("wavelet", {"wavelet": "haar"}, [3, 1]),
    ],
)
def test_two_windows(name, options, expected):
    assert_close(pool(build(name, 2, 2, **options).eval(), TWO_WINDOWS), [expected])


@pytest.mark.parametrize(("kernel", "stride"), [(3, 3), (3, 2), (2, 3)])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("mixed", lambda cells: (max(cells) + fmean(cells)) / 2),
        ("lp", lambda cells: math.sqrt(fmean(x * x for x in cells))),
        ("soft", lambda cells: weighted_mean([(x, math.exp(x)) for x in cells])),
        ("stochastic", lambda c: weighted_mean([(x, max(x, 0) if max(c) > 0 else 1) for x in c])),
    ],
)
def test_every_window(name, formula, kernel, stride):
    rows = (torch.randn(8, 11) - 0.5).tolist()
    expected = over_windows(formula, rows, kernel, stride)
    assert_close(pool(build(name, kernel, stride).eval(), rows), expected)


def test_soft_keeps_its_gradient_on_large_values():
    x = torch.tensor([[[1e30, 1e30], [0, -1e30]]], requires_grad=True)
    POOLS["soft"].create(1, windows(2, 2), {})(x).backward()
    assert x.grad.tolist() == [[[0.5, 0.5], [0, 0]]]


def test_mixed_clips_its_share_and_can_still_learn():
    layer = build("mixed", 2, 2)
    layer.share.data.fill_(1.5)
    out = layer(tensor([TWO_WINDOWS]))
    out.sum().backward()
    assert out.tolist() == [[[6, 4]]]
    assert layer.share.grad == (6 - 3) + (4 - 1)


@pytest.mark.parametrize(
    ("window", "odds"),
    [
        ([[1, 0], [3, 6]], {1: 1, 3: 3, 6: 6}),
        ([[-5, 2], [1, 0]], {2: 2, 1: 1}),
        ([[-1, -2], [-3, 0]], {-1: 1, -2: 1, -3: 1, 0: 1}),
    ],
)
def test_stochastic_draws_in_proportion_and_sends_the_gradient_there(window, odds):
    x = tensor(window).repeat(500, 8, 1, 1).requires_grad_()
    out = build("stochastic", 2, 2)(x)
    out.sum().backward()
    assert_drawn_from(out.flatten().tolist(), odds)
    assert torch.equal(x.grad, (x == out).double())


def grahams_edges(side, count):
    """The paper's ceil(ratio * (i + u)) from its first edge, for evenly spread u."""
    ratio = Fraction(side, count)
    for u in (Fraction(2 * n + 1, 2 * side) for n in range(side)):
        yield [math.ceil(ratio * (i + u)) - math.ceil(ratio * u) for i in range(count + 1)]


@pytest.mark.parametrize(("side", "kernel"), [(7, 2), (11, 3), (14, 4)])
def test_one_fractional_step_draws_the_disjoint_regions_of_grahams_code(side, kernel):
    # His code rounds down where his paper rounds up.
    count = side // kernel
    ratio = Fraction(side, count)
    odds = Counter(
        tuple(int(ratio * (i + u)) - int(ratio * u) for i in range(1, count + 1))
        for u in (Fraction(2 * n + 1, 2 * side) for n in range(side))
    )
    layer = build("fractional", kernel, kernel, steps=1)
    counting = [list(range(1, side + 1))] * kernel
    assert_drawn_from([tuple(pool(layer, counting)[0].tolist()) for _ in range(500)], odds)


def test_fractional_draws_grahams_edges_for_each_step():
    odds = Counter(
        tuple(first[edge] for edge in second[1:])
        for first, second in product(grahams_edges(12, 7), grahams_edges(7, 4))
    )
    layer = build("fractional", 3, 3)
    counting = [list(range(1, 13))] * 3  # whose maxima are the regions' right edges
    assert_drawn_from([tuple(pool(layer, counting)[0].tolist()) for _ in range(1000)], odds)


@pytest.mark.parametrize(("kernel", "stride", "steps"), [(3, 3, 2), (3, 2, 2), (5, 5, 4)])
def test_fractional_takes_the_maximum_of_each_whole_region(kernel, stride, steps):
    layer, overlap = build("fractional", kernel, stride, steps=steps), kernel - stride
    for _ in range(10):
        noise = torch.randn(17, 23)
        down, across = torch.meshgrid(torch.arange(1.0, 18), torch.arange(1.0, 24), indexing="ij")
        out, bottoms, rights = layer(torch.stack([noise, down, across]).double())
        rows, columns = (
            [slice(max(start - overlap, 0), end) for start, end in pairwise([0, *ends.int()])]
            for ends in (bottoms[:, 0], rights[0])
        )
        assert (rows[-1].stop, columns[-1].stop) == noise.shape
        assert_close(out, [[noise[row, column].max() for column in columns] for row in rows])


@pytest.mark.parametrize(
    ("name", "options", "kernel", "stride", "side"),
    [
        ("fractional", {"steps": 1}, 3, 3, 9),
        ("fractional", {"steps": 1}, 3, 2, 9),
        ("seam-max", {"carve": 0}, 3, 3, 9),
        ("blur", {"taps": 1}, 3, 2, 8),
        ("mixed", {"share": 1}, 3, 2, 8),
    ],
)
def test_at_one_end_of_its_option_it_is_max_pooling(name, options, kernel, stride, side):
    rows = torch.randn(side, side).tolist()
    expected = over_windows(max, rows, kernel, stride)
    assert_close(pool(build(name, kernel, stride, **options), rows), expected)


def test_s3_draws_sorted_rows_and_columns_evenly_from_each_strip():
    # The maxima at stride 1 are 10 * row + column, for 7 rows and 2 columns.
    rows = [[10 * row + column - 11 for column in range(3)] for row in range(8)]
    odds = {
        tuple(10 * row + column for row in first + second): 1
        for first, second, column in product(
            combinations(range(4), 2), combinations(range(4, 7), 2), range(2)
        )
    }
    layer = build("s3", 2, 2, grid=4)
    assert_drawn_from([tuple(pool(layer, rows)[:, 0].tolist()) for _ in range(1000)], odds)


@pytest.mark.parametrize(
    ("side", "stride", "grid"),
    [
        (32, 2, 16),
        (16, 2, 8),
        (28, 2, 14),
        (14, 2, 8),
        (15, 2, 8),
        (30, 3, 15),
        (9, 3, 6),
        (2, 2, 2),
    ],
)
def test_s3_draws_from_each_half_of_the_map_by_default(side, stride, grid):
    rows = torch.randn(side, side)

    def drawn(seed, **options):
        torch.manual_seed(seed)
        return pool(build("s3", stride, stride, **options), rows)

    assert all(torch.equal(drawn(seed), drawn(seed, grid=grid)) for seed in range(10))


def test_s3_halves_each_axis_of_each_map_that_it_is_given():
    layer = build("s3", 1, 2)
    for height, width in (8, 4), (4, 8):
        rows = [[10 * row + column for column in range(width)] for row in range(height)]
        draws = [pool(layer, rows) for _ in range(600)]
        picks = [[out[:, 0] // 10 for out in draws], [out[0] % 10 for out in draws]]
        for side, picked in zip((height, width), picks, strict=True):
            halves = [combinations(range(i, i + side // 2), side // 4) for i in (0, side // 2)]
            odds = {first + second: 1 for first, second in product(*halves)}
            assert_drawn_from([tuple(positions.tolist()) for positions in picked], odds)


def test_s3_evaluates_to_the_mean_of_its_draws_where_the_grid_is_the_stride():
    rows = [[1, 0, 0, 5], [0, 2, 0, 0], [0, 0, 0, 0], [8, 0, 0, 3]]
    # At stride 1 the maxima are [[2, 2, 5], [2, 2, 0], [8, 0, 3]].
    layer, expected = build("s3", 2, 2, grid=None), tensor([[2, 2.5], [4, 3]])
    drawn = torch.stack([pool(layer, rows) for _ in range(500)]).mean(0)
    torch.testing.assert_close(drawn, expected, atol=0.5, rtol=0)
    assert_close(pool(layer.eval(), rows), expected)


def test_blur_gives_the_papers_example():
    # Its figure of a square wave: max pooling gives 0 1 0 1, or all ones after a shift by one.
    wave = [0, 0, 1, 1] * 3
    layer = build("blur", 2, 2)
    assert_close(pool(layer, [wave] * 2)[0, 1:5], [1, 0.5, 1, 0.5])
    assert_close(pool(layer, [wave[1:]] * 2)[0, 1:5], [0.75] * 4)


BINOMIALS = [[1, 1], [1, 2, 1], [1, 3, 3, 1], [1, 4, 6, 4, 1], [1, 6, 15, 20, 15, 6, 1]]


def test_blur_reflects_the_maxima_at_the_edges():
    # The maxima are 8 4 0 0 12, which reflection extends to 4 8 4 0 0 12 0.
    assert_close(pool(build("blur", 2, 2), [[8, 4, 0, 0, 0, 12]] * 2), [[6, 1, 6]])


@pytest.mark.parametrize("shape", [(13, 12), (8, 7), (6, 5), (4, 3), (2, 2)], ids=str)
@pytest.mark.parametrize("taps", BINOMIALS, ids=str)
def test_blur_filters_the_reflected_maxima_of_a_map_of_any_size(taps, shape):
    rows = torch.randn(shape).tolist()
    margins = (len(taps) - 1) // 2, len(taps) // 2  # an even filter reaches further ahead
    extended = np.pad(over_windows(max, rows, 2, 1), margins, mode="reflect").tolist()
    weights = np.outer(taps, taps).flatten()
    expected = over_windows(
        lambda cells: np.average(cells, weights=weights), extended, len(taps), 2
    )
    assert_close(pool(build("blur", 2, 2, taps=len(taps)), rows), expected)


@pytest.mark.parametrize("taps", BINOMIALS, ids=str)
def test_blur_can_rescale_the_taps_that_are_on_the_map(taps):
    rows = torch.randn(9, 8).tolist()
    peaks = over_windows(max, rows, 3, 1)  # 7x6
    offsets = list(enumerate(taps, -((len(taps) - 1) // 2)))

    def filtered(y, x):
        near = [(y + dy, x + dx, a * b) for (dy, a), (dx, b) in product(offsets, offsets)]
        return weighted_mean([(peaks[y][x], w) for y, x, w in near if 0 <= y < 7 and 0 <= x < 6])

    expected = [[filtered(y, x) for x in (0, 2, 4)] for y in (0, 2, 4, 6)]
    assert_close(pool(build("blur", 3, 2, taps=len(taps), edge="rescale"), rows), expected)


def test_lip_weights_by_the_importance_that_its_network_gives():
    layer, x = build("lip", 3, 2, channels=2), torch.randn(2, 5, 7).double()
    for parameter in layer.parameters():
        parameter.data.normal_()
    padded, out = F.pad(x, (1, 1, 1, 1)).tolist(), layer(x).detach()
    for channel, filters in enumerate(layer.filters.tolist()):
        scores = {
            (y, x): sum(
                filters[c][i][j] * padded[c][y + i][x + j]
                for c, i, j in product(range(2), range(3), range(3))
            )
            for y, x in product(range(5), range(7))
        }
        mean, spread = fmean(scores.values()), math.sqrt(pvariance(scores.values()) + 1e-5)
        gain, bias = layer.gain[channel].item(), layer.bias[channel].item()
        pairs = [[None] * 7 for _ in range(5)]
        for (y, x), score in scores.items():
            logit = 12 / (1 + math.exp(-gain * (score - mean) / spread - bias))
            pairs[y][x] = (padded[channel][y + 1][x + 1], math.exp(logit))
        assert_close(out[channel], over_windows(weighted_mean, pairs, 3, 2))


@pytest.mark.parametrize(
    ("carve", "expected"),
    [
        (0, [0, 0, 7, 9]),  # of 0 0 | 0 0 | 1 7 | 3 9
        (0.25, [0, 0, 7, 9]),  # of 0 | 0 0 | 1 7 | 3 9
        (0.5, [0, 1, 7, 9]),  # of 0 | 0 1 | 7 | 3 9
        (0.75, [0, 1, 7, 9]),  # of 0 | 1 | 7 | 3 9
        (1, [1, 7, 3, 9]),
    ],
)
def test_seam_max_carves_the_flat_columns_and_pools_the_rest(carve, expected):
    # A column's energy is four times the difference of its neighbours, so zeros go first.
    rows = [[0, 0, 0, 0, 1, 7, 3, 9]] * 2
    assert pool(build("seam-max", 2, 2, carve=carve), rows).tolist() == [expected]
    assert pool(build("seam-max", 2, 2, carve=carve), tensor(rows).T).T.tolist() == [expected]


def test_adaptive_blends_the_smoothing_windows_by_each_channels_gate():
    # 3x3 windows with their peaks top left: all vote (-1, -1). That vote wins where over half of
    # the smoothing block is on the map: never in 5x5, and in 3x3 everywhere but in the corners.
    x = tensor([[9, 0, 0], [0, 1, 0], [0, 0, 0]]).repeat(2, 3, 3)
    layer = build("regularized-adaptive", 3, 3, channels=2)

    def grid(corner, other):
        return [[corner, other, corner], [other] * 3, [corner, other, corner]]

    assert_close(layer(x)[0].detach(), grid((9 + 1 + 1) / 3, (9 + 9 + 1) / 3))
    layer.gate.data[:, 1] = tensor([0.5, 0.375, 0.125]).log()
    assert_close(layer(x).detach(), [grid(11 / 3, 19 / 3), grid(5, 8)])


def test_conv_is_a_strided_convolution_across_channels():
    layer, theirs = build("conv", 3, 2, channels=4), torch.nn.Conv2d(4, 4, 3, 2).double()
    x = torch.randn(2, 4, 7, 9).double()
    torch.testing.assert_close(layer(x), F.avg_pool2d(x, 3, 2))
    layer.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(layer(x), theirs(x))


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(("kernel", "stride"), [(1, (2, 2)), (3, (2, 3))])
def test_aps_takes_each_samples_grid_of_greatest_norm(kernel, stride, p):
    x = torch.randn(12, 3, 5 + kernel, 5 + kernel).double()
    for sample, out in zip(x, build("aps", kernel, stride, p=p)(x), strict=True):
        peaks, (down, across) = F.max_pool2d(sample, kernel, 1), stride
        grids = [peaks[:, i::down, j::across] for i, j in product(range(down), range(across))]
        assert_close(out, max(grids, key=lambda grid: grid.norm(p)))


def test_aps_ends_a_short_grid_on_the_edge():
    assert pool(build("aps", 1, 2), [[0, 5, 0, 6, 1]]).tolist() == [[5, 6, 1]]


@pytest.mark.parametrize("shift", [(1, 0), (0, 1), (3, 5)])
def test_aps_gives_the_same_values_after_a_circular_shift(shift):
    layer, x = build("aps", 1, 2), torch.randn(4, 3, 8, 8).double()
    values = [layer(maps).flatten(2).sort().values for maps in (x, x.roll(shift, (2, 3)))]
    assert torch.equal(*values)


@pytest.mark.parametrize("shape", [(10, 14), (11, 7), (2, 3)])
def test_spectral_crops_the_fourier_transform(shape):
    x = np.random.default_rng(0).normal(size=shape)
    size = np.array(shape) // 2
    top, left = np.array(shape) // 2 - size // 2
    cropped = np.fft.fftshift(np.fft.fft2(x))[top : top + size[0], left : left + size[1]]
    expected = np.fft.ifft2(np.fft.ifftshift(cropped)).real * size.prod() / x.size
    assert_close(pool(build("spectral", 2, 2), x), expected)


def test_spectral_keeps_slow_waves_and_halves_the_fastest_that_fits():
    def waves(count, amplitudes):
        angles = torch.arange(count).double() * math.tau / count
        return [sum(a * (f * angles).cos() for f, a in enumerate(amplitudes)).tolist()]

    out = pool(build("spectral", (1, 2), (1, 2)), waves(16, [1, 2, 3, 4, 5, 6, 7]))
    assert_close(out, waves(8, [1, 2, 3, 4, 2.5]))
    noise = torch.randn(6, 8)
    assert_close(pool(build("spectral", 1, 1), noise), noise)


ROOT_3 = math.sqrt(3)


@pytest.mark.parametrize(("kernel", "padding"), [(2, 0), (3, 1)])
@pytest.mark.parametrize(
    ("wavelet", "taps"),
    [
        ("haar", [1, 1]),
        ("bior2.2", [0, 1, 2, 1, 0, 0]),
        ("bior3.3", [0, 0, 1, 3, 3, 1, 0, 0]),
        ("bior4.4", [0, *FILTERS["bior4.4"][:7], 0, 0]),
        ("db3", FILTERS["db3"]),
        ("db2", [1 + ROOT_3, 3 + ROOT_3, 3 - ROOT_3, 1 - ROOT_3]),
    ],
)
def test_wavelet_is_the_low_band_in_the_authors_alignment(wavelet, taps, kernel, padding):
    def low_pass(side):
        matrix = np.zeros((side // 2, side))
        for row, (tap, weight) in product(range(side // 2), enumerate(taps)):
            matrix[row, min(max(2 * row + tap - (len(taps) // 2 - 1), 0), side - 1)] += weight
        return matrix / sum(taps)

    x = np.random.default_rng(0).normal(size=(8, 10))
    layer = build("wavelet", kernel, 2, padding=padding, wavelet=wavelet)
    assert_close(pool(layer, x), low_pass(8) @ x @ low_pass(10).T)


@pytest.mark.parametrize(("wavelet", "moments"), [("bior4.4", 4), ("db3", 3)])
def test_the_longer_wavelets_have_their_vanishing_moments(wavelet, moments):
    for power in range(moments):
        total = sum((-1) ** i * i**power * tap for i, tap in enumerate(FILTERS[wavelet]))
        assert total == pytest.approx(0, abs=1e-5)


def test_haar_at_any_stride_is_average_pooling():
    rows = torch.randn(10, 11).tolist()
    assert_close(
        pool(build("wavelet", 3, 3, wavelet="haar"), rows), over_windows(fmean, rows, 3, 3)
    )


@pytest.mark.parametrize(
    ("name", "option", "values"),
    [
        ("mixed", "share", [-0.1, 1.1, None]),
        ("lp", "p", [0.5, 1001, math.nan, 10**400]),
        ("fractional", "steps", [0, 5, 2.0]),
        ("s3", "grid", [0, 1, 3, 4.0]),
        ("blur", "taps", [0, 16, 2.5]),
        ("blur", "edge", ["zero", 0, None]),
        ("aps", "p", [0.5, 5]),
        ("wavelet", "wavelet", [2, None]),
        ("lip", "conv", [0, 2, 9]),
        ("seam-max", "carve", [-1, 2]),
        ("regularized-adaptive", "window", [1, 4, 17]),
    ],
)
def test_a_bad_option_is_named(name, option, values):
    assert list(POOLS[name].options) == (["taps", "edge"] if name == "blur" else [option])
    for value in [*values, True, "much"]:
        with pytest.raises(ValueError, match=f"^{option} must be"):
            build(name, 2, 2, **{option: value})
