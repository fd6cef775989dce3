"""Fits the weights of CUES in picking/locate/spheres.py, on simulated canopies.

    python recipes/sphere_cues.py [--scenes 300] [--seed 700000]

A conditional logistic regression: in each box, a sphere at the true centre should win. It prints
the weights, and how often they and the present ones choose rightly in as many other scenes.
"""

import argparse
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.geometry import inverted, lengths, transformed
from picking_perception.picking.locate.spheres import CUES, guess_spheres
from picking_perception.picking.locate.survey import survey_boxes
from picking_perception.picking.sampling import Sensor
from picking_perception.simulation import WORLD_FRAME, SimulatedCamera, facing_row, grow_orchard

APPLE = Crop((FruitClass("apple"),))
LEAST_VISIBLE = 0.15
RIGHT = 0.015
"""Metres from the true centre, within which the fit that follows finds it."""
MOST_SLACK = 0.4
"""Real labels and other tools' boxes are loose, on each side by up to this share."""
RIDGE = 0.003


def examples(seeds):
    """The cues of each box's spheres, and which are right, where the choice makes a difference."""
    cues, right = [], []
    for seed in seeds:
        view = SimulatedCamera(seed, flat=seed % 4 == 0).view(grow_orchard(seed), facing_row(1.0))
        frame, truth = view.frame, view.truth.select(view.truth.visible >= LEAST_VISIBLE)
        sensor = Sensor.of(frame)
        random = np.random.default_rng(seed)
        found = truth.detections(random)
        halves = (found.boxes[:, 2:] - found.boxes[:, :2]) / 2
        slack = random.uniform(0, MOST_SLACK, (len(found), 4)) * np.hstack([-halves, halves])
        survey, has_depth = survey_boxes(sensor, replace(found, boxes=found.boxes + slack))
        guess = guess_spheres(survey, APPLE, has_masks=False)
        centers = transformed(inverted(frame.poses[WORLD_FRAME]), truth.centers[has_depth])
        cues.append(guess.cues)
        right.append(lengths(guess.tried - centers[:, None]) < RIGHT)
    cues, right = np.concatenate(cues), np.concatenate(right)
    matters = right.any(axis=1) & ~right.all(axis=1)
    return cues[matters], right[matters]


def loss(weights, cues, right):
    scores = cues @ weights
    misses = logsumexp(scores, axis=1) - logsumexp(scores, axis=1, b=right)
    return misses.sum() + RIDGE * weights @ weights


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=700_000, help="The first.")
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + 2 * args.scenes)
    fitted = minimize(loss, np.zeros(len(CUES)), examples(seeds[: args.scenes])).x.round(1)
    print(dict(zip(CUES, fitted.tolist(), strict=True)))
    cues, right = examples(seeds[args.scenes :])
    for name, weights in (("fitted", fitted), ("present", [*CUES.values()])):
        wins = right[np.arange(len(right)), (cues @ weights).argmax(axis=1)]
        print(f"{name}: right in {wins.sum()} of {len(wins)} boxes")


if __name__ == "__main__":
    main()
