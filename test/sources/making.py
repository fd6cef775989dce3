"""Messages and bags for the tests, built with the rosbags library and never with our own code."""

import struct
from functools import cache

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from picking_perception.core.camera import Camera

STORE = get_typestore(Stores.ROS2_JAZZY)
COLOR = "/camera/camera/color/image_raw"
INFO = "/camera/camera/color/camera_info"
DEPTH = "/camera/camera/aligned_depth_to_color/image_raw"
OPTICAL = "camera_color_optical_frame"
SMALL = Camera(width=8, height=6, fx=10, fy=10, cx=3.5, cy=2.5)
START_NS = 1_700_000_000 * 10**9


def new(kind, *fields):
    package, name = kind.split("/")
    return STORE.types[f"{package}/msg/{name}"](*fields)


def header(stamp_ns, frame=OPTICAL):
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def image(pixels, encoding, stamp_ns=0, frame=OPTICAL, *, padding=0, big_endian=False):
    height, width = pixels.shape[:2]
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = stored.view(np.uint8).reshape(height, -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=170)
    fields = height, width, encoding, int(big_endian), rows.shape[1], rows.ravel()
    return new("sensor_msgs/Image", header(stamp_ns, frame), *fields)


def compressed(data, form, stamp_ns=0, frame=OPTICAL):
    content = np.frombuffer(data, np.uint8)
    return new("sensor_msgs/CompressedImage", header(stamp_ns, frame), form, content)


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def compressed_depth(values, stamp_ns=0, frame=OPTICAL):
    data = struct.pack("<iff", 0, 0, 0) + png(values)
    return compressed(data, "16UC1; compressedDepth png", stamp_ns, frame)


def info(camera=SMALL, frame=OPTICAL, *, binning=0, region=(0, 0, 0, 0)):
    return new(
        "sensor_msgs/CameraInfo",
        header(0, frame),
        camera.height,
        camera.width,
        camera.distortion_model,
        np.array(camera.distortion, float),
        camera.matrix.ravel(),
        np.eye(3).ravel(),
        np.c_[camera.matrix, np.zeros(3)].ravel(),
        binning,
        binning,
        new("sensor_msgs/RegionOfInterest", *region, False),
    )


def pose(shift=(0, 0, 0), turn=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    return matrix


def link(parent, child, stamp_ns, parent_from_child):
    shift = new("geometry_msgs/Vector3", *parent_from_child[:3, 3].tolist())
    quaternion = Rotation.from_matrix(parent_from_child[:3, :3]).as_quat().tolist()
    transform = new("geometry_msgs/Transform", shift, new("geometry_msgs/Quaternion", *quaternion))
    return new("geometry_msgs/TransformStamped", header(stamp_ns, parent), child, transform)


def tf(*arguments):
    return new("tf2_msgs/TFMessage", [link(*arguments)])


def serialised(message):
    return bytes(STORE.serialize_cdr(message, message.__msgtype__))


def write_bag(path, records, storage="MCAP", compression="NONE"):
    """Records are (log time, topic, message). A message given as bytes is written as it is."""
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        topics = {
            topic: writer.add_connection(topic, kind, typestore=STORE)
            for topic, kind in kinds_of(records).items()
        }
        for log_ns, topic, message in records:
            data = message if isinstance(message, bytes) else serialised(message)
            writer.write(topics[topic], log_ns, data)
    return path


def kinds_of(records):
    return {topic: m.__msgtype__ for _, topic, m in records if not isinstance(m, bytes)}


@cache
def _ros1_store():
    store = get_typestore(Stores.ROS1_NOETIC)
    definition = "geometry_msgs/TransformStamped[] transforms"
    store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


def write_ros1_bag(path, records, compression=None):
    store, writer = _ros1_store(), rosbag1.Writer(path)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        topics = {
            topic: writer.add_connection(topic, kind, typestore=store)
            for topic, kind in kinds_of(records).items()
        }
        for log_ns, topic, message in records:
            data = STORE.cdr_to_ros1(serialised(message), message.__msgtype__)
            writer.write(topics[topic], log_ns, data)
    return path
