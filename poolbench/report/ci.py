"""The files that CI systems read, in the output's `ci` folder."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ..storage import write_atomically
from .gate import Findings
from .markdown import render

SUMMARY, JUNIT = "ci/summary.md", "ci/junit.xml"
MOST_ROWS = 100
STEP_SUMMARY_BYTES = 2**20  # GitHub drops a larger one whole

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_findings(out: Path, findings: Findings) -> None:
    write_atomically(out / SUMMARY, _summary(findings, MOST_ROWS))
    write_atomically(out / JUNIT, _junit(findings))


def append_summary(path: Path, findings: Findings) -> None:
    with path.open("ab") as file:
        room = STEP_SUMMARY_BYTES - file.tell()
        versions = (b"\n" + _summary(findings, rows) for rows in (MOST_ROWS, 1))
        file.write(next((text for text in versions if len(text) < room), b""))


def _summary(findings: Findings, most_rows: int) -> bytes:
    rows = findings.table.rows
    if len(rows) > most_rows:
        left_out = f"The worst {most_rows} of {len(rows):,} are shown, and report.md has all."
        table = replace(findings.table, rows=rows[:most_rows])
        findings = replace(findings, table=table, method=f"{left_out} {findings.method}")
    return render("gate", findings=findings).encode(errors="replace")


def _junit(findings: Findings) -> bytes:
    outcomes = [check.outcome for check in findings.checks]
    counts = {"tests": len(outcomes), "failures": outcomes.count("failed"), "errors": 0}
    totals = {key: str(count) for key, count in counts.items()}
    root = ElementTree.Element("testsuites", {"name": "poolbench", **totals})
    about = {"name": findings.title, "skipped": str(outcomes.count("skipped"))}
    suite = ElementTree.SubElement(root, "testsuite", about | totals)
    for check in findings.checks:
        case = ElementTree.SubElement(suite, "testcase", classname="poolbench", name=check.name)
        if check.outcome == "passed":
            ElementTree.SubElement(case, "system-out").text = check.message
        else:
            tag = "failure" if check.outcome == "failed" else "skipped"
            # GitHub's reporters show the attribute, and GitLab the text.
            ElementTree.SubElement(case, tag, message=check.message).text = check.message
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()
