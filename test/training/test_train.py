import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from picking_perception.cli.main import main
from picking_perception.core.errors import InferenceError, InputError
from picking_perception.core.scene import Material
from picking_perception.datasets.labelled import Instance, LabelledImage
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.scene_maps import SCENE_TAG
from picking_perception.detection.card import read_card
from picking_perception.detection.detector import Detector
from picking_perception.detection.model import model_path
from picking_perception.detection.reference import read_reference
from picking_perception.detection.settings import DetectionSettings
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard
from picking_perception.sources.images import read_image, write_image
from picking_perception.training import batches as batches_module
from picking_perception.training.architectures.backbones import load_backbone_weights, timm_stages
from picking_perception.training.architectures.catalogue import build
from picking_perception.training.batches import Batches
from picking_perception.training.export import torch_reference
from picking_perception.training.fit import Budget, Fit
from picking_perception.training.lighting import relit
from picking_perception.training.options import Method
from picking_perception.training.stored import stored_shortlist
from picking_perception.training.truth import Truth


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


SMALL = Method(backbone="mobilenetv4_conv_small_050", view=128, batch=4)


def small_network():
    torch.manual_seed(0)
    return build(SMALL, 1, pretrained=False)


def test_train_makes_a_model_that_evaluate_and_detect_load(orchard_data, tmp_path, capsys, caplog):
    out = tmp_path / "mine"
    command = ["train", str(orchard_data), "--out", str(out), "--from", "apple", "--size", "256"]
    assert main([*command, "--steps", "2", "--shape", "pear"]) == 0
    card = read_card(out)
    assert (card.crop.labels, card.crop.shape, card.training["steps"]) == (("果",), "pear", 2)
    assert card.training["from"]["licence"] == read_card(model_path("apple")).training["licence"]
    assert {"loss.png", "precision-recall.png"} <= {file.name for file in out.iterdir()}
    assert (out / "weights.safetensors").stat().st_mode == (out / "model.onnx").stat().st_mode

    stored = read_image(out / "reference.jpg")
    for photo in map(read_image, orchard_data.glob("*.png")):
        assert cv2.absdiff(cv2.resize(stored, photo.shape[1::-1]), photo).mean() > 20

    report = tmp_path / "report"
    assert main(["evaluate", str(orchard_data), "--model", str(out), "--out", str(report)]) == 0
    scores = json.loads((report / "scores.json").read_text())
    assert (scores["images"], scores["trained_on"]) == (1, 0)
    assert "trained on 3 of these 4 images, so only the other 1" in caplog.text
    assert scores["boxes"]["ap50"] > 0.3
    assert any((report / "mistakes").iterdir())

    assert main([*command, "--seed", "1"]) == 2
    assert "from a run with other labels or options" in capsys.readouterr().err


def test_train_leaves_a_folder_of_other_files_alone(orchard_data, tmp_path, capsys):
    (tmp_path / "model.onnx").write_text("mine")
    assert main(["train", str(orchard_data), "--out", str(tmp_path)]) == 2
    assert "already holds other files" in capsys.readouterr().err
    assert (tmp_path / "model.onnx").read_text() == "mine"


def test_an_interrupted_run_resumes_to_the_same_weights(orchard_data, tmp_path):
    data = load_data_set(orchard_data)

    class Interrupted(Batches):
        def __getitem__(self, index):
            if index == 2:
                raise KeyboardInterrupt
            return super().__getitem__(index)

    def run(name, kind):
        batches = kind(data.train, data.classes, SMALL, size=320, seed=0, workers=0)
        Fit(small_network(), SMALL, tmp_path / name, "").run(batches, Budget(np.inf, 4))
        return load_file(tmp_path / name)

    with pytest.raises(KeyboardInterrupt):
        run("resumed", Interrupted)
    assert len(Fit(small_network(), SMALL, tmp_path / "resumed", "").losses) == 2
    torch.testing.assert_close(run("resumed", Batches), run("whole", Batches), atol=1e-3, rtol=0)


def test_the_network_learns_where_a_fruit_is():
    network, images = small_network(), torch.zeros((2, 96, 96, 3), dtype=torch.uint8)
    images[0, 20:50, 40:80] = 255
    labels = torch.tensor([[40.0, 20, 80, 50]]), torch.tensor([0]), torch.zeros((1, 0, 0))
    scene = images[1, ..., 0]
    truths = [Truth(*labels, scene), Truth(*(part[:0] for part in labels), scene)]
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(60):
        optimizer.zero_grad()
        network.loss(images, truths, 0).backward()
        optimizer.step()
    logits, boxes, *_ = network(images)
    assert boxes[0, logits[0].argmax()].tolist() == pytest.approx([40, 20, 80, 50], abs=5)
    assert logits[0].max() > logits[1].max() + 1


