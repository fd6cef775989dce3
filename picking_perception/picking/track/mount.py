"""Whether the camera is where /tf says: still fruit must stay in one place, however it moves."""

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.geometry import lengths
from picking_perception.picking.track.jumps import BaseWatch
from picking_perception.picking.track.knocks import Knocks
from picking_perception.picking.track.mount_errors import LEAST_ERROR, USUAL_SIGMAS, jacobians_at
from picking_perception.picking.track.parallax import Parallax


class MountWatch:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.error = 0.0
        """By how much the fruit that were last seen are typically misplaced, in metres."""
        self.is_knocked = False
        self.was_shifted = False
        """The fruit have all shifted at once, and no pick has succeeded since."""
        self._knocked = np.zeros(len(USUAL_SIGMAS))
        """All the knocks so far, so that a base which rocks back undoes its own."""
        self.forget_fruit()

    def forget_fruit(self) -> None:
        """A knock is still remembered: the camera has not been put back."""
        self.parallax, self._knocks = Parallax(), Knocks()

    def observe(
        self,
        ids: Ints,
        sightings: Array,
        pose: Pose,
        stamp_ns: int,
        base: BaseWatch,
        has_jumped: bool,
    ) -> None:
        """`sightings` are this frame's own, in the camera's frame."""
        if has_jumped or base.is_jolted:
            self.parallax.interrupt()
        if not base.is_smooth:
            self._knocks.interrupt()
        self.parallax.observe(ids, sightings, pose, base.place)
        if (knock := self._knocks.observe(ids, sightings["center"], pose, stamp_ns)) is not None:
            self._knocked += knock
            self.parallax = Parallax()  # Its views are of the mount as it was.
        elif self.is_knocked and self.parallax.refutes(self._knocked):
            self._knocked[:] = 0  # It was the base that moved.
        self.was_shifted |= self._knocks.shift is not None

    def errors_at(self, centers: Floats) -> Floats:
        knocked: Floats = np.zeros(len(centers))
        shift = self._knocks.shift
        if (both := self._knocked if shift is None else self._knocked + shift).any():
            knocked = lengths(jacobians_at(centers) @ both)
            knocked *= knocked > LEAST_ERROR
        errors = np.maximum(self.parallax.errors_at(centers), knocked)
        if len(errors):
            self.error = float(np.median(errors)) if errors.any() else 0.0
            self.is_knocked = bool(knocked.any())
        return errors
