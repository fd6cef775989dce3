"""Claims, and the outputs for people."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool, Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from picking_perception.ros.messages import image_message
from picking_perception.simulation import SimulatedCamera, facing_row
from picking_perception.simulation.orchard import BARK, Branches, rod
from picking_perception.sources.decoding import decode_color, stamp_of


@pytest.fixture(scope="module")
def bench(module_bench):
    bench = module_bench("target_frame=odom", "retries=0", "pass_over_time=600")
    bench.claimed = bench.listen("~/claimed", PoseArray)
    bench.fruit = bench.listen("~/fruit", Detection3DArray)
    return bench


def claim(bench):
    bench.see_fruit()
    best = bench.answer_to(bench.send()).poses[0].position
    answer = bench.call("~/claim", Trigger)
    assert answer.success, answer.message
    target = json.loads(answer.message)
    assert target["center"] == pytest.approx([best.x, best.y, best.z], abs=1e-6)
    return target


def status_of(bench, target):
    fruit = bench.answer_to(bench.send(), bench.fruit).detections
    statuses = {each.id: each.results[1].hypothesis.class_id for each in fruit}
    return statuses[str(target["id"])].removeprefix("status:")


def shown_claim(bench):
    bench.answer_to(bench.send())
    return latest_claim(bench)


def latest_claim(bench):
    """What ~/claimed says once older messages have passed."""
    bench.claimed.clear()
    return bench.wait_until(lambda: len(bench.claimed) > 2 and bench.claimed[-1], "~/claimed")


@pytest.mark.parametrize(
    ("service", "kind", "fields", "status"),
    [
        ("~/report", SetBool, {"data": True}, "picked"),
        ("~/report", SetBool, {"data": False}, "failed"),
        ("~/release", Trigger, {}, "out_of_reach"),
    ],
)
def test_a_claim_holds_the_best_target_until_it_is_ended(bench, service, kind, fields, status):
    target = claim(bench)
    assert target["frame_id"] == "odom"
    assert {"stamp", "orientation", "approach", "surface"} <= target.keys()
    assert status_of(bench, target) == "claimed"
    (pose,) = shown_claim(bench).poses
    assert [pose.position.x, pose.position.y, pose.position.z] == pytest.approx(
        target["center"], abs=0.01
    )
    second = bench.call("~/claim", Trigger)
    assert not second.success
    assert "still claimed" in second.message

    assert bench.call(service, kind, **fields).success
    assert status_of(bench, target) == status
    assert not shown_claim(bench).poses
    again = bench.call(service, kind, **fields)
    assert not again.success
    assert "no live claim" in again.message


def test_a_claim_outlasts_blindness_but_none_is_made_in_it(bench):
    claim(bench)
    bench.set(blind_time=0.2)
    bench.answer_to(bench.send())
    bench.hear("no image has come")
    bench.claimed.clear()
    assert bench.wait_until(lambda: bench.claimed, "~/claimed")[-1].poses
    assert bench.call("~/release", Trigger).success
    refusal = bench.call("~/claim", Trigger)
    assert not refusal.success
    assert "no image has come" in refusal.message
    bench.set(blind_time=60)


def test_a_jump_in_time_ends_claims_and_tracks(bench):
    claim(bench)
    bench.answer_to(bench.send(bench.now_ns() - 20 * 10**9))
    assert "no live claim" in bench.call("~/report", SetBool, data=True).message
    statuses = {
        each.results[1].hypothesis.class_id
        for each in bench.answer_to(bench.send(), bench.fruit).detections
    }
    assert "status:unconfirmed" in statuses
    assert not statuses & {"status:pickable", "status:claimed", "status:picked"}


def test_markers_and_the_picture_show_the_fruit(bench, shots):
    markers, pictures = bench.listen("~/markers", MarkerArray), bench.listen("~/annotated", Image)
    bench.see_fruit()
    bench.repeat(bench.send, lambda: markers and pictures, "markers and a picture")
    stamp_ns = bench.send()
    bench.wait_until(lambda: stamp_of(markers[-1].markers[-1]) == stamp_ns, "the latest markers")
    clear, *drawn = markers[-1].markers
    fruit = bench.answer_to(stamp_ns, bench.fruit).detections
    assert clear.action == Marker.DELETEALL
    balls = [marker.pose for marker in drawn if marker.type == Marker.SPHERE]
    assert balls == [each.bbox.center for each in fruit]
    assert any(marker.type == Marker.ARROW for marker in drawn)
    picture = decode_color(pictures[-1])
    assert 0.5 < max(np.mean(picture == shot.color) for shot in shots) < 0.999


def test_outputs_are_reliable_and_volatile(bench):
    bench.see_fruit()
    for name in ("targets", "ready", "fruit", "detections", "claimed", "markers", "annotated"):
        (publisher,) = bench.node.get_publishers_info_by_topic(f"/picking_perception/{name}")
        assert publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        assert publisher.qos_profile.durability == DurabilityPolicy.VOLATILE


class ScriptedArm:
    """Does `meanwhile` on its way to the standoff. Frames keep coming while the client waits."""

    def __init__(self, meanwhile):
        self.meanwhile, self.approached = meanwhile, []

    def move_near(self, target, gap):
        self.meanwhile(target)
        return True

    def approach(self, target):
        self.approached.append(target)
        return not hasattr(target, "is_clear") or target.is_clear()

    def harvest(self):
        return True

    def withdraw(self):
        pass


def pick_one(bench, meanwhile, folder="examples"):
    example = runpy.run_path(Path(__file__).parents[2] / folder / "pick_client.py")
    arm, node = ScriptedArm(meanwhile), Node("picker", context=bench.node.context)
    try:
        bench.see_fruit()
        return example["Picker"](node, arm).pick_one()[1], arm.approached
    finally:
        node.destroy_node()


def test_a_client_whose_claim_has_lapsed_leaves_the_next_ones_fruit_alone(bench):
    def lapse(target):
        bench.set(claim_timeout=0.1)
        bench.spin(0.3)
        bench.answer_to(bench.send())
        bench.set(claim_timeout=30)
        bench.other = claim(bench)

    assert pick_one(bench, lapse) == ("the claim has lapsed", [])
    assert status_of(bench, bench.other) == "claimed"
    assert bench.call("~/release", Trigger).success


def test_the_client_does_not_approach_past_a_branch_or_while_the_node_is_blind(bench, orchard):
    def cross(target):
        place = np.array(target.tip(0.06))
        branch = rod(place - (0.2, 0, 0), place + (0.2, 0, 0), 0.006, np.array(BARK))
        crossed = replace(orchard, branches=Branches.joined([orchard.branches, branch]))
        shot = SimulatedCamera(seed=1).view(crossed, facing_row(x=1.0), 0).frame
        bench.answer_to(bench.camera.publish(shot))
        assert not latest_claim(bench).poses

    def blind(target):
        black = image_message(
            np.zeros((480, 848, 3), np.uint8), "rgb8", bench.shot()["color"].header
        )
        bench.answer_to(bench.send(color=black))
        assert latest_claim(bench).poses

    bench.reconfigure()
    assert pick_one(bench, cross) == ("released", [])
    assert pick_one(bench, blind) == ("released", [])
    ending, approached = pick_one(bench, lambda target: None)
    assert (ending, len(approached)) == ("picked", 1)


def test_the_client_of_the_first_release_still_picks(bench):
    bench.reconfigure()
    ending, (target,) = pick_one(bench, lambda target: None, "test/released")
    assert ending == "picked"
    fruit = bench.answer_to(bench.send(), bench.fruit).detections
    (picked,) = [each for each in fruit if each.results[1].hypothesis.class_id == "status:picked"]
    place = picked.bbox.center.position
    assert target.center == pytest.approx([place.x, place.y, place.z], abs=0.004)
