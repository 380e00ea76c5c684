import pytest
from typer.testing import CliRunner

from hpcgnn.cli import app


@pytest.mark.parametrize("command", ["", "launch", "report", "predict", "data import"])
def test_flags_are_shown_without_a_type(command):
    shown = CliRunner().invoke(app, f"{command} --help")
    assert shown.exit_code == 0 and "--help" in shown.output and "<bool>" not in shown.output
