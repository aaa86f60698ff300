import pytest

from commands import oombench


@pytest.mark.parametrize("command", [[], ["run"]])
def test_help_shows_no_value_after_a_flag(tmp_path, command):
    shown = oombench(*command, "--help", cwd=tmp_path).stdout
    assert ("--help" in shown, "bool" in shown.lower()) == (True, False)


def test_help_groups_the_commands_and_hides_those_of_the_workflows(tmp_path):
    shown = oombench("--help", cwd=tmp_path).stdout
    assert [word for word in ("Investigate", "remedy", "issue-body", "shards", "gather") if word in shown] == [
        "Investigate",
        "remedy",
    ]
