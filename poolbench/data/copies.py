"""Finding the pictures that are copies of one another, by comparing small thumbnails."""

from functools import cache

import numpy as np
import scipy  # which imports a slow submodule only when it is used
from PIL import Image

_SIDE, _COLOUR_SIDE = 16, 4
_GREY = _SIDE**2
THUMBNAIL = np.dtype(("<f2", _GREY + 2 * _COLOUR_SIDE**2))  # the grey levels, then Cb and Cr

# A distance is the RMS difference of two grey thumbnails over their standard deviation.
_MAX_DISTANCE = 0.2
_MAX_SHARE_OF_USUAL = 0.18  # of the distance between two similar pictures of the class
_MAX_LOCAL_RATIO = 6  # between the difference in any one place and the allowed RMS difference
_MAX_COLOUR_DIFFERENCE = 16  # of 255
_EXPECTED_COPIES = 10
_SORTS = 16
_PAIRS_AT_ONCE = 2048


def thumbnail(picture: Image.Image) -> bytes:
    """One `THUMBNAIL` of a grey or RGB picture of any size."""
    bilinear = Image.Resampling.BILINEAR
    if min(picture.size) > 16 * _SIDE:  # only to save time
        picture = picture.resize((8 * _SIDE, 8 * _SIDE), bilinear)
    grey = picture.convert("F").resize((_SIDE, _SIDE), bilinear)
    colour = picture.resize((_COLOUR_SIDE, _COLOUR_SIDE), bilinear).convert("YCbCr")
    values = np.asarray(grey), np.asarray(colour)[:, :, 1:]
    return np.concatenate(values, axis=None).astype(THUMBNAIL.base).tobytes()


