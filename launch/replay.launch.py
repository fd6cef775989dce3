"""A bag, played on simulated time into the node once that is ready.

ros2 launch picking_perception replay.launch.py bag:=row_7 target_frame:=odom rviz:=true
"""

from launch.actions import ExecuteProcess, Shutdown

from picking_perception.ros.launching import describe


def actions(launch):
    play = ["ros2", "bag", "play", launch.values["bag"], "--clock", "100"]
    play += ["--rate", launch.values["rate"], "--delay", launch.values["delay"]]
    play += ["--disable-keyboard-controls", *(["--loop"] if launch.is_on("loop") else [])]
    player = ExecuteProcess(cmd=play, output="screen", on_exit=Shutdown(reason="the bag has ended"))
    nodes = launch.nodes(on_exit=Shutdown(reason="the node has ended"))
    return [*nodes, launch.once_ready_for(launch.values["bag"], player)]


def generate_launch_description():
    return describe(
        actions,
        bag=(None, "The bag to play."),
        rate=("1.0", "How many times faster than life to play it."),
        delay=("3.0", "Seconds that the node, once it is ready, gets to discover the player."),
        loop=("false", "Play it again and again."),
        use_sim_time=("true", "Take the time from /clock."),
    )
