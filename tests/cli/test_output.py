import sys

from poolbench.cli.output import Result
from poolbench.report.markdown import Table


def test_a_narrow_terminal_breaks_no_cell(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    cells = [f"{n}6.7% (95.7 to 97.7)" for n in range(3)]
    Result({}, table=Table(["Pool", *"abc"], [["[red]mine", *cells]])).show(as_json=False)
    shown = capsys.readouterr().out
    assert all(cell in shown for cell in cells) and shown.count("[red]mine") == 3
