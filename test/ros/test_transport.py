import sys

import pytest

from picking_perception.ros.transport import is_tuned_by_user, profile_variable


@pytest.mark.parametrize(
    ("library", "prefix"), [("libfastrtps.so.2.6", "FASTRTPS"), ("libfastdds.so.3.2", "FASTDDS")]
)
def test_each_fast_dds_is_met_by_its_own_names(tmp_path, monkeypatch, library, prefix):
    (tmp_path / library).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere::{tmp_path}")
    monkeypatch.setattr(sys, "prefix", "/nowhere")
    assert profile_variable() == f"{prefix}_DEFAULT_PROFILES_FILE"
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"DEFAULT_{prefix}_PROFILES.xml").touch()
    assert is_tuned_by_user()
