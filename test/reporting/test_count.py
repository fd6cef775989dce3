from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.errors import SettingsError
from picking_perception.reporting.count import MOST_SECTIONS
from picking_perception.reporting.count_tables import fruit_rows, section_rows
from picking_perception.reporting.summary import summary_record
from picking_perception.settings import Settings

from .making import APPLES, FACING_Y, counted, seen


def row_at(distance, number):
    return [(0.1 * place, distance + 0.1 * (place % 5), 1.5) for place in range(number)]


def table(rows):
    header, *cells = rows
    return [dict(zip(header, row, strict=True)) for row in cells]


def test_the_next_row_is_left_out_even_where_it_shows_more_fruit():
    targets = seen(row_at(0.8, 10) + row_at(4, 40))
    count = counted(targets)
    assert count.fruit.ids.tolist() == list(range(10))
    assert count.left_out == {"beyond_row": 40, "barely_seen": 0}
    assert counted(targets, row_distance=5).fruit.count == 50
    assert counted(targets, row_distance=0.95).fruit.count == 4


def test_a_fruit_is_in_the_row_if_the_camera_ever_came_near():
    far, near = seen([(0, 3, 1)]), seen([(0, 1, 1)])
    assert counted(far, near, far, row_distance=2).fruit.count == 1
    assert counted(far, far, row_distance=2).fruit.count == 0


def test_sizes_come_only_from_good_views():
    places = row_at(1, 5)
    first = seen(places, [0.07, 0.05, 0.05, 0.25, 0.05], visible=[1, 0.5, 1, 1, 0.1])
    first.detections.scores[2] = 0.3
    count = counted(first, first, first, seen(places[:2], 0.1, visible=[0.4, 1]))
    assert count.is_sized.tolist() == [True, False, False, False]
    assert count.left_out["barely_seen"] == 1
    assert summary_record(2, count, "odom")["diameter"]["max"] == 0.07
    assert [row["diameter_mm"] for row in table(fruit_rows(count))] == [70, None, None, None]
    assert "set diameter_range" in count.notes[0]


def test_a_crop_of_unstated_size_has_no_odd_sizes():
    count = counted(seen(row_at(1, 1), 0.02), crop=replace(APPLES, size_is_stated=False))
    assert count.sizes == pytest.approx([0.02])


@pytest.mark.parametrize("heading", [0, 0.7, 2.5, -1.6])
def test_sections_follow_the_row_whichever_way_it_runs(heading):
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]]
    along = np.array([0, 0.4, 0.9, 2.1, 2.5])
    places = np.c_[along + 7, np.ones(5), [1, 4, 1, 4, 1]] @ turn[:3, :3].T
    sizes = [0.06, 0.07, 0.08, 0.06996, 0.0699]
    count = counted(seen(places, sizes), pose=turn @ FACING_Y, size_grades=(0.07, 0.08))
    assert count.along == pytest.approx(along)
    assert list(section_rows(count)) == [
        ["start_m", "end_m", "fruit", "sized", "median_diameter_mm"]
        + ["under 70 mm", "70 to 80 mm", "80 mm and over"],
        [0, 1, 3, 3, 70, 1, 1, 1],
        [1, 2, 0, 0, None, 0, 0, 0],
        [2, 3, 2, 2, 69.9, 1, 1, 0],
    ]


def test_a_wild_position_does_not_make_endless_sections():
    sections = counted(seen([(0, 1, 1), (1e9, 1, 1)])).sections
    assert len(sections) <= MOST_SECTIONS + 1
    assert sum(section.count for section in sections) == 2


@pytest.mark.parametrize("alone", [{"stamp_ns": None}, {"tracking": False}])
def test_frames_that_were_not_merged_say_so_and_are_counted_each(alone):
    frames = seen(row_at(1, 3)), seen(row_at(1, 2), first_id=3)
    count = counted(*frames, **alone)
    assert "not merged" in count.notes[0]
    assert [(row["frame"], row["fruit"]) for row in table(section_rows(count))] == [(0, 3), (1, 2)]
    assert {row["along_row_m"] for row in table(fruit_rows(count))} == {None}
    assert not counted(*frames).notes


@pytest.mark.parametrize("stamp_ns", [0, None])
def test_no_fruit_gives_tables_with_only_a_header(stamp_ns):
    count = counted(seen([]), stamp_ns=stamp_ns)
    assert table(fruit_rows(count)) == table(section_rows(count)) == []


@pytest.mark.parametrize(("grades", "words"), [((0.08, 0.07), "must rise"), ((60, 70), "to 1 m")])
def test_bad_grades_are_refused(grades, words):
    with pytest.raises(SettingsError, match=words):
        Settings(size_grades=grades)
