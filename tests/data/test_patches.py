"""Copy-paste that blends its edges and keeps to water."""

import numpy as np

from openwater.data.augment.multiplication import PasteCopies
from openwater.data.samples import Sample

SHORE = 200  # land lies to the right of this column
BUOY, NEIGHBOUR = [40, 40, 52, 52], [53, 40, 60, 52]


def coast(land):
    """Water that brightens downwards, with a red buoy and a green neighbour that is not copied."""
    random = np.random.default_rng(0)
    image = (
        np.array([30, 70, 110]) + np.linspace(0, 16, 300)[:, None, None] + random.normal(0, 1, (300, 400, 1))
    )
    image[:, SHORE:] = land(random, image[:, SHORE:])
    image[40:52, 40:52], image[40:52, 53:60] = (250, 70, 20), (20, 250, 20)
    return Sample(image.clip(10, 255).astype(np.uint8), np.array([BUOY, NEIGHBOUR], float), np.array([0, 1]))


def pasted(sample, blend):
    result = PasteCopies((30, 0), blend)(sample, np.random.default_rng(0))
    return result.image, result.boxes[2:].astype(int)


def sand(random, water):
    return water + np.array([120, 70, 0])


def rocks(random, water):
    return water + random.normal(0, 20, (*water.shape[:2], 1))


def test_copies_avoid_land_of_another_colour_or_texture():
    for land in (sand, rocks):
        assert (pasted(coast(land), blend=False)[1][:, 0] > SHORE).any()
        image, boxes = pasted(coast(land), blend=True)
        assert len(boxes) == 30
        assert (boxes[:, 2] <= SHORE).all()
        assert all((image[top:bottom, left:right, 0] > 240).all() for left, top, right, bottom in boxes)


def test_a_copy_leaves_no_edge_in_the_water_and_brings_no_neighbour():
    sample = coast(sand)
    image, boxes = pasted(sample, blend=True)
    change = np.abs(image.astype(int) - sample.image).max(2)
    for left, top, right, bottom in boxes:
        change[top:bottom, left:right] = 0
    assert boxes[:, 1].max() > 250  # where the water is 12 levels brighter than around the original
    assert 0 < change.max() <= 6
