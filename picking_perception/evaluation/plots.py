"""Plots of a training run and of its scores."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from picking_perception.core.files import whole_file
from picking_perception.evaluation.detection import Evaluation


def plot_losses(losses: Sequence[float], path: Path) -> None:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    window = max(len(losses) // 100, 1)
    smooth = np.convolve(losses, np.full(window, 1 / window), "valid")
    axes.plot(np.arange(len(smooth)) + window, smooth)
    axes.set(xlabel="step", ylabel="training loss", yscale="log")
    _save(figure, path)


def plot_precision_recall(evaluation: Evaluation, threshold: float, path: Path) -> None:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    lines, names = [], []
    for index, label in enumerate(evaluation.labels):
        counts = evaluation.counts(threshold, index)
        if counts["labelled"]:
            _, precision, recall = evaluation.curve(index)
            lines += axes.plot(recall, precision)
            names.append(label)
            axes.plot(counts["recall"], counts["precision"], "o", color=lines[-1].get_color())
    for text in axes.legend(lines, names, loc="lower left").get_texts():
        text.set_parse_math(False)
    title = f"IoU 0.5; dots mark the threshold of {threshold:g}"
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title=title)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with whole_file(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The bundled font has no Chinese.
        figure.savefig(partial)
