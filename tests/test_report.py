import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import QUICK, people, run, table_settings, without_rich_women

MARKUP = "<script>document.title='run'</script>"
NAMES = {"female": MARKUP, "high": "<i>&amp;[/bold]\x1b[2J"}
TOWNS = "Leeds", "York", "Hull"


def report(folder, **more):
    labelled, deployment, test = without_rich_women(people(2000, 0)), people(2000, 1), people(800, 2)
    test = test.query("sex == 'female' or income == 'high'")
    deployment = deployment.drop(columns=["sex", "income"]).assign(person=[f"P{row}" for row in range(2000)])
    settings = table_settings(folder, labelled.replace(NAMES), deployment, test.replace(NAMES))
    return run("table", "w", settings | QUICK | {"data.id": "person"} | more), Path("w/report.html").read_text()


def test_the_page_holds_no_cells_and_labels_stay_text(tmp_path, capsys):
    _, page = report(tmp_path, **{"report.show_data": True})
    terminal = capsys.readouterr().out
    assert "\x1b" not in terminal
    assert "[/bold]" in terminal
    assert "no data" in terminal
    assert "no data" in page
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")
    assert not any(town in page for town in TOWNS)
    assert page.index("Next:") < page.index('id="groups"') < page.index("<polyline")


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_in_a_browser(tmp_path):
    found, _ = report(tmp_path)
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'browser'}"]
    command = [*browser, *offline, "--dump-dom", (tmp_path / "w/report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>asm on table</title>" in page
    assert "<td>&lt;script&gt;document.title='run'&lt;/script&gt;</td>" in page
    assert f"{found['test']['worst_group_accuracy']:.3f}" in page
    assert page.count("<polyline") >= 10
    assert page.count("<circle") > 1000
