"""Which split a file is in, by its folders' names or by lists such as train.txt."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from picking_perception.core.documents import text_lines
from picking_perception.datasets.folder import Folder

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named_in(names: Sequence[str]) -> str:
    """By the innermost name that speaks of one split only, as `train_test_split` does not."""
    for name in reversed(names):
        splits = {SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLITS}
        if len(splits) == 1:
            return splits.pop()
    return ""


class Places:
    def __init__(self, folder: Folder) -> None:
        self._root, self._listed = folder.root, {}
        for path in folder.with_suffix(".txt"):
            if path.stem.lower() in SPLITS and path.parent.name not in ("Segmentation", "Layout"):
                for name in map(PureWindowsPath, text_lines(path)):
                    self._listed[name.name] = self._listed[name.stem] = SPLITS[path.stem.lower()]

    def split_of(self, path: Path) -> str:
        """Of an image or its label file. What is in no split counts as "train"."""
        in_list = self._listed.get(path.name) or self._listed.get(path.stem)
        return split_named_in(path.parent.relative_to(self._root).parts) or in_list or "train"
