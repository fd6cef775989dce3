"""Draws the pictures that the grape, tomato and wheat models store to check runtimes with.

    python recipes/reference_pictures.py OUT

They are drawn, so that a model folder holds no photo of its data set.
"""

import sys
from pathlib import Path

import numpy as np

from picking_perception.sources.images import write_image
from picking_perception.training.reference_picture import PLACES, ball, bunch, foliage

TOMATOES = ((205, 45, 25), (225, 140, 50), (150, 180, 90))


def tomato(random):
    image = foliage(random, 60, 25)
    for number, place in enumerate(PLACES):
        ball(image, place + random.normal(0, 15, 2), random.uniform(35, 60), TOMATOES[number % 3])
    return image


def grape(random):
    image = foliage(random, 45, 35)
    for number, place in enumerate(PLACES):
        bunch(image, place, np.array((60, 60, 95) if number % 3 else (150, 165, 90)), random)
    return image


def wheat(random):
    image = foliage(random, 130, 7)
    for place in PLACES:
        angle = random.uniform(0, np.pi)
        along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        for grain in range(-14, 15):
            center = place + 3.6 * grain * along + (grain % 3 - 1) * 7 * across
            ball(image, center, 6.5, random.uniform(0.8, 1.15) * np.array((175, 190, 125)))
    return image


if __name__ == "__main__":
    for draw in (grape, tomato, wheat):
        write_image(Path(sys.argv[1]) / f"{draw.__name__}.png", draw(np.random.default_rng(0)))