@pytest.mark.parametrize("plain", [False, True])
def test_boxes_and_masks_stay_on_their_fruit_through_augmentation(tmp_path, monkeypatch, plain):
    for change in ("relit", "recolored"):
        monkeypatch.setattr(batches_module, change, lambda image, *_, **__: image)
    corners = np.array([[50, 100], [170, 110], [60, 190]])
    image = cv2.fillPoly(np.zeros((300, 400, 3), np.uint8), [corners], (255, 255, 255))
    write_image(tmp_path / "a.png", image)
    triangle = Instance.from_polygon("apple", corners.astype(float))
    labelled = LabelledImage(tmp_path / "a.png", 400, 300, (triangle,))
    method = Method(masks=True, plain_views=plain)
    batches = Batches([labelled], ["apple"], method, size=400, seed=0, workers=0)
    agreement = []
    for pixels, truth in (v for index in (0, 1, 4) for v in zip(*batches[index], strict=True)):
        masks = truth.masks_within(truth.boxes, torch.arange(len(truth.boxes)), 16)
        for (x1, y1, x2, y2), mask in zip(truth.boxes.round().int().tolist(), masks, strict=True):
            seen = cv2.resize(pixels[y1:y2, x1:x2, 0].numpy(), (16, 16))
            agreement.append(((seen > 127) == (mask.numpy() > 0.5)).mean())
    assert len(agreement) > 30
    assert np.percentile(agreement, 5) > 0.85


def test_a_scene_map_is_learnt_from_the_labels(tmp_path):
    random, images = np.random.default_rng(0), []
    colors = np.uint8([(120, 80, 50), (40, 170, 40), (220, 30, 30)])
    for number in range(2):
        scene = np.full((128, 128), Material.RIGID, np.uint8)
        scene[:, 64 * number : 64 * number + 64] = Material.LEAF
        scene[40:88, 40:88] = Material.FRUIT
        write_image(tmp_path / f"{number}-map.png", scene)
        noise = random.integers(0, 20, (128, 128, 3), np.uint8)
        write_image(path := tmp_path / f"{number}.png", colors[scene] + noise)
        fruit = Instance.from_polygon("apple", np.array([[40.0, 40], [88, 40], [88, 88], [40, 88]]))
        images.append(LabelledImage(path, 128, 128, (fruit,), {SCENE_TAG: f"{number}-map.png"}))
    method = replace(SMALL, masks=True, scene=True, batch=2, plain_views=True, optimizer="adamw")
    method = replace(method, learning_rate=0.01)
    torch.manual_seed(0)
    network = build(method, 1, pretrained=False)
    batches = Batches(images, ["apple"], method, size=128, seed=0, workers=0)
    Fit(network, method, tmp_path / "checkpoint", "").run(batches, Budget(np.inf, 30))
    found = network.eval()(torch.tensor(read_image(path))[None]).scene[0].argmax(dim=0).numpy()
    for material in (Material.RIGID, Material.LEAF, Material.FRUIT):
        assert (found[scene[2::4, 2::4] == material] == material).mean() > 0.7


def test_the_shipped_weights_give_the_shipped_reference():
    folder = model_path("apple")
    reference = read_reference(folder, (640, 352))
    found = torch_reference(stored_shortlist(folder), reference.image, reference.size).best
    assert np.sort(found.scores) == pytest.approx(np.sort(reference.best.scores), abs=0.01)


def test_an_unknown_backbone_is_named():
    with pytest.raises(InputError, match="cannot load the timm backbone 'resnet19'"):
        build(Method(backbone="resnet19"), 1, pretrained=False)


@pytest.fixture(scope="module")
def outlined_data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("outlined"), np.random.default_rng(0)
    for number in range(4):
        image = random.integers(0, 60, (128, 128, 3), np.uint8)
        corners = np.array([[10, 10], [60, 15], [20, 70]]) + random.integers(0, 50, 2)
        write_image(folder / f"{number}.png", cv2.fillPoly(image, [corners], (220, 40, 40)))
        np.savetxt(folder / f"{number}.txt", [[0, *corners.ravel() / 128]])
    (folder / "classes.txt").write_text("berry")
    return folder


