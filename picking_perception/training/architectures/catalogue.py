"""From an architecture's name to its network."""

from picking_perception.training.architectures.base import Architecture
from picking_perception.training.architectures.fast import FastDetector
from picking_perception.training.architectures.rcnn import CASCADE, Rcnn
from picking_perception.training.architectures.rcnn_backbones import pyramid_trunk, single_trunk
from picking_perception.training.architectures.yolo import Yolo
from picking_perception.training.options import Method


def build(method: Method, class_count: int, *, pretrained: bool) -> Architecture:
    arch, backbone, masks = method.arch, method.backbone, method.masks
    if arch == "fast":
        return FastDetector(
            backbone, class_count, masks=masks, scene=method.scene, pretrained=pretrained
        )
    if arch.startswith("yolov3"):
        whole, aligned = arch == "yolov3", method.aligned_loss
        return Yolo(backbone, class_count, whole=whole, aligned=aligned, pretrained=pretrained)
    trunk = (pyramid_trunk if masks else single_trunk)(backbone, pretrained=pretrained)
    stages = len(CASCADE) if arch.startswith("cascade") else 1
    return Rcnn(trunk, class_count, stages=stages, masks=masks)
