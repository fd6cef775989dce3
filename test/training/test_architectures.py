"""Every architecture takes a step, exports, agrees with torch and builds a TensorRT engine."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign, batched_nms

from picking_perception.core.detections import box_iou
from picking_perception.detection import graph
from picking_perception.detection.decode import decode_candidates
from picking_perception.detection.resize import Resize
from picking_perception.detection.runtimes import tensor_rt
from picking_perception.training.architectures import rcnn, rcnn_backbones
from picking_perception.training.architectures.catalogue import build
from picking_perception.training.architectures.fixed_shapes import RegionReader, suppressed
from picking_perception.training.architectures.yolo import k_means_anchors
from picking_perception.training.export import to_onnx
from picking_perception.training.optimizers import Optimizers
from picking_perception.training.options import ARCHITECTURES
from picking_perception.training.stored import Shortlist
from picking_perception.training.truth import Truth

SMALL = [
    ("fast", "mobilenetv4_conv_small_050"),
    ("yolov3-13", "plain-7-narrow"),
    ("faster-rcnn", "resnet10t"),
    ("cascade-mask-rcnn", "resnet10t"),
]
PAPERS = [
    ("yolov3", "darknet53"),
    ("yolov3-13", "plain-7"),
    *(("faster-rcnn", name) for name in ("vgg16", "vgg-cnn-m-1024", "zf", "resnet101")),
    *((a, b) for a in ("mask-rcnn", "cascade-mask-rcnn") for b in ("resnet50", "resnet101")),
]


@pytest.fixture
def narrow(monkeypatch):
    """R-CNN heads of a tenth of the papers' size."""
    monkeypatch.setattr(rcnn_backbones, "NECK_CHANNELS", 32)
    monkeypatch.setattr(rcnn, "_DENSE_WIDTH", 128)
    monkeypatch.setattr(rcnn, "_SORTED_BOXES", 300)
    monkeypatch.setattr(rcnn, "PROPOSALS", 60)
    monkeypatch.setattr(rcnn, "MOST_MASKS", 20)


def made(arch, backbone, **options):
    torch.manual_seed(0)
    method = replace(ARCHITECTURES[arch], backbone=backbone, **options)
    method = replace(method, masks=True) if arch == "fast" else method
    network = build(method, 2, pretrained=False)
    if "yolo" in arch:
        network.anchors.copy_(
            torch.linspace(60, 20, network.anchors.numel()).view_as(network.anchors)
        )
    return network, method


