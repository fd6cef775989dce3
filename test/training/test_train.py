import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from picking_perception.cli.main import main
from picking_perception.datasets.load import load_data_set
from picking_perception.detection.card import read_card
from picking_perception.detection.model import model_path
from picking_perception.detection.reference import read_reference
from picking_perception.errors import InputError
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard
from picking_perception.sources.images import write_image
from picking_perception.training import batches as batches_module
from picking_perception.training.batches import Batches
from picking_perception.training.export import torch_reference
from picking_perception.training.fit import Budget, Fit
from picking_perception.training.loss import detection_loss
from picking_perception.training.network import FastDetector
from picking_perception.training.stored import stored_shortlist


def write_yolo(folder, stem, image, boxes):
    write_image(folder / f"{stem}.png", image)
    corners = np.reshape(boxes, (-1, 2, 2)) / image.shape[1::-1]
    rows = np.hstack([np.zeros((len(corners), 1)), corners.mean(axis=1), np.ptp(corners, axis=1)])
    np.savetxt(folder / f"{stem}.txt", rows)
    (folder / "classes.txt").write_text("果")


@pytest.fixture(scope="module")
def orchard_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed in range(4):
        camera = SimulatedCamera(seed, d435_color(320, 192), stereo=None)
        view = camera.view(grow_orchard(seed=seed, length=1.2), facing_row(0.6))
        write_yolo(folder, seed, view.frame.color, view.truth.boxes[view.truth.visible > 0.2])
    return folder


def small_network():
    torch.manual_seed(0)
    return FastDetector("mobilenetv4_conv_small_050", 1, pretrained=False)


def test_train_makes_a_model_that_evaluate_and_detect_load(orchard_data, tmp_path, capsys):
    out = tmp_path / "mine"
    command = ["train", str(orchard_data), "--out", str(out), "--from", "apple", "--size", "256"]
    assert main([*command, "--steps", "2", "--shape", "pear"]) == 0
    card = read_card(out)
    assert (card.crop.labels, card.crop.shape, card.training["steps"]) == (("果",), "pear", 2)
    assert card.training["from"]["licence"] == read_card(model_path("apple")).training["licence"]
    assert {"loss.png", "precision-recall.png"} <= {file.name for file in out.iterdir()}

    report = tmp_path / "report"
    assert main(["evaluate", str(orchard_data), "--model", str(out), "--out", str(report)]) == 0
    assert json.loads((report / "scores.json").read_text())["boxes"]["ap50"] > 0.3
    assert any((report / "mistakes").iterdir())

    assert main([*command, "--seed", "1"]) == 2
    assert "from a run with other labels or options" in capsys.readouterr().err


def test_train_leaves_a_folder_of_other_files_alone(orchard_data, tmp_path, capsys):
    (tmp_path / "model.onnx").write_text("mine")
    assert main(["train", str(orchard_data), "--out", str(tmp_path)]) == 2
    assert "already holds other files" in capsys.readouterr().err
    assert (tmp_path / "model.onnx").read_text() == "mine"


def test_an_interrupted_run_resumes_to_the_same_weights(orchard_data, tmp_path, monkeypatch):
    monkeypatch.setattr(batches_module, "VIEW_SIDE", 96)
    data = load_data_set(orchard_data)

    class Interrupted(Batches):
        def __getitem__(self, index):
            if index == 2:
                raise KeyboardInterrupt
            return super().__getitem__(index)

    def run(name, kind):
        batches = kind(data.train, data.classes, size=320, seed=0, workers=0)
        Fit(small_network(), tmp_path / name, "").run(batches, Budget(np.inf, 4))
        return load_file(tmp_path / name)

    with pytest.raises(KeyboardInterrupt):
        run("resumed", Interrupted)
    assert len(Fit(small_network(), tmp_path / "resumed", "").losses) == 2
    torch.testing.assert_close(run("resumed", Batches), run("whole", Batches), atol=1e-3, rtol=0)


def test_the_network_learns_where_a_fruit_is():
    network, images = small_network(), torch.zeros((2, 96, 96, 3), dtype=torch.uint8)
    images[0, 20:50, 40:80] = 255
    truths = [torch.tensor([[40.0, 20, 80, 50, 0]]), torch.empty((0, 5))]
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(60):
        optimizer.zero_grad()
        detection_loss(network(images), truths).backward()
        optimizer.step()
    logits, boxes, _ = network(images)
    assert boxes[0, logits[0].argmax()].tolist() == pytest.approx([40, 20, 80, 50], abs=5)
    assert logits[0].max() > logits[1].max() + 1


def test_boxes_stay_on_their_fruit_through_augmentation(tmp_path, monkeypatch):
    monkeypatch.setattr(batches_module, "relit", lambda image, *_, **__: image)
    image = np.zeros((300, 400, 3), np.uint8)
    image[100:160, 50:150] = 255
    write_yolo(tmp_path, "a", image, [50, 100, 150, 160])
    data = load_data_set(tmp_path)
    batches = Batches(data.train, data.classes, size=400, seed=0, workers=0)
    views = [view for index in (0, 1, 4) for view in zip(*batches[index], strict=True)]
    shares = [
        (pixels[y1:y2, x1:x2] > 127).float().mean()
        for pixels, truth in views
        for x1, y1, x2, y2, _ in truth.round().int().tolist()
    ]
    assert len(shares) > 30
    assert min(shares) > 0.8


def test_the_shipped_weights_give_the_shipped_reference():
    folder = model_path("apple")
    reference = read_reference(folder, (640, 352))
    found = torch_reference(stored_shortlist(folder), reference.image, reference.size).best
    assert np.sort(found.scores) == pytest.approx(np.sort(reference.best.scores), abs=0.01)


def test_an_unknown_backbone_is_named():
    with pytest.raises(InputError, match="cannot load the timm backbone 'resnet19'"):
        FastDetector("resnet19", 1, pretrained=False)
