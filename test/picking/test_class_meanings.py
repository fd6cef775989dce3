"""From the names of a model's classes to the status of a fruit in clear view."""

import pytest

from picking_perception.core.errors import SettingsError
from picking_perception.detection.loading import load_model
from picking_perception.detection.meanings import crop_named, stated

SIZES = (0.05, 0.1)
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
    "odd names": {
        "pickable": ["fully_ripened", "pears"],
        "unripe": ["non-ripe", "over_ripe", "person", "1_0_0", "未成熟", "pear leaf"],
    },
    "colours": {"unripe": ["green"], "uncertain": ["orange", "red"]},
    "places": {"pickable": ["apple"], "unripe": ["apple_on_ground"], "uncertain": ["apple_b"]},
    "a group": {"pickable": ["apple"], "uncertain": ["apple_cluster"]},
    "a general model": {"pickable": ["apple"], "uncertain": ["orange", "banana"]},
    "a lone unripe class": {"unripe": ["unripe"]},
    "a lone crop": {"pickable": ["kiwi"]},
    "a lone defect": {"defective": ["rotten apple"]},
}


@pytest.mark.parametrize("table", STATUSES.values(), ids=STATUSES)
def test_a_name_decides_the_status(make_stage, table):
    expected = {name: status for status, names in table.items() for name in names}
    stage = make_stage(stated(crop_named(list(expected)), (), SIZES))
    fruit, found = stage.fruit((0, 0, 0.6)), {}
    for fruit.kind, name in enumerate(expected):
        found[name] = stage.still().statuses[0].value
    assert found == expected


def test_seven_of_rosas_classes_are_groups():
    names = [name for names in STATUSES["rosa"].values() for name in names]
    groups = [kind.name for kind in crop_named(names).classes if kind.group]
    assert len(groups) == 7
    assert not any(name.startswith("1g") for name in groups)


def verdict(make_stage, crop, kind=0):
    stage = make_stage(crop)
    stage.fruit((0, 0, 0.6), kind=kind)
    return stage.still().reasons[0], " ".join(stage.pipeline.warnings)


def test_a_new_crop_is_not_taken_for_an_apple_until_its_size_is_stated(make_stage):
    reason, advice = verdict(make_stage, crop_named(["kiwi"]))
    assert reason == "unstated"
    assert "diameter_range" in advice
    assert verdict(make_stage, crop_named(["apple"])) == (None, "")


def test_the_user_states_what_to_pick(make_stage):
    colors = stated(crop_named(["green", "orange", "red"]), ["red"], SIZES)
    assert [verdict(make_stage, colors, kind)[0] for kind in (1, 2)] == ["unstated", None]
    general = crop_named(["apple", "orange"])
    assert verdict(make_stage, stated(general, ["orange"], ()), 1)[0] == "unstated"
    assert verdict(make_stage, stated(general, ["orange"], SIZES), 1)[0] is None
    with pytest.raises(SettingsError, match="did you mean 'orange'"):
        stated(general, ["oranges"], ())
    with pytest.raises(SettingsError, match="defective"):
        stated(crop_named(["good", "rotten"]), ["rotten"], ())


def test_wheat_is_not_for_picking_and_format_1_models_still_are(make_stage):
    assert verdict(make_stage, load_model("wheat").crop)[0] == "unstated"
    assert verdict(make_stage, load_model("tomato").crop, kind=2)[0] is None
