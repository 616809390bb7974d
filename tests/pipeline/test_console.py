"""A console, pipe or log file whose encoding has no Chinese."""

import os
import subprocess
import sys

import pandas as pd

# In one process, because each would spend seconds on its imports.
COMMANDS = """
import sys
from cyclecast.assets.progress import logger
from cyclecast.cli import main

for line in (["add", "负荷", "电表.csv"], ["export", "负荷", "没有", "--out", "a.csv"], ["没有"]):
    sys.argv[1:] = line
    try:
        main()
    except SystemExit as ended:
        print("exit", ended.code)
logger.info("日志 logged")
"""


def test_tables_errors_and_logs_are_escaped_on_a_cp1252_console(tmp_path):
    rows = {"日期": pd.date_range("2024-01-01", periods=9), "功率": [1.5, 4, 2] * 3, "Zähler": 0.5}
    pd.DataFrame(rows).to_csv(tmp_path / "电表.csv", index=False)
    output = subprocess.check_output(
        [sys.executable, "-c", COMMANDS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        stderr=subprocess.STDOUT,
    )
    text = output.decode("unicode_escape")
    assert [line[-1] for line in text.splitlines() if line.startswith("exit")] == ["0", "1", "2"]
    assert all(words in text for words in ("日期", "no table named '没有'", "日志 logged"))
