import re

from hpcgnn import api
from hpcgnn.cli import views
from tests.report.stores import table
from tests.search.test_search import SEARCH
from tests.support import launch_here


def test_status_and_the_report_tell_searches_apart_by_the_same_tags(capsys):
    for models in (["gcn"], ["gcn", "sage"]):
        launch_here(SEARCH, models=models, settings={"trials": 2, "objective": "macro_f1"})
    views.show_status(api.status())
    shown = capsys.readouterr().out
    meanings = dict(re.findall(r"\[(\w+)\] searches (.+) with", shown))
    assert sorted(meanings.values()) == ["gcn", "gcn, sage"]
    assert shown.count("% macro F1") == 2
    notes = " ".join(table(api.tables(), "search-choices").notes)
    versions = re.findall(r"best \(version (\d)\) on \S+ is \[(\w+)\]", notes)
    assert {number: meanings[tag] for number, tag in versions} == {"1": "gcn", "2": "gcn, sage"}
