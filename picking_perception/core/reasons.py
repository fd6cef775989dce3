"""Why a fruit is not offered: a status for the arm, and a finer reason for its owner."""

from enum import Enum


class Status(str, Enum):
    """Best first."""

    PICKABLE = "pickable"
    CLAIMED = "claimed"
    BLOCKED = "blocked"
    UNCONFIRMED = "unconfirmed"
    UNCERTAIN = "uncertain"
    OCCLUDED = "occluded"
    OUT_OF_REACH = "out_of_reach"
    UNRIPE = "unripe"
    DEFECTIVE = "defective"
    FAILED = "failed"
    PICKED = "picked"
    NO_DEPTH = "no_depth"


class Reason(str, Enum):
    status: Status

    def __new__(cls, word: str, status: Status) -> "Reason":
        reason = str.__new__(cls, word)
        reason._value_, reason.status = word, status
        return reason

    CLAIMED = "claimed", Status.CLAIMED
    WOOD = "wood", Status.BLOCKED
    FRUIT = "fruit", Status.BLOCKED
    UNSEEN = "unseen", Status.BLOCKED
    PERSON = "person", Status.BLOCKED
    OTHER_ARM = "other_arm", Status.BLOCKED
    UNCONFIRMED = "unconfirmed", Status.UNCONFIRMED
    JUMPED = "jumped", Status.UNCONFIRMED
    SWAYING = "swaying", Status.UNCERTAIN
    CALIBRATION = "calibration", Status.UNCERTAIN
    IMPRECISE = "imprecise", Status.UNCERTAIN
    DOUBTFUL = "doubtful", Status.UNCERTAIN
    SIZE = "size", Status.UNCERTAIN
    GROUP = "group", Status.UNCERTAIN
    DUPLICATE = "duplicate", Status.UNCERTAIN
    UNSTATED = "unstated", Status.UNCERTAIN
    UNTRUSTED = "untrusted", Status.UNCERTAIN
    MOVED = "moved", Status.UNCERTAIN
    GONE = "gone", Status.UNCERTAIN
    HIDDEN = "hidden", Status.OCCLUDED
    FLAT = "flat", Status.OCCLUDED
    REACH = "reach", Status.OUT_OF_REACH
    RESTING = "resting", Status.OUT_OF_REACH
    RELEASED = "released", Status.OUT_OF_REACH
    LARGE = "large", Status.OUT_OF_REACH
    UNRIPE = "unripe", Status.UNRIPE
    SMALL = "small", Status.UNRIPE
    DEFECTIVE = "defective", Status.DEFECTIVE
    FAILED = "failed", Status.FAILED
    PICKED = "picked", Status.PICKED
    NO_DEPTH = "no_depth", Status.NO_DEPTH


STATUSES = tuple(Status)
RANKS = {status: rank for rank, status in enumerate(STATUSES)}


def status_of(reason: Reason | None) -> Status:
    return reason.status if reason else Status.PICKABLE
