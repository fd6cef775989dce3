"""Answers cases from standard input with the real cv_bridge or tf2. Runs in the system's Python."""

import json
import sys


def cv_bridge(case):
    from cv_bridge import CvBridge
    from sensor_msgs.msg import Image

    wanted = case.pop("wanted")
    message = Image(**{**case, "data": bytes.fromhex(case["data"])})
    return CvBridge().imgmsg_to_cv2(message, wanted).tolist()


def tf2_py(case):
    import tf2_py
    from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
    from rospy import Time

    buffer, answers = tf2_py.BufferCore(), []
    for parent, child, stamp_ns, shift, turn, static in case["links"]:
        link = TransformStamped(child_frame_id=child)
        link.header.frame_id, link.header.stamp = parent, Time(*divmod(stamp_ns, 10**9))
        link.transform.translation, link.transform.rotation = Vector3(*shift), Quaternion(*turn)
        (buffer.set_transform_static if static else buffer.set_transform)(link, "test")
    for target, source, stamp_ns in case["queries"]:
        try:
            found = buffer.lookup_transform_core(target, source, Time(*divmod(stamp_ns, 10**9)))
        except tf2_py.TransformException:
            answers.append(None)
            continue
        shift, turn = found.transform.translation, found.transform.rotation
        answers.append([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
    return answers


if __name__ == "__main__":
    answer = {"cv_bridge": cv_bridge, "tf2_py": tf2_py}[sys.argv[1]]
    json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
