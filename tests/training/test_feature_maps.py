"""What the figures draw is what the layers did."""

import numpy as np


def test_the_smoothed_votes_point_at_what_was_selected(train):
    arrays = train("run", "pools=regularized").arrays
    before, after = arrays["trained_before"], arrays["trained_after"]
    image, channel, row, column = np.indices(after.shape)
    for (dy, dx), expected in zip(
        arrays["votes"], (before.reshape(-1, 3, 4, 3, 4, 3).max((3, 5)), after), strict=True
    ):
        assert np.array_equal(
            before[image, channel, 3 * row + 1 + dy, 3 * column + 1 + dx], expected
        )


def test_the_pixels_that_survive_every_seam_are_the_output(train):
    arrays = train("run", "pools=seam").arrays
    for survived, before, after in zip(
        arrays["seams_survived"], arrays["trained_before"], arrays["trained_after"], strict=True
    ):
        assert np.bincount(survived.ravel()).tolist() == [12] * 8 + [4] * 8 + [16]
        assert sorted(before[0][survived == 16]) == sorted(after[0].ravel())


def test_maps_after_each_layer(train):
    arrays = train("run", "model.name=three-block", "model.widths=[2,2,2]").arrays
    sides = [maps.shape[-1] for key, maps in arrays.items() if key.startswith("layer")]
    assert sides == [12, 12, 4, 4, 4, 2, 2, 2, 1]
