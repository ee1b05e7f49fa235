"""What the figures draw is what the layers did."""

from pathlib import Path

import numpy as np
import torch

from poolbench.report import pictures
from poolbench.report.figures import maps
from poolbench.report.figures.canvas import assign_looks
from poolbench.results.run import Run
from poolbench.training.evaluation import trained_network
from poolbench.training.feature_maps import trace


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


def test_a_comparison_draws_each_pools_trained_maps_also_of_an_old_run(train, monkeypatch):
    runs = {"new": train("run"), "old": Run.open(Path(__file__).parents[1] / "stored/0.3.0/run")}
    drawn = []
    monkeypatch.setattr(maps, "_show_map", lambda _, values, **__: drawn.append(values))
    monkeypatch.setattr(maps, "layers", lambda *_: None)
    pictures.draw_pictures(Path("figures"), runs, assign_looks([*runs]))
    for run, before, after in zip(runs.values(), drawn[::2], drawn[1::2], strict=False):
        x, channel = torch.tensor(run.arrays["map_images"]) / 255, run.arrays["trained_channels"][0]
        traced = trace(trained_network(run, torch.device("cpu")), x)
        assert np.allclose(before, traced.before[0, channel], atol=1e-5)
        assert np.allclose(after, traced.after[0, channel], atol=1e-5)
    assert len(drawn) >= 8
