"""From the names of a model's classes to the status of a fruit in clear view."""

import pytest

from picking_perception.core.crop import Crop
from picking_perception.detection.meanings import guessed_classes

STATUSES = {
    "rosa": {
        "pickable": ["1g1csnot"],
        "occluded": ["1g1csyes", "2g1csyes", "ng1csyes"],
        "uncertain": ["2g1csnot", "ng1csnot"],
        "unripe": ["1g0csnot", "1g0csyes", "2g0csnot", "2g0csyes", "ng0csnot"],
    },
    "gastrodia": {
        "pickable": ["sound", "intact", "完好"],
        "defective": ["rot", "mould", "mildew", "mechanical damage", "Mechanical_Damage"],
    },
    "chinese": {
        "pickable": ["完好", "无损伤"],
        "defective": ["腐烂", "霉变", "机械损伤", "腐爛", "霉變", "機械損傷", "不正常"],
    },
    "lemon": {"pickable": ["good", "good_quality"], "defective": ["bad", "bad_quality"]},
    "tomato": {"pickable": ["fully_ripened"], "unripe": ["green", "half_ripened"]},
    "denials": {
        "pickable": ["undamaged", "no_defects", "non-defective", "not occluded"],
        "unripe": ["not ripe", "unripe undamaged", "not good"],
        "defective": ["unhealthy", "unripe damaged", "unbruised rotten"],
    },
    "a lone defect": {"defective": ["rotten apple"]},
}


@pytest.mark.parametrize("table", STATUSES.values(), ids=STATUSES)
def test_a_name_decides_the_status(make_stage, table):
    expected = {name: status for status, names in table.items() for name in names}
    stage = make_stage(Crop(guessed_classes(list(expected))))
    fruit, found = stage.fruit((0, 0, 0.6)), {}
    for fruit.kind, name in enumerate(expected):
        found[name] = stage.still().statuses[0].value
    assert found == expected


def test_seven_of_rosas_classes_are_groups():
    names = [name for names in STATUSES["rosa"].values() for name in names]
    groups = [kind.name for kind in guessed_classes(names) if kind.group]
    assert len(groups) == 7
    assert not any(name.startswith("1g") for name in groups)
