import itertools
import os
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from std_msgs.msg import Bool

from picking_perception.core.errors import PickingError
from picking_perception.simulation.rig.frame_publisher import FramePublisher, frame_messages
from picking_perception.simulation.rig.rig import NODE_COMMAND, Rig
from picking_perception.sources.decoding import stamp_of

# Time limits are wide unless a test is about them, so that a loaded machine passes too.
PATIENT = {"blind_time": 60.0, "max_target_age": 60.0}


class Bench(Rig):
    """One node, one camera, and all that the node has published."""

    def __init__(self, shots, folder):
        super().__init__()
        self.folder, self._shots = folder, itertools.cycle(shots)
        self._numbers = itertools.count()

    def launch(self, *assignments, ros=(), script=None):
        """`script` stands in for the command's entry point, to bring about what is hard to."""
        self.camera = FramePublisher(self.node)
        self.targets = self.listen("~/targets", PoseArray)
        self.ready = self.listen("~/ready", Bool)
        self.diagnostics = self.listen("/diagnostics", DiagnosticArray)
        assignments = ["threads=1", *(f"{name}={x}" for name, x in PATIENT.items()), *assignments]
        arguments = [*(f"--set={text}" for text in assignments), "--ros-args", *ros]
        command = (
            [sys.executable, Path(__file__).with_name(script), "node"] if script else NODE_COMMAND
        )
        os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # as Humble always does; the rig undoes it
        log = self.enter_context((self.folder / "log").open("wb"))
        self.process = self.start(*command, *arguments, stdout=log, stderr=log, cwd=self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def is_ready(self):
        return bool(self.ready) and self.ready[-1].data

    @property
    def status(self):
        return self.diagnostics[-1].status[0]

    @property
    def facts(self):
        return {fact.key: fact.value for fact in self.status.values}

    def now_ns(self):
        return self.node.get_clock().now().nanoseconds

    def shot(self):
        """No two are alike, or a frame that a busy node drops would make the next look frozen."""
        frame = next(self._shots)
        color = frame.color.copy()
        color[0, 0, 0] = next(self._numbers) % 251
        return frame_messages(replace(frame, color=color))

    def send(self, stamp_ns=None, **changes):
        """One frame. A change replaces one of its messages, or with None leaves it out."""
        parts = {name: part for name, part in (self.shot() | changes).items() if part}
        return self.camera.send(parts, stamp_ns)

    def answer_to(self, stamp_ns, heard=None):
        heard = self.targets if heard is None else heard

        def answer():
            return next((message for message in heard if stamp_of(message) == stamp_ns), None)

        return self.wait_until(answer, "the answer to a frame")

    def repeat(self, action, until, what):
        """Does something, such as sending a frame, again and again until a condition holds."""
        due = 0.0

        def acted():
            nonlocal due
            if action and time.monotonic() > due:
                action()
                due = time.monotonic() + 0.1
            return until()

        return self.wait_until(acted, what)

    def see_fruit(self, send=None):
        """Sends frames until one that is sent from now on gives targets."""
        stamps = set()

        def offered():
            latest = self.targets and self.targets[-1]
            return (
                latest and stamp_of(latest) in stamps and latest.poses and self.is_ready and latest
            )

        return self.repeat(lambda: stamps.add((send or self.send)()), offered, "targets")

    def hear(self, pattern, send=None):
        """Waits for /diagnostics to say something anew."""
        self.diagnostics.clear()

        def said():
            statuses = (message.status[0] for message in self.diagnostics)
            return next((status for status in statuses if re.search(pattern, status.message)), None)

        return self.repeat(send, said, repr(pattern))

    def set(self, **values):
        parameters = [Parameter(name, value=x).to_parameter_msg() for name, x in values.items()]
        service = "~/set_parameters_atomically"
        return self.call(service, SetParametersAtomically, parameters=parameters).result

    def change(self, label="", number=0):
        transition = Transition(label=label, id=number)
        return self.call("~/change_state", ChangeState, transition=transition).success

    def state(self):
        return self.call("~/get_state", GetState).current_state.label

    def reconfigure(self, **values):
        assert self.change("deactivate")
        assert self.change("cleanup")
        assert self.set(**values).successful
        assert self.change("configure")
        assert self.change("activate")

    def wait_until(self, condition, what, *, seconds=60):
        try:
            return super().wait_until(condition, what, seconds=seconds)
        except PickingError as error:
            said = self.status.message if self.diagnostics else "nothing"
            raise AssertionError(f"{error}. The node says: {said}\n{self.log}") from None
