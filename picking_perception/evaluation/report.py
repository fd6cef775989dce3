"""An evaluation as figures, as text, and as pictures of its worst mistakes."""

from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.detections import Detections
from picking_perception.evaluation.detection import Evaluation, Outcome
from picking_perception.reporting.annotate import annotate
from picking_perception.reporting.text import text_table
from picking_perception.sources.images import read_image, write_image

_WORST_IMAGES = 12
_KINDS = ("right", "missed", "false")


def scores_of(evaluation: Evaluation, threshold: float) -> dict[str, Any]:
    classes = {name: evaluation.counts(threshold, n) for n, name in enumerate(evaluation.labels)}
    confusion = evaluation.confusion(threshold)
    # A COCO model has 80 classes, of which an orchard shows one or two.
    seen = np.append((confusion + confusion.T).sum(axis=0)[:-1] > 0, True)
    names = [name for name, used in zip(evaluation.labels, seen, strict=False) if used]
    ap50 = evaluation.box_ap["ap50_by_class"]
    return {
        "images": len(evaluation.outcomes),
        "threshold": threshold,
        "boxes": evaluation.box_ap,
        "masks": evaluation.mask_ap,
        "all": {"ap50": evaluation.ap50} | evaluation.counts(threshold),
        "classes": {name: {"ap50": ap50[name]} | classes[name] for name in names},
        "tags": {
            tag: {"ap50": part.box_ap["ap50"]} | part.counts(threshold)
            for tag, part in evaluation.by_tag().items()
        },
        "confusion": {"classes": [*names, "nothing"], "rows": confusion[seen][:, seen].tolist()},
        "counting": evaluation.counting_error(threshold),
    }


def scores_as_text(scores: dict[str, Any]) -> str:
    kinds = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
    coco = [
        [name, *(scores[name][k] for k in kinds)] for name in ("boxes", "masks") if scores[name]
    ]
    parts = [("all", scores["all"]), *scores["classes"].items(), *scores["tags"].items()]
    names, counting = scores["confusion"]["classes"], scores["counting"]
    confusion = [[name, *row] for name, row in zip(names, scores["confusion"]["rows"], strict=True)]
    return "\n\n".join(
        [
            f"{scores['images']} images; counted at IoU 0.5 and score {scores['threshold']:g}",
            text_table(["", *kinds], coco),
            text_table(["", *scores["all"]], [[name, *part.values()] for name, part in parts]),
            text_table(["labelled \\ detected", *names], confusion),
            f"counting error: {counting['mean_absolute']:.2f} an image, "
            f"{counting['total_share']:+.1%} in total",
        ]
    )


def write_worst_mistakes(evaluation: Evaluation, threshold: float, folder: Path) -> None:
    marked = [(_marked(outcome, threshold), outcome.image.path) for outcome in evaluation.outcomes]
    marked.sort(key=lambda entry: -np.count_nonzero(entry[0].classes))
    for rank, (boxes, path) in enumerate(marked[:_WORST_IMAGES], start=1):
        if boxes.classes.any():
            write_image(
                folder / f"{rank:02}-{path.stem}.jpg", annotate(read_image(path), boxes, _KINDS)
            )


def _marked(outcome: Outcome, threshold: float) -> Detections:
    """Detections and missed labels, with indices of _KINDS for classes."""
    found, hits, _ = outcome.match(threshold)
    missed = np.delete(outcome.boxes, hits[hits >= 0], axis=0)
    return Detections(
        np.vstack([found.boxes, missed]),
        np.append(found.scores, np.zeros(len(missed))),
        np.append(np.where(hits >= 0, 0, 2), np.ones(len(missed), int)),
    )