def discs(seed, width=128, height=128):
    """A red disc and a green one, of two classes, on noise."""
    random = np.random.default_rng(seed)
    image = random.integers(0, 90, (height, width, 3), np.uint8)
    boxes = []
    for half, color in enumerate([(230, 30, 30), (30, 230, 30)]):
        radius = int(random.integers(14, 28))
        x = int(random.integers(radius, width // 2 - radius + 1)) + (half + seed) % 2 * width // 2
        y = int(random.integers(radius, height - radius))
        cv2.circle(image, (x, y), radius, color, -1)
        boxes.append([x - radius, y - radius, x + radius, y + radius])
    disc = cv2.circle(np.zeros((56, 56), np.uint8), (28, 28), 28, 255, -1)
    masks = torch.from_numpy(np.stack([disc, disc]))
    scene = torch.zeros(image.shape[:2], dtype=torch.uint8)
    return torch.from_numpy(image), Truth(
        torch.tensor(boxes).float(), torch.arange(2), masks, scene
    )


def step(network, optimizers, seeds, rate, phase=0):
    images, truths = zip(*map(discs, seeds), strict=True)
    network.zero_grad()
    loss = network.loss(torch.stack(images), truths, phase)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
    optimizers.step(rate)
    return loss.item()


def check_step_export_and_engine(arch, backbone):
    network, method = made(arch, backbone)
    before = {name: weights.clone() for name, weights in network.named_parameters()}
    optimizers = Optimizers(network, method)
    assert np.isfinite([step(network, optimizers, [n, n + 1], 1e-4) for n in (0, 2)]).all()
    moved = [not torch.equal(before[name], w) for name, w in network.named_parameters()]
    assert np.mean(moved) > 0.7

    # Traced at one size and run at another, as a model folder's file is.
    shortlist, size = Shortlist(network, [(128, 96), (192, 160)]), (192, 160)
    model = to_onnx(shortlist, (128, 96))
    graph.for_images(model, size)
    assert model.opset_import[0].version <= 17
    assert all(all(graph.shape_of(value)) for value in model.graph.output)
    assert not {node.op_type for node in model.graph.node} & {"If", "Loop", "NonZero"}
    image = discs(9, *size)[0][None]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    exported = session.run(None, {graph.INPUT: image.numpy()})
    with torch.no_grad():
        own = [output.numpy() for output in shortlist(image)]
    assert [output.shape for output in exported] == list(
        map(tuple, map(graph.shape_of, model.graph.output))
    )
    assert exported[1][0, :10] == pytest.approx(own[1][0, :10], abs=1e-4)
    # Near-equal scores may change places, so each box is looked for among all.
    twins = np.abs(own[0][0, :10, None] - exported[0][0]).max(axis=2) + (
        own[2].T[:10] != exported[2]
    )
    assert np.median(twins.min(axis=1)) < 0.01
    if network.output_names[3:]:
        assert np.median(np.abs(exported[3][0, twins.argmin(axis=1)] - own[3][0, :10])) < 1e-3

    pytest.importorskip("tensorrt_rtx_libs", reason="needs TensorRT-RTX, which is for x86_64")
    graph.to_half(model)
    onnx.checker.check_model(model, full_check=True)
    assert len(tensor_rt.build_engine(model.SerializeToString(), "fp16")) > 1e5


@pytest.mark.parametrize(("arch", "backbone"), SMALL)
def test_a_small_variant_steps_exports_and_builds(arch, backbone, narrow):
    check_step_export_and_engine(arch, backbone)


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "backbone"), PAPERS)
def test_each_of_the_papers_networks_steps_exports_and_builds(arch, backbone):
    check_step_export_and_engine(arch, backbone)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "backbone"), [*SMALL, ("yolov3", "resnet10t"), ("mask-rcnn", "resnet10t")]
)
def test_each_family_learns_to_find_new_discs(arch, backbone, narrow):
    check_learning(*made(arch, backbone))


def test_yolov3_learns_to_find_new_discs_with_the_aligned_loss():
    check_learning(*made("yolov3-13", "plain-7-narrow", aligned_loss=True))


def check_learning(network, method):
    optimizers, steps = Optimizers(network, replace(method, optimizer="adamw")), 200
    for number in range(steps):
        rate = 1.5e-3 * min((number + 1) / 20, 1.3 * (1 - number / steps), 1)
        step(network, optimizers, range(3 * number, 3 * number + 3), rate)
    shortlist, right = Shortlist(network, [(128, 128)]), []
    for image, truth in map(discs, range(5000, 5010)):
        with torch.no_grad():
            outputs = [output.numpy() for output in shortlist(image[None])]
        named = dict(zip(network.output_names, outputs, strict=True))
        found = decode_candidates(named, Resize.between((128, 128), (128, 128)), 0.01)[:2]
        overlaps = box_iou(found.boxes, truth.boxes.numpy())
        right += list(overlaps[np.arange(len(found)), found.classes] > 0.6)
        if method.masks:
            disc = cv2.resize(truth.masks[0].numpy(), found.masks.shape[1:]) > 127
            assert (found.masks[0] == disc).mean() > 0.85  # A full box would score 0.79.
    assert sum(right) >= 17


def test_alternating_training_moves_each_part_in_its_own_step(narrow):
    network, method = made("faster-rcnn", "resnet10t")
    network.alternate()
    optimizers, moved = Optimizers(network, method), []
    for phase in range(network.phases):
        before = {name: value.clone() for name, value in network.state_dict().items()}
        step(network, optimizers, [0, 1], 1e-3, phase)
        changed = [k for k, v in network.state_dict().items() if not torch.equal(before[k], v)]
        moved.append({name.split(".")[0] for name in changed})
    assert moved == [{"first_trunk", "rpn"}, {"backbone", "neck", "stages"}, {"rpn"}, {"stages"}]


