"""One training job for each of several learning rates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.detection.card import ModelCard
from picking_perception.training.fit import DivergedError
from picking_perception.training.options import Method, TrainingOptions
from picking_perception.training.train import train


def sweep(
    options: TrainingOptions, rates: Sequence[float], tell: Callable[[str], None]
) -> tuple[ModelCard, Path]:
    """The best model and its folder. Each rate has the whole budget, and a folder within `out`."""
    for rate in rates:
        Method(learning_rate=rate)  # A mistyped rate is refused now, not hours in.
    results = []
    for rate in rates:
        out, method = options.out / f"lr-{rate:g}", options.method | {"learning_rate": rate}
        try:
            card = train(replace(options, out=out, method=method))
        except DivergedError:
            tell(f"learning rate {rate:g}: diverged")
            continue
        measure = "mask_ap" if "mask_ap" in card.scores else "ap"
        tell(f"learning rate {rate:g}: {measure} {card.scores[measure]:.3f}")
        results.append((card.scores[measure], card, out))
    if not results:
        raise InputError("training diverged at every learning rate: try lower ones")
    return max(results, key=lambda result: result[0])[1:]
