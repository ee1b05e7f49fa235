"""Seam pooling in Triton: average the channels, carve each sample in one program, then gather.

The rows of a seam depend on each other, so their recurrence is kept inside a warp, free of
barriers. Each of the 32 lanes holds the costs of a *strip* of adjacent columns in registers, and
only the ends of the strips cross lanes. With each cost travels its *path*, two bits a row, which is
stored once for each *band* of rows: tracing a seam back takes a load per band, not per row.

The threads of a program share scratch in global memory. No stage reads what it writes, and a
barrier ends each. Sums keep the reference's order, since one rounding can move a seam.
"""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Size, Tensor

from ..selection.gpu import PLANS, locate, plan_copy, widen
from ..selection.launch import THREADS, WARPS, Launch, ceil_div
from ..selection.reference import wide_dtype

MAX_SIDE = 1024  # beyond it, a strip no longer fits in registers
MAX_BAND_CELLS = 32  # rows of a band times columns of a strip: all of them are unrolled
MAX_REGISTERS = 255  # or the assembler spills to fit in more programs, which are rarely there

LANES = tl.constexpr(32)
PATH_ROWS = tl.constexpr(16)  # the steps that an int32 holds
WARP_COUNT = tl.constexpr(WARPS)  # each measures the energy of LANES columns and a run of rows
MAX_RUN = tl.constexpr(8)
TILE = tl.constexpr(4 * THREADS)  # the elements that a program copies at a time
INFINITY = tl.constexpr(float("inf"))


