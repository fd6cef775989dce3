"""Keeps sensor noise from making a fruit's status flicker, without ever delaying a refusal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from picking_perception.core.reasons import Reason

_MEASURED = {
    None,
    Reason.WOOD,
    Reason.FRUIT,
    Reason.UNSEEN,
    Reason.PERSON,
    Reason.SWAYING,
    Reason.CALIBRATION,
    Reason.IMPRECISE,
    Reason.DOUBTFUL,
    Reason.SIZE,
    Reason.SMALL,
    Reason.LARGE,
    Reason.HIDDEN,
    Reason.FLAT,
    Reason.REACH,
    Reason.RESTING,
}
"""The verdicts that noise can change."""
_PATIENCE = (4, 6, 40, 150)
"""Frames in a row that must agree to change a refusal, by how often there has been a new one."""
NEW_VIEW = 0.015
"""Metres that a fruit must move in the camera's frame for a change to be news, and not noise."""
_ABSENT, _FORGOTTEN = 30, 300
"""Frames."""


@dataclass
class _Verdict:
    shown: Reason | None
    place: Sequence[float]
    frame: int
    """When it was last changed, or begun."""
    is_in_passing: bool
    """It is of the frame in which the view changed, when the camera may still have been moving."""
    rival: Reason | None = None
    streak: int = 0
    changes: int = 0


class Steadiness:
    def __init__(self) -> None:
        self._verdicts: dict[int, _Verdict] = {}
        self._seen: dict[int, int] = {}
        self._frame = 0

    def next_frame(self) -> None:
        self._frame += 1
        if self._frame % _FORGOTTEN == 0:
            self._seen = {i: at for i, at in self._seen.items() if at > self._frame - _FORGOTTEN}
            self._verdicts = {i: self._verdicts[i] for i in self._seen}

    def is_refused(self, fruit_id: int, place: Sequence[float]) -> bool:
        """Whether it stands refused in this same view, so must pass with room to spare."""
        verdict = self._standing(fruit_id, place)
        return bool(verdict and verdict.shown)

    def settled(self, fruit_id: int, place: Sequence[float], found: Reason | None) -> Reason | None:
        """The reason to give for a fruit at `place`, for which this frame has `found` one."""
        verdict, last = self._standing(fruit_id, place), self._verdicts.get(fruit_id)
        self._seen[fruit_id] = self._frame
        if verdict is None or found not in _MEASURED:
            has_arrived = bool(last and last.shown in _MEASURED and not last.is_in_passing)
            self._verdicts[fruit_id] = _Verdict(found, place, self._frame, has_arrived)
            return found
        verdict.streak, verdict.rival = verdict.streak * (found is verdict.rival) + 1, found
        if self._frame - verdict.frame > _FORGOTTEN:
            verdict.changes = 0
        patience = _PATIENCE[min(verdict.changes, len(_PATIENCE) - 1)]
        if found is not verdict.shown and (verdict.shown is None or verdict.streak >= patience):
            verdict.changes += 1 if verdict.shown is None or found else 0
            verdict.shown, verdict.frame = found, self._frame
        return verdict.shown

    def _standing(self, fruit_id: int, place: Sequence[float]) -> _Verdict | None:
        verdict = self._verdicts.get(fruit_id)
        holds = verdict and verdict.shown in _MEASURED and not verdict.is_in_passing
        holds = holds and self._seen[fruit_id] > self._frame - _ABSENT
        return verdict if verdict and holds and math.dist(verdict.place, place) < NEW_VIEW else None