def test_outlined_labels_give_a_model_with_masks_that_runtimes_are_held_to(outlined_data, tmp_path):
    out = tmp_path / "mine"
    command = ["train", str(outlined_data), "--out", str(out), "--from", "apple", "--steps", "3"]
    assert main([*command, "--size", "128", "--view", "128", "--batch", "2"]) == 0
    assert "mask_ap50" in read_card(out).scores
    settings = DetectionSettings(model=str(out), min_score=0.005, precision="fp32")
    found = Detector(settings).detect(read_image(outlined_data / "0.png"))
    assert len(found.masks) == len(found) > 0

    results = json.loads((out / "reference.json").read_text())
    for rows in results.values():
        rows[:] = [row[:6] + [1 - covered for covered in row[6:]] for row in rows]
    (out / "reference.json").write_text(json.dumps(results))
    with pytest.raises(InferenceError, match="its results are wrong"):
        Detector(settings)


def test_a_recipe_with_a_sweep_trains_a_papers_network_at_each_rate(orchard_data, tmp_path, capsys):
    recipe, out = tmp_path / "recipe.yaml", tmp_path / "out"
    lines = ["arch: yolov3-13", "size: 128", "view: 128", "batch: 2", "minutes: 600"]
    recipe.write_text("\r\n".join([*lines, "learning_rate: [1e-3, 0.0001]"]), "utf-8-sig")
    command = ["train", str(orchard_data), "--out", str(out), "--recipe", str(recipe)]
    assert main([*command, "--steps", "2"]) == 0
    assert capsys.readouterr().out.count("learning rate") == 2
    first, second = (load_file(out / f"lr-{r}" / "weights.safetensors") for r in (0.001, 0.0001))
    assert not torch.equal(first["routes.0.0.weight"], second["routes.0.0.weight"])
    assert first["anchors"].prod(dim=2).flatten().diff().max() < 0
    assert stored_shortlist(out / "lr-0.001").output_names == ("boxes", "scores", "classes")


@pytest.mark.parametrize("paper", ["apple", "wheat", "rosa", "gastrodia", "grape"])
def test_each_papers_recipe_is_understood(paper, tmp_path, capsys):
    assert main(["train", "absent", "--out", str(tmp_path), "--recipe", paper]) == 2
    assert "absent does not exist" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("arch: mask-rcnn", "has no polygons or masks"),
        ("aligned-loss: true", "is for --arch yolov3"),
        ("arch: yolov3\nmasks: true", "yolov3 has no masks"),
        ("alternating: true", "is for --arch faster-rcnn"),
        ("arch: faster-rcnn\nfrom: apple", "has --arch fast, not faster-rcnn"),
        ("arch: yolov3-13\nfreeze-backbone: true", "starts from random weights"),
        ("learning-rate: [0.001, 7]", "--learning-rate must be above 0"),
        ("stepz: 3", "has no option --stepz"),
        ("steps: many", "invalid int value: 'many'"),
        ("steps 3", "expected lines of the form"),
    ],
)
def test_a_recipe_that_cannot_work_gives_the_cause(orchard_data, tmp_path, capsys, recipe, cause):
    (path := tmp_path / "recipe.yaml").write_text(recipe)
    command = ["train", str(orchard_data), "--out", str(tmp_path / "out"), "--recipe", str(path)]
    assert main(command) == 2
    assert cause in capsys.readouterr().err


def test_a_file_of_weights_starts_a_deeper_backbone(tmp_path):
    shallow, deep = (timm_stages(n, (32,), pretrained=False)[0] for n in ("resnet18", "resnet34"))
    save_file(shallow.state_dict(), path := tmp_path / "resnet18.safetensors")
    load_backbone_weights(deep, path)
    assert torch.equal(deep.layer3[1].conv2.weight, shallow.layer3[1].conv2.weight)
    with pytest.raises(InputError, match="is not for this backbone"):
        load_backbone_weights(small_network().backbone, path)


def test_where_classes_differ_in_colour_an_orange_fruit_never_turns_red():
    random, orange = np.random.default_rng(0), np.full((16, 16, 3), (220, 110, 40), np.uint8)

    def hue_spread(true_color):
        views = np.stack([relit(orange, random, true_color=true_color) for _ in range(200)])
        hues = cv2.cvtColor(views.mean(axis=(1, 2), dtype=np.float32)[None], cv2.COLOR_RGB2HSV)
        return np.ptp(np.percentile(hues[0, :, 0], [5, 95]))

    assert hue_spread(True) < 8 < 20 < hue_spread(False)
