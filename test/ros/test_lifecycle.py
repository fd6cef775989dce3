"""States, parameters, signals, and a runtime in trouble."""

import signal
import subprocess

import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from rcl_interfaces.srv import GetParameters
from std_srvs.srv import Trigger

from picking_perception.simulation.rig.rig import NODE_COMMAND, Rig


def assert_ends_cleanly(bench, number):
    bench.process.send_signal(number)
    assert bench.process.wait(60) == 0
    assert "Traceback" not in bench.log


def assert_withdrawn(bench):
    bench.wait_until(lambda: not bench.is_ready and not bench.targets[-1].poses, "a withdrawal")


def test_a_managed_node_goes_through_every_state(open_bench):
    bench = open_bench("autostart=false", "model=aple")
    bench.hear("unconfigured")
    assert "unconfigured" in bench.call("~/claim", Trigger).message
    assert not bench.change(number=Transition.TRANSITION_ACTIVATE)
    assert not bench.change("deactivate")

    assert not bench.change("configure")
    assert bench.hear("no model 'aple'").level == DiagnosticStatus.ERROR
    assert bench.state() == "unconfigured"
    bench.wait_until(lambda: not bench.node.count_subscribers("/tf"), "nothing to be left")

    assert bench.set(model="apple").successful
    assert bench.change("configure")
    bench.hear("inactive", bench.send)
    assert not bench.targets
    for _ in range(2):
        assert bench.change("activate")
        bench.see_fruit()
        assert bench.change("deactivate")
        assert_withdrawn(bench)
        assert "inactive" in bench.call("~/claim", Trigger).message

    assert bench.change("activate")
    bench.see_fruit()
    assert bench.change("shutdown")
    assert_withdrawn(bench)
    assert bench.state() == "finalized"
    assert_ends_cleanly(bench, signal.SIGTERM)


def test_parameters_change_together_or_not_at_all_and_ctrl_c_withdraws_targets(open_bench):
    bench = open_bench("max_reach=2", ros=["-p", "max_reach:=3", "-p", "realsense_serial:=42"])

    def read(name):
        (value,) = bench.call("~/get_parameters", GetParameters, names=[name]).values
        return value.double_value or value.string_value

    bench.see_fruit()
    assert (read("max_reach"), read("realsense_serial")) == (3, "42")
    for values, cause in [
        ({"tolerence": 0.02}, "the nearest is 'tolerance'"),
        ({"tolerance": -1.0}, "tolerance must be from"),
        ({"tolerance": "tight"}, "must be a number"),
        ({"min_reach": 5.0}, "must be below max_reach"),
        ({"target_frame": "map"}, "only while the node is unconfigured"),
    ]:
        result = bench.set(max_reach=4.0, **values)
        assert not result.successful
        assert cause in result.reason
        assert read("max_reach") == 3
    assert bench.set(min_reach=5.0, max_reach=6).successful
    assert bench.set(min_reach=0.0).successful

    assert bench.set(ripe_hue=[230, 250]).successful
    bench.repeat(bench.send, lambda: not bench.targets[-1].poses, "apples that are not blue to go")
    assert bench.set(ripe_hue="[]").successful
    bench.see_fruit()
    assert "target_frame" in bench.call("~/claim", Trigger).message
    assert_ends_cleanly(bench, signal.SIGINT)
    assert_withdrawn(bench)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ros-args", "-p", "traget_frame:=odom"], "the nearest is 'target_frame'"),
        (["--set", "color_topic=/my camera"], "/my camera"),
        (["--model", "aple"], "no model 'aple'"),
    ],
)
def test_a_node_that_cannot_start_says_why_and_ends(arguments, cause):
    with Rig():
        result = subprocess.run(
            [*NODE_COMMAND, *arguments], capture_output=True, text=True, timeout=60
        )
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_an_engine_build_is_told_of_and_can_be_interrupted(open_bench):
    bench = open_bench(script="troubled_node.py")
    for _ in range(2):
        bench.hear("building an engine")
    assert bench.ready
    assert not bench.is_ready
    assert_ends_cleanly(bench, signal.SIGINT)


def test_targets_are_withdrawn_while_inference_is_in_trouble_and_then_resume(open_bench):
    bench = open_bench(script="troubled_node.py")
    (bench.folder / "built").touch()
    bench.see_fruit()
    assert bench.hear("a GPU is present but unused").level == DiagnosticStatus.WARN
    for trouble, cause in [
        ("hang", "at one frame for"),
        ("fail", "fallen off the bus"),
        ("bug", "unforeseen error.*ZeroDivisionError"),
        ("slow", r"frames are dropped.*each takes \d+ ms"),
    ]:
        bench.set(blind_time=60 if trouble == "slow" else 0.4)
        bench.answer_to(bench.send())
        (bench.folder / trouble).touch()
        bench.hear(cause, bench.send)
        if trouble != "slow":
            assert_withdrawn(bench)
            assert not bench.call("~/claim", Trigger).success
        (bench.folder / trouble).unlink()
        bench.set(blind_time=60)
        bench.see_fruit()
