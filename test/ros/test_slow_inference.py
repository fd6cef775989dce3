"""A first frame may take long. Only a later one that does is a hang, and that is a failure."""

import signal

import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")


def test_a_slow_first_frame_is_a_warm_up_and_a_hang_ends_in_failure(open_bench):
    bench = open_bench(script="troubled_node.py")
    hang = bench.folder / "hang"
    hang.touch()
    (bench.folder / "built").touch()
    for _ in range(2):
        bench.hear("warming up on its first 848x480 frame", bench.send)
    hang.unlink()
    bench.repeat(bench.send, lambda: bench.is_ready, "the first answer")
    assert "hung" not in bench.log

    bench.set(blind_time=0.4)
    hang.touch()
    bench.hear("at one frame for .* probably hung", bench.send)
    bench.process.send_signal(signal.SIGTERM)
    assert bench.process.wait(60) == 2
    assert "inference has still not returned" in bench.log
