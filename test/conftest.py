from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return folder
