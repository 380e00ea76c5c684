from hpcgnn.cli import progress
from hpcgnn.data.generate import Recipe, generate


def test_a_log_names_the_steps_of_slow_work_only(monkeypatch, capsys):
    with progress.showing_progress():
        generate(Recipe(nodes=20))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_PLAIN_STEPS", 0)
    with progress.showing_progress():
        generate(Recipe(nodes=20))
    assert capsys.readouterr().err.startswith("Now generating the edges\n")
