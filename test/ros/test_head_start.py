import pytest

from picking_perception.core.errors import ModelError
from picking_perception.ros.head_start import HeadStart
from picking_perception.settings import Settings


def test_parameters_win_over_the_model_that_was_begun():
    head_start = HeadStart(Settings(model="no such model"))
    with head_start.detector(Settings(min_score=0.9, threads=1), print) as detector:
        assert (detector.model.name, detector.min_score) == ("apple", 0.9)


def test_a_failure_to_load_reaches_the_one_who_wants_that_model():
    settings = Settings(model="no such model")
    with pytest.raises(ModelError, match="no such model"):
        HeadStart(settings).detector(settings, print)
