import pytest

from picking_perception.core.errors import SettingsError
from picking_perception.settings import Settings, load_settings

EXPECTED = Settings(target_frame="0042", min_score=0.25, classes=("a", "b"), tracking=False)
LINES = ["target_frame: 0042", "min_score: 25e-2", "classes: [a, b]", "tracking: off"]


def indented(levels):
    return "".join(f"{'  ' * levels}{line}\n" for line in LINES)


@pytest.fixture
def load(tmp_path):
    def load_text(text, *assignments, encoding="utf-8"):
        file = tmp_path / "settings.yaml"
        file.write_bytes(text.encode(encoding))
        return load_settings(file, assignments)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        indented(0),
        indented(0).replace("\n", "\r\n"),
        "/**:\n  ros__parameters:\n    use_sim_time: true\n" + indented(2),
        "renamed:\n  ros__parameters:\n" + indented(2),
        "left:\n  picking_perception:\n    ros__parameters:\n" + indented(3),
        "camera:\n  ros__parameters: {fps: 30}\npicking_perception:\n  ros__parameters:\n"
        + indented(2)
        + "/**:\n  ros__parameters: {min_score: 0.9}\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_of_file_gives_the_same_settings(load, text, encoding):
    assert load(text, encoding=encoding) == EXPECTED


def test_assignments_are_read_as_the_file_is():
    assignments = ["target_frame=0042", "min_score:=.25", "classes = a, b", "tracking=False"]
    assert load_settings(None, assignments) == EXPECTED


def test_assignments_win_over_the_file(load):
    settings = load(indented(0), "classes=[]", "target_frame=")
    assert settings == Settings(min_score=0.25, tracking=False)


def test_an_empty_file_gives_the_defaults(load):
    assert load("# nothing yet\n") == Settings()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("traget_frame: odom", "the nearest is 'target_frame'"),
        ("min_score: 0,5", "min_score must be a number"),
        ("min_score: nan", "min_score must be a number"),
        ("min_score: 50", "from 0 to 1"),
        ("threads: 1.5", "whole number"),
        ("tracking: maybe", "true or false"),
        ("runtime: gpu", "one of auto"),
        ("target_frame: [a, b]", "must be text"),
        ("threads: 1\nthreads: 2", "line 2 repeats 'threads'"),
        ("threads=1", "name: value"),
        ("threads: [1", "line 1"),
        ("/**:\n  ros__parameters: {threads: 1}\n  tracking: off", "'tracking' must be indented"),
        ("a: {ros__parameters: {threads: 1}}\nb: {ros__parameters: {}}", "several nodes"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(load, text, cause):
    with pytest.raises(SettingsError, match=f"^[^\n]*settings.yaml: [^\n]*{cause}[^\n]*$"):
        load(text)


def test_an_assignment_needs_a_value():
    with pytest.raises(SettingsError, match="name=value"):
        load_settings(None, ["tracking"])


def test_updated_checks_names_and_values():
    assert Settings().updated({"min_score": 1}).min_score == 1.0
    with pytest.raises(SettingsError, match="the nearest is 'min_score'"):
        Settings().updated({"minscore": 0.5})
    with pytest.raises(SettingsError, match="true or false"):
        Settings().updated({"tracking": 1})