def test_the_fixed_forward_pass_finds_what_torchvisions_own_finds(narrow):
    network, method = made("faster-rcnn", "resnet10t")
    optimizers = Optimizers(network, method)
    for seed in range(4):
        step(network, optimizers, [seed], 1e-3)
    image, sizes = discs(9, 192, 160)[0][None], [(160, 192)]
    with torch.no_grad():
        boxes, scores, classes = Shortlist(network, [(192, 160)])(image)
        levels = network.levels(image)
        regions, _ = network.rpn(ImageList(image.permute(0, 3, 1, 2), sizes), levels)
        (expected,), _ = network.stages[0](levels, regions, sizes)
    real = scores[0] > 0
    assert real.sum() > 20
    torch.testing.assert_close(scores[0, real], expected["scores"], atol=1e-5, rtol=0)
    torch.testing.assert_close(boxes[0, real], expected["boxes"], atol=1e-2, rtol=0)
    assert torch.equal(classes[0, real] + 1, expected["labels"])


def random_boxes(count, width, height):
    corners = torch.rand(count, 2, 2) * torch.tensor([width, height])
    corners[:, 1] = corners[:, 0] + 600 * torch.rand(count, 2) ** 3 + 0.5
    return corners.minimum(torch.tensor([width, height])).reshape(-1, 4)


@pytest.mark.parametrize(("strides", "side", "samples"), [((16,), 7, 2), ((4, 8, 16, 32), 14, 1)])
def test_regions_are_read_as_torchvision_reads_them(strides, side, samples):
    torch.manual_seed(0)
    levels = {str(s): torch.randn(1, 3, 640 // s, 800 // s) for s in strides}
    boxes = torch.cat([random_boxes(300, 800, 640), torch.tensor([[0.0, 0, 800, 640]])])
    expected = MultiScaleRoIAlign(list(levels), side, samples)(levels, [boxes], [(640, 800)])
    read = RegionReader(list(levels.values()), strides[0], torch.tensor([800.0, 640]))
    for way in (read, read.gathered):
        torch.testing.assert_close(way(boxes, side, samples), expected, atol=5e-4, rtol=0)
    assert read.gathered(boxes[:0], side, samples).shape == (0, 3, side, side)


def test_a_pretrained_rcnn_keeps_its_finest_layers_and_its_statistics(narrow):
    network, method = made("cascade-mask-rcnn", "resnet18")
    network.freeze_slow_layers()
    before = {name: value.clone() for name, value in network.backbone.state_dict().items()}
    step(network, Optimizers(network, method), [0, 1], 1e-3)
    moved = [k for k, v in network.backbone.state_dict().items() if not torch.equal(before[k], v)]
    assert {name.split(".")[0] for name in moved} == {"layer2", "layer3", "layer4"}
    assert not any("bn" in name for name in moved)


def test_suppression_keeps_what_torchvision_keeps():
    torch.manual_seed(0)
    boxes, groups = random_boxes(800, 200, 200), torch.randint(3, (800,))
    scores = torch.linspace(1, 0.1, 800)
    kept = suppressed(boxes, scores, 0.5, 0, groups).nonzero()[:, 0]
    assert len(kept) < 750
    assert kept.tolist() == batched_nms(boxes, scores, groups, 0.5).tolist()


def test_suppression_follows_a_long_chain_of_boxes():
    boxes = torch.tensor([0.0, 0, 100, 100]) + torch.arange(30)[:, None] * torch.tensor(
        [25, 0, 25, 0]
    )
    kept = suppressed(boxes, torch.linspace(1, 0.5, 30), 0.5, 0).nonzero()[:, 0]
    assert kept.tolist() == list(range(0, 30, 2))


def test_k_means_finds_the_sizes_that_fruit_come_in():
    kinds = np.array([[120.0, 90], [30, 60], [14, 14]])
    sizes = kinds.repeat([40, 100, 60], axis=0) * np.random.default_rng(0).normal(1, 0.03, (200, 2))
    assert k_means_anchors(sizes, 3) == pytest.approx(kinds, rel=0.03)
