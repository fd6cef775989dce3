"""A Faster R-CNN's ONNX file beside torchvision's own forward pass, on labelled images.

python benchmarks/rcnn_export.py MODEL DATA

Both lists are scored as they come, before the detector's suppression across classes.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.models.detection.image_list import ImageList

from picking_perception.core.detections import Detections
from picking_perception.datasets.load import load_data_set
from picking_perception.detection.loading import load_model
from picking_perception.detection.network import prepared_graph
from picking_perception.detection.resize import Resize
from picking_perception.evaluation.detection import LOWEST_SCORE, Evaluation, outcome_of
from picking_perception.sources.images import read_image
from picking_perception.training.export import network_input
from picking_perception.training.stored import stored_shortlist


class Unchanged(torch.nn.Module):
    """In place of torchvision's resize: both sides are to see the same pixels."""

    def forward(self, images, targets):
        return ImageList(torch.stack(images), [image.shape[1:] for image in images]), targets

    def postprocess(self, results, *_):
        return results


class Levels(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network.levels(images.permute(0, 2, 3, 1))


@torch.no_grad()
def main(folder, data):
    model, network = load_model(folder), stored_shortlist(folder).network
    stock = GeneralizedRCNN(Levels(network), network.rpn, network.stages[0], Unchanged()).eval()
    labels, outcomes, sessions = model.crop.labels, {"torchvision": [], "ONNX": []}, {}
    for labelled in load_data_set(data).val:
        frame = (labelled.width, labelled.height)
        size = model.input_size_for(frame)
        if size not in sessions:
            sessions[size] = onnxruntime.InferenceSession(prepared_graph(model, size, "fp32"))
        image = network_input(read_image(labelled.path), size)
        (own,) = stock([torch.from_numpy(image[0]).permute(2, 0, 1)])
        results = {
            "torchvision": [own["boxes"], own["scores"], own["labels"] - 1],
            "ONNX": [output[0] for output in sessions[size].run(None, {"image": image})],
        }
        for name, result in results.items():
            boxes, scores, classes = map(np.asarray, result)
            found = Detections(Resize.between(frame, size).to_frame(boxes), scores, classes)
            outcomes[name].append(outcome_of(labelled, found[scores >= LOWEST_SCORE], labels))
    for name, results in outcomes.items():
        scores = Evaluation(labels, results).box_ap
        print(f"{name:12}AP {scores['ap']:.4f}  AP50 {scores['ap50']:.4f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
