import subprocess
import sys

import pytest

from poolbench.cli.output import say, show_table
from poolbench.report.markdown import Table


def test_a_narrow_terminal_breaks_no_cell(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    cells = [f"{n}6.7% (95.7 to 97.7)" for n in range(3)]
    show_table(Table(["Pool", *"abc"], [["[red]mine", *cells]]))
    shown = capsys.readouterr().out
    assert all(cell in shown for cell in cells) and shown.count("[red]mine") == 3


def test_terminal_text_breaks_only_between_words(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    say(text := "regularized-adaptive,window=5 is unclear, and fashion-mnist has ten classes")
    lines = capsys.readouterr().err.splitlines()
    assert " ".join(lines) == text and max(map(len, lines)) <= 30


@pytest.mark.parametrize(
    ("line", "status"), [("--help", 0), ("train --dry-run", 0), ("train --data a --data b", 2)]
)
def test_a_closed_pipe_does_not_change_the_exit_status(line, status):
    command = [sys.executable, "-m", "poolbench", *line.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == status


def test_no_library_writes_to_the_terminal_at_exit(tiny):
    command = [sys.executable, "-m", "poolbench", "train", "tiny.yaml", "--device", "cpu"]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert output.splitlines()[-1].startswith("Report: ")
