import shutil

import pytest

from picking_perception.detection.model import model_path


@pytest.fixture
def model_copy(tmp_path):
    return shutil.copytree(model_path("apple"), tmp_path / "model")