@triton.jit(do_not_specialize=["batch"])
def _guide_kernel(
    x: tl.tensor,
    planes: tl.tensor,
    batch: tl.tensor,
    CHANNELS: tl.constexpr,
    PIXELS: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,
    PLANES_SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Write each sample's mean over channels, added first to last, to the start of its planes."""
    offset, sample, _, pixel, _ = locate(1, PIXELS, 1, BLOCK)
    live = sample < batch
    first = x + (offset * CHANNELS if CHANNELS_LAST else sample * (CHANNELS * PIXELS) + pixel)

    total = tl.zeros([BLOCK], planes.dtype.element_ty)
    if CHANNELS_LAST and CHANNELS % 4 == 0:
        for channel in tl.range(0, CHANNELS, 4, loop_unroll_factor=8):
            four = tl.load(first[:, None] + channel + tl.arange(0, 4), live[:, None])
            even, odd = tl.split(tl.reshape(widen(four), [BLOCK, 2, 2]))
            a, c = tl.split(even)
            b, d = tl.split(odd)
            total = total + a + b + c + d
    else:
        for channel in tl.range(CHANNELS, loop_unroll_factor=16):
            away = tl.cast(channel, tl.int64) * (1 if CHANNELS_LAST else PIXELS)
            total += widen(tl.load(first + away, live))

    count = tl.full([BLOCK], CHANNELS, total.dtype)
    mean = total / count if total.dtype == tl.float64 else tl.div_rn(total, count)
    tl.store(planes + sample * PLANES_SIZE + pixel, mean, live)


@triton.jit
def _three_columns(
    guide: tl.tensor,
    last_seam: tl.tensor,
    has_seam: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    width: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tuple:
    """The guide around `column` once the last seam is gone, edges replicated."""
    gap = tl.load(last_seam + row, has_seam, other=COLUMNS)
    values: tl.tuple = ()
    for side in tl.static_range(-1, 2):
        near = tl.minimum(tl.maximum(column + side, 0), width - 1)
        values += (tl.load(guide + (row * COLUMNS + near + (near >= gap).to(tl.int32))),)
    return values


@triton.jit
def _sobel_length(above: tl.tuple, level: tl.tuple, below: tl.tuple) -> tl.tensor:
    dx = ((above[2] + below[2]) + 2 * level[2]) - ((above[0] + below[0]) + 2 * level[0])
    dy = ((below[0] - above[0]) + (below[2] - above[2])) + 2 * (below[1] - above[1])
    squares = dx * dx + dy * dy
    # In float32, `tl.sqrt` is approximate; `tl.sqrt_rn` takes nothing else.
    return tl.sqrt(squares) if squares.dtype == tl.float64 else tl.sqrt_rn(squares)


@triton.jit
def _remove_and_measure(
    guide: tl.tensor,
    carved: tl.tensor,
    energy: tl.tensor,
    seams: tl.tensor,
    found: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIP: tl.constexpr,
) -> None:
    """Copy `guide` to `carved` less the last of the seams found, and write the result's energy.

    Energy is laid out as the lanes read it: (ROWS, STRIP, LANES). It is infinite in place of NaN
    and past the last column, so no cost is NaN and no seam leaves the map.
    """
    RUN: tl.constexpr = min((ROWS + WARP_COUNT - 1) // WARP_COUNT, MAX_RUN)
    width = COLUMNS - found
    last_seam = seams + (found - 1) * ROWS
    thread = tl.arange(0, WARP_COUNT * LANES)
    stop = tl.minimum(width + 1, COLUMNS)  # the column just lost still has a finite energy
    left = 0
    while left < stop:  # the interpreter of Triton 3.6 fails on a `range` known only at run time
        for top in range(0, ROWS, WARP_COUNT * RUN):
            first, column = top + thread // LANES * RUN, left + thread % LANES
            rows: tl.tuple = ()  # a thread takes a run of rows, which share their loads
            for down in tl.static_range(-1, RUN + 1):
                near = tl.minimum(tl.maximum(first + down, 0), ROWS - 1)
                rows += (_three_columns(guide, last_seam, found > 0, near, column, width, COLUMNS),)

            for down in tl.static_range(RUN):
                row, live = first + down, column < width
                length = _sobel_length(rows[down], rows[down + 1], rows[down + 2])
                slot = (row * STRIP + column % STRIP) * LANES + column // STRIP
                length = tl.where(live & (length == length), length, INFINITY)
                tl.store(energy + slot, length, row < ROWS)
                tl.store(carved + (row * COLUMNS + column), rows[down + 1][1], live & (row < ROWS))
        left += LANES


@triton.jit
def _zero_strip(DTYPE: tl.constexpr, STRIP: tl.constexpr) -> tl.tuple:
    strip: tl.tuple = ()
    for _ in tl.static_range(STRIP):
        strip += (tl.zeros([LANES], DTYPE),)
    return strip


@triton.jit
def _with_neighbours(strip: tl.tuple, STRIP: tl.constexpr) -> tl.tuple:
    """A lane's strip with one column from each neighbouring lane; the two ends are unused."""
    lane = tl.arange(0, LANES)
    before = tl.gather(strip[STRIP - 1], tl.maximum(lane - 1, 0), 0)
    after = tl.gather(strip[0], tl.minimum(lane + 1, LANES - 1), 0)
    return (before,) + strip + (after,)  # noqa: RUF005, as Triton cannot unpack


@triton.jit
def _descend(
    energy: tl.tensor, paths: tl.tensor, ROWS: tl.constexpr, STRIP: tl.constexpr, BAND: tl.constexpr
) -> tl.tensor:
    """Store each band's cheapest paths, and return the column where the cheapest of all ends.

    A step is 0, 1 or 2 for a parent to the left, above or to the right; the last is in the lowest
    bits. The first band starts above the map if need be, in rows of no energy.
    """
    BANDS: tl.constexpr = (ROWS + BAND - 1) // BAND
    lane = tl.arange(0, LANES)
    costs = _zero_strip(energy.dtype.element_ty, STRIP)
    for band in range(BANDS):
        energies: tl.tuple = ()  # loaded ahead, so that a band waits for memory once
        for cell in tl.static_range(BAND * STRIP):
            slot = (ROWS - (BANDS - band) * BAND) * STRIP + cell
            places = slot * LANES + lane  # Triton 3.9's interpreter fails on a scalar mask
            energies += (tl.load(energy + places, places >= 0, other=0.0),)

        steps = _zero_strip(tl.int32, STRIP)
        for row in tl.static_range(BAND):
            parent_costs = _with_neighbours(costs, STRIP)
            parent_steps = _with_neighbours(steps, STRIP)
            costs, steps = (), ()
            for k in tl.static_range(STRIP):
                left = parent_costs[k] <= parent_costs[k + 1]  # the lowest column wins a tie
                if k == 0:
                    left &= lane > 0
                cost = tl.where(left, parent_costs[k], parent_costs[k + 1])
                right = parent_costs[k + 2] < cost
                if k == STRIP - 1:
                    right &= lane < LANES - 1
                path = tl.where(left, parent_steps[k] << 2, parent_steps[k + 1] << 2 | 1)
                steps += (tl.where(right, parent_steps[k + 2] << 2 | 2, path),)
                costs += (tl.where(right, parent_costs[k + 2], cost) + energies[row * STRIP + k],)

        for k in tl.static_range(STRIP):
            tl.store(paths + (band * LANES + lane) * STRIP + k, steps[k])

    least, end = costs[0], lane * STRIP
    for k in tl.static_range(1, STRIP):
        end = tl.where(costs[k] < least, lane * STRIP + k, end)
        least = tl.minimum(costs[k], least)
    return tl.min(tl.where(least == tl.min(least), end, LANES * STRIP))


@triton.jit
def _trace_back(
    paths: tl.tensor,
    seam: tl.tensor,
    column: tl.tensor,
    ROWS: tl.constexpr,
    STRIP: tl.constexpr,
    BAND: tl.constexpr,
) -> None:
    """Write to `seam` the column in each row of the path that ends in `column`."""
    BANDS: tl.constexpr = (ROWS + BAND - 1) // BAND
    rise = tl.arange(0, PATH_ROWS)
    for climbed in range(BANDS):
        path = tl.load(paths + (BANDS - 1 - climbed) * (LANES * STRIP) + column)
        moves = tl.where(rise < BAND, (path >> 2 * rise & 3) - 1, 0)
        row = ROWS - 1 - climbed * BAND - rise
        tl.store(seam + row, column + tl.cumsum(moves) - moves, (rise < BAND) & (row >= 0))
        column += tl.sum(moves)


@triton.jit
def _find_seams(
    guide: tl.tensor,
    spare: tl.tensor,
    energy: tl.tensor,
    paths: tl.tensor,
    seams: tl.tensor,
    COUNT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BAND: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Fill `seams`, (COUNT, ROWS). Return the guide, its last seam still in, and the free plane."""
    STRIP: tl.constexpr = (COLUMNS + LANES - 1) // LANES
    for found in range(COUNT):
        _remove_and_measure(guide, spare, energy, seams, found, ROWS, COLUMNS, STRIP)
        guide, spare = spare, guide
        tl.debug_barrier()
        end = _descend(energy, paths, ROWS, STRIP, BAND)
        tl.debug_barrier()
        _trace_back(paths, seams + found * ROWS, end, ROWS, STRIP, BAND)
        tl.debug_barrier()
    return guide, spare


@triton.jit
def _put_back(
    seams: tl.tensor, row: tl.tensor, column: tl.tensor, COUNT: tl.constexpr, ROWS: tl.constexpr
) -> tl.tensor:
    """Where `column` was before these seams were removed."""
    for undone in tl.range(COUNT, loop_unroll_factor=8):
        column += (column >= tl.load(seams + (COUNT - 1 - undone) * ROWS + row)).to(tl.int32)
    return column


@triton.jit
def _carve_kernel(
    planes: tl.tensor,
    records: tl.tensor,
    index: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    OUT_HEIGHT: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
    VERTICAL_BAND: tl.constexpr,
    HORIZONTAL_BAND: tl.constexpr,
    PLANES_SIZE: tl.constexpr,
    RECORDS_SIZE: tl.constexpr,
) -> None:
    VERTICALS: tl.constexpr = WIDTH - OUT_WIDTH
    HORIZONTALS: tl.constexpr = HEIGHT - OUT_HEIGHT
    sample = tl.program_id(0).to(tl.int64)
    guide = planes + sample * PLANES_SIZE
    spare = guide + HEIGHT * WIDTH
    energy = spare + HEIGHT * WIDTH
    verticals = records + sample * RECORDS_SIZE  # (VERTICALS, HEIGHT)
    horizontals = verticals + VERTICALS * HEIGHT  # (HORIZONTALS, OUT_WIDTH)
    paths = horizontals + HORIZONTALS * OUT_WIDTH

    if VERTICALS > 0:
        guide, spare = _find_seams(
            guide, spare, energy, paths, verticals, VERTICALS, HEIGHT, WIDTH, VERTICAL_BAND
        )

    if HORIZONTALS > 0:
        for start in range(0, OUT_WIDTH * HEIGHT, TILE):  # transpose, less the last seam
            cell = start + tl.arange(0, TILE)
            row, column = cell % HEIGHT, tl.minimum(cell // HEIGHT, OUT_WIDTH - 1)
            if VERTICALS > 0:
                column = _put_back(horizontals - HEIGHT, row, column, 1, HEIGHT)
            value = tl.load(guide + (row * WIDTH + column))
            tl.store(spare + cell, value, cell < OUT_WIDTH * HEIGHT)
        tl.debug_barrier()
        _find_seams(
            spare,
            guide,
            energy,
            paths,
            horizontals,
            HORIZONTALS,
            OUT_WIDTH,
            HEIGHT,
            HORIZONTAL_BAND,
        )

    index += sample * (OUT_HEIGHT * OUT_WIDTH)
    for start in range(0, OUT_HEIGHT * OUT_WIDTH, TILE):
        cell = start + tl.arange(0, TILE)
        row, column = tl.minimum(cell // OUT_WIDTH, OUT_HEIGHT - 1), cell % OUT_WIDTH
        row = _put_back(horizontals, column, row, HORIZONTALS, OUT_WIDTH)
        column = _put_back(verticals, row, column, VERTICALS, HEIGHT)
        tl.store(index + cell, row * WIDTH + column, cell < OUT_HEIGHT * OUT_WIDTH)


def pool(x: Tensor, out: Tensor, index: Tensor, channels_last: bool) -> None:
    guide, carve = _plan_launches(x.shape, out.shape, channels_last)
    batch, sizes = x.shape[0], carve.settings
    # Two guides and the energy; the seams and the paths.
    planes = x.new_empty(batch * sizes["PLANES_SIZE"], dtype=wide_dtype(x))
    records = x.new_empty(batch * sizes["RECORDS_SIZE"], dtype=torch.int32)
    guide(x, planes)
    carve(planes, records, index)
    plan_copy(x.shape, out.shape, channels_last, False)(x, out, index)


@lru_cache(PLANS)
def _plan_launches(shape: Size, pooled: Size, channels_last: bool) -> tuple[Launch, Launch]:
    batch, channels, height, width = shape
    out_height, out_width = pooled[2:]
    if max(height, width) > MAX_SIDE:
        raise ValueError(
            f"x has maps of {height}x{width}, but seam pooling on a GPU takes at most"
            f" {MAX_SIDE}x{MAX_SIDE}; pool on the CPU, or with backend='reference'"
        )

    vertical_band, vertical_energy, vertical_paths = _plan(height, width)
    horizontal_band, horizontal_energy, horizontal_paths = _plan(out_width, height)
    planes_size = 2 * height * width + max(vertical_energy, horizontal_energy)
    seams_size = (width - out_width) * height + (height - out_height) * out_width
    records_size = seams_size + max(vertical_paths, horizontal_paths)
    guide = Launch.over(
        batch * height * width,
        _guide_kernel,
        batch=batch,
        CHANNELS=channels,
        PIXELS=height * width,
        CHANNELS_LAST=channels_last,
        PLANES_SIZE=planes_size,
        BLOCK=THREADS,
        **_compiler_options(),
    )
    return guide, Launch(
        _carve_kernel,
        batch,
        HEIGHT=height,
        WIDTH=width,
        OUT_HEIGHT=out_height,
        OUT_WIDTH=out_width,
        VERTICAL_BAND=vertical_band,
        HORIZONTAL_BAND=horizontal_band,
        PLANES_SIZE=planes_size,
        RECORDS_SIZE=records_size,
        **_compiler_options(maxnreg=MAX_REGISTERS),
    )


def _compiler_options(**for_nvidia: int) -> dict[str, int]:
    """For exact arithmetic. On ROCm, Triton raises a KeyError for NVIDIA's options."""
    nvidia = {} if torch.version.hip else {"enable_reflect_ftz": False, **for_nvidia}
    return {"enable_fp_fusion": False, **nvidia}


def _plan(rows: int, columns: int) -> tuple[int, int, int]:
    """For seams down `rows`: the rows in a band, and the elements of energy and of paths."""
    strip = ceil_div(columns, LANES.value)
    bands = ceil_div(rows, min(PATH_ROWS.value, MAX_BAND_CELLS // strip))
    return ceil_div(rows, bands), rows * strip * LANES.value, bands * strip * LANES.value