def first_equal(values: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same value."""
    _, first, places = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(first[places])


def group_copies(marks: np.ndarray, thumbnails: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, the first row of its group of copies.

    Pictures with the same pixels, which `marks` tells, are always one group. Nearly identical
    pictures are joined only within a class, since a small detail may be all that tells two
    classes apart. The closest pairs are joined first and a group's size is limited, so that a
    chain of them, such as the frames of a video, cannot take in a whole class.
    """
    identical = first_equal(marks)
    distinct = np.unique(identical)
    group_of = np.arange(len(labels))
    for label in np.unique(labels[distinct]):
        rows = distinct[labels[distinct] == label]
        largest = max(len(rows) // 5, min(len(rows) // 2, _EXPECTED_COPIES))
        if largest < 2:
            continue
        pairs = rows[_near_pairs(thumbnails[rows])]
        groups = scipy.cluster.hierarchy.DisjointSet(np.unique(pairs).tolist())
        for one, other in pairs.tolist():
            if groups.subset_size(one) + groups.subset_size(other) <= largest:
                groups.merge(one, other)
        group_of[list(groups)] = [groups[row] for row in groups]
    return first_equal(group_of[identical])


def join_groups(originals: np.ndarray, names: np.ndarray) -> np.ndarray:
    """For each row, the first row that a chain of copies and of equal names leads to."""
    rows = np.arange(len(names))
    namesakes = np.where(names == "", rows, first_equal(names))
    links = np.tile(rows, 2), np.concatenate([originals, namesakes])
    graph = scipy.sparse.coo_array(
        (np.ones(2 * len(rows), bool), links), shape=(len(rows), len(rows))
    )
    return first_equal(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def has_near_copy(thumbnails: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `thumbnails`, whether one of `others`, of its class, is nearly identical."""
    pairs = _near_pairs(np.concatenate([thumbnails, others]))
    return np.isin(np.arange(len(thumbnails)), pairs[pairs[:, 1] >= len(thumbnails), 0])


def _near_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """The (pairs, 2) places of the nearly identical pictures of one class, the closest first.

    The first of a pair comes first. One of the two may be mirrored or turned by quarters.
    """
    thumbnails = thumbnails.astype(np.float32)
    count, grey = len(thumbnails), thumbnails[:, :_GREY]
    contrast = np.maximum(grey.std(axis=1), 1e-3)

    def distances(pairs: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        pieces = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
        squares = [np.square(one[some[:, 0]] - other[some[:, 1]]).mean(axis=1) for some in pieces]
        return np.asarray(np.sqrt(np.concatenate(squares)) / contrast[pairs].min(axis=1))

    # The limit is lower in a class whose pictures all look alike. In a small class, copies may
    # be many of the random pairs, so a higher quantile stands for "similar, but not a copy".
    sample = np.random.RandomState(0).randint(count, size=(min(20 * count, _PAIRS_AT_ONCE), 2))
    usual = np.quantile(distances(sample, grey, grey), min(0.1 + _EXPECTED_COPIES / count, 0.75))
    limit = min(_MAX_DISTANCE, _MAX_SHARE_OF_USUAL * usual)

    # Sorting the pixels that turns exchange gives the same for every turn, and never a longer
    # distance. So only the pairs that are close by that are tried in each turn.
    unturned = np.sort(grey[:, _exchanged_pixels()], axis=2).reshape(count, -1)
    pairs = _candidates(unturned - np.median(unturned, axis=0))
    pairs = pairs[distances(pairs, unturned, unturned) < limit]
    closest = np.full(len(pairs), np.inf)
    for turn in _turns():
        turned = thumbnails[:, turn]
        found = distances(pairs, grey, turned[:, :_GREY])
        near = np.flatnonzero(found < np.minimum(closest, limit))
        differences = np.abs(thumbnails[pairs[near, 0]] - turned[pairs[near, 1]])
        local = differences[:, :_GREY].max(axis=1) / contrast[pairs[near]].min(axis=1)
        colour = differences[:, _GREY:].max(axis=1)
        near = near[(local <= _MAX_LOCAL_RATIO * limit) & (colour <= _MAX_COLOUR_DIFFERENCE)]
        closest[near] = found[near]
    return np.asarray(pairs[np.argsort(closest, kind="stable")[: np.isfinite(closest).sum()]])


@cache
def _turns() -> np.ndarray:
    """(8, values): a thumbnail's order of values for each quarter turn, also mirrored."""
    grey = np.arange(_GREY).reshape(_SIDE, _SIDE)
    colour = np.arange(_GREY, THUMBNAIL.shape[0]).reshape(_COLOUR_SIDE, _COLOUR_SIDE, 2)
    return np.array(
        [
            np.concatenate([np.rot90(part[:, ::step], k) for part in (grey, colour)], axis=None)
            for step in (1, -1)
            for k in range(4)
        ]
    )


@cache
def _exchanged_pixels() -> np.ndarray:
    """(32, 8): the grey pixels, in sets that every turn maps onto themselves."""
    first = _turns()[:, :_GREY].min(axis=0)
    is_diagonal = first % (_SIDE + 1) == 0  # their sets have four pixels, so two sets make a row
    return np.lexsort((first, is_diagonal)).reshape(-1, 8)


def _candidates(grey: np.ndarray) -> np.ndarray:
    """The pairs worth comparing: those at most two places apart in any of several sorted orders.

    Each order is by the signs of 64 random projections (SimHash), so the cost is N log N.
    """
    count, codes = len(grey), []
    exact = grey.astype(np.float64)  # these sums are not rounded, so all machines agree on them
    for signs in _projections():
        order = np.argsort(np.packbits(exact @ signs > 0).view(">u8"), kind="stable")
        for gap in (1, 2):
            one, other = order[:-gap], order[gap:]
            codes.append(np.minimum(one, other) * count + np.maximum(one, other))
    ordered = np.sort(np.concatenate(codes))  # np.unique hashes, which is much slower here
    return np.stack(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], count), axis=1)


@cache
def _projections() -> np.ndarray:
    """(sorts, pixels, 64) signs. Half of each projection's are -1, so that brightness cancels."""
    draws = np.random.RandomState(0).random_sample((_SORTS, _GREY, 64))
    return np.asarray(np.sign(draws - np.median(draws, axis=1, keepdims=True)))
