"""`evaluate` says which images and classes its scores are of."""

import json
from pathlib import Path

import numpy as np
import pytest

from picking_perception.cli.main import main
from picking_perception.datasets.trained_on import digest, write_trained_on
from picking_perception.sources.images import write_image


@pytest.fixture
def evaluate(tmp_path, scripted_model):
    """Scores a model that finds the fruit of photo 0 and misses that of photo 1."""
    model, data = scripted_model(["apple"], [(80, 80, 160, 160, 0.9, "apple")]), tmp_path / "data"

    def run(names, trained_on=(), options=()):
        for number, name in enumerate(names):
            write_image(data / f"{number}.png", np.full((320, 320, 3), 99 + number, np.uint8))
            line = f"{names.index(name)} {0.375 + 0.4 * number} 0.375 0.25 0.25"
            (data / f"{number}.txt").write_text(line)
        (data / "classes.txt").write_text("\n".join(dict.fromkeys(names)))
        write_trained_on((digest(data / f"{number}.png") for number in trained_on), Path(model))
        command = ["evaluate", str(data), "--model", model, "--runtime", "cpu", *options]
        failed = main([*command, "--out", str(tmp_path / "out")])
        return None if failed else json.loads((tmp_path / "out/scores.json").read_text())

    return run


@pytest.mark.parametrize(
    ("trained_on", "options", "recall", "warning"),
    [
        ([0], [], 0, "only the other 1 are scored"),
        ([0], ["--with-trained"], 0.5, "1 of these 2 images, so the scores flatter"),
        ([0, 1], [], 0.5, "2 of these 2 images, so the scores flatter"),
    ],
)
def test_training_images_are_never_scored_in_silence(
    evaluate, caplog, trained_on, options, recall, warning
):
    assert evaluate(["apple", "apple"], trained_on, options)["all"]["recall"] == recall
    assert warning in caplog.text


def test_another_crops_labels_give_a_baseline(evaluate, caplog):
    assert evaluate(["pear", "quince"])["classes"]["any"]["recall"] == 0.5
    assert "any class matches any" in caplog.text


def test_classes_that_match_in_part_are_ignored_only_when_asked(evaluate, capsys):
    assert evaluate(["pear", "apple"]) is None
    assert "give --ignore-classes" in capsys.readouterr().err
    assert evaluate(["pear", "apple"], options=["--ignore-classes"])["all"]["recall"] == 0.5
