"""Several arms on one node, and several nodes on one row."""

import json
import math
from itertools import combinations

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from diagnostic_msgs.srv import AddDiagnostics
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import SetBool, Trigger
from vision_msgs.msg import Detection3DArray

from picking_perception.simulation import facing_row
from picking_perception.sources.decoding import stamp_of

from .bench import PATIENT

LEFT, RIGHT, OTHER = "/picking_perception/left", "/picking_perception/right", "/other"


def start_other(bench):
    settings = {"threads": 1, "target_frame": "odom", "retries": 0, **PATIENT}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    bench.other = bench.start_node(*options, "--ros-args", "-r", "__node:=other")
    look(bench)
    bench.repeat(bench.send, lambda: has_peer(bench), "the nodes to meet")


def has_peer(bench):
    facts = [{f.key: f.value for f in message.status[0].values} for message in bench.diagnostics]
    return {"/other", "/picking_perception"} <= {each.get("peers") for each in facts}


def look(bench):
    """Until each arm has seen the fruit for long enough. Returns their statuses, by place."""
    stamps = set()

    def are_sure():
        latest = [heard[-1] for heard in bench.fruit.values() if heard]
        return len(latest) == len(bench.fruit) and all(
            stamp_of(each) in stamps
            and {"pickable", "picked", "failed"} & set(statuses(each).values())
            and "unconfirmed" not in statuses(each).values()
            for each in latest
        )

    bench.repeat(lambda: stamps.add(bench.send()), are_sure, "fruit for each arm")


def statuses(message):
    return {
        (at.x, at.y, at.z): fruit.results[1].hypothesis.class_id.removeprefix("status:")
        for fruit in message.detections
        for at in [fruit.bbox.center.position]
    }


@pytest.fixture(scope="module")
def bench(module_bench):
    bench = module_bench("target_frame=odom", "retries=0", "arms=[left,right]", "pass_over_time=0")
    arms = (LEFT, RIGHT, OTHER)
    bench.fruit = {arm: bench.listen(f"{arm}/fruit", Detection3DArray) for arm in arms}
    start_other(bench)
    return bench


def test_an_arms_own_reach_can_be_changed_but_not_its_frame(bench):
    heard = {arm: bench.listen(f"{arm}/targets", PoseArray) for arm in (LEFT, RIGHT)}
    assert "unconfigured" in bench.set(**{"left.arm_frame": "odom"}).reason
    assert bench.set(**{"left.max_reach": 0.1}).successful

    def only_right_has_targets():
        return all(heard.values()) and heard[RIGHT][-1].poses and not heard[LEFT][-1].poses

    bench.repeat(bench.send, only_right_has_targets, "targets for one arm")
    assert bench.set(**{"left.max_reach": 0.0}).successful
    bench.repeat(bench.send, lambda: heard[LEFT][-1].poses, "targets for both")


def test_a_named_fruit_is_claimed_and_left_out_of_the_obstacles(bench):
    clouds = [bench.listen(f"~/{name}", PointCloud2) for name in ("obstacles", "camera_obstacles")]
    bench.repeat(bench.send, lambda: all(clouds), "obstacles")
    fruit = bench.answer_to(bench.send(), bench.fruit[LEFT]).detections
    last = [each for each in fruit if "pickable" in each.results[1].hypothesis.class_id][-1]
    service = f"{LEFT}/claim_fruit"
    assert "a fruit's id" in bench.call(service, AddDiagnostics, load_namespace="best").message

    def points():
        stamp_ns = bench.send()
        world, own = (bench.answer_to(stamp_ns, heard) for heard in clouds)
        assert (world.header.frame_id, [f.name for f in world.fields]) == ("odom", [*"xyz"])
        found, seen = (np.frombuffer(c.data, "<f4").reshape(c.width, 3) for c in (world, own))
        assert seen @ facing_row(1.0)[:3, :3].T + facing_row(1.0)[:3, 3] == pytest.approx(
            found, abs=1e-5
        )
        return found

    claim = json.loads(bench.call(service, AddDiagnostics, load_namespace=last.id).message)
    assert claim["id"] == int(last.id)
    assert np.linalg.norm(points() - claim["center"], axis=1).min() > claim["diameter"] / 2
    assert bench.call(f"{LEFT}/release", Trigger).success
    assert (np.linalg.norm(points() - claim["center"], axis=1) < claim["diameter"] * 0.6).sum() > 10


def test_all_ask_at_once_and_none_is_given_anothers_fruit_even_after_a_restart(bench):
    clients = {arm: bench.node.create_client(Trigger, f"{arm}/claim") for arm in bench.fruit}
    bench.wait_until(lambda: all(c.service_is_ready() for c in clients.values()), "the services")
    ended, rounds = [], []
    while not rounds or rounds[-1]:
        look(bench)
        asked = {arm: client.call_async(Trigger.Request()) for arm, client in clients.items()}
        bench.wait_until(lambda calls=asked: all(c.done() for c in calls.values()), "the claims")
        answers = {arm: call.result() for arm, call in asked.items()}
        given = {arm: json.loads(a.message)["center"] for arm, a in answers.items() if a.success}
        assert all(math.dist(*pair) > 0.15 for pair in combinations(given.values(), 2))
        for arm, center in given.items():
            picked = len(ended) % 2 == 0
            assert bench.call(f"{arm}/report", SetBool, data=picked).success
            ended.append((center, "picked" if picked else "failed"))
        rounds.append(len(given))
    assert max(rounds) >= 2
    assert len(ended) >= 4
    assert all(math.dist(a, b) > 0.04 for (a, _), (b, _) in combinations(ended, 2))

    bench.other.terminate()
    bench.other.wait()
    bench.diagnostics.clear()
    start_other(bench)

    def has_learnt():
        seen = statuses(bench.fruit[OTHER][-1])
        return all(seen[min(seen, key=lambda at, c=c: math.dist(at, c))] == s for c, s in ended)

    bench.repeat(bench.send, has_learnt, "the new node to learn the outcomes")
