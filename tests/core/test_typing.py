"""What mypy and pyright make of a user's program."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

USAGE = Path(__file__).with_name("typed_usage.py")
CHECKERS = {
    "mypy": ["mypy", "--strict"],
    "pyright": ["basedpyright", "--level", "error", "--pythonpath", sys.executable],
}


@pytest.mark.heavy
@pytest.mark.parametrize("command", CHECKERS.values(), ids=CHECKERS)
def test_types_are_inferred_and_exactly_the_mistakes_are_reported(command, tmp_path):
    shutil.copy(USAGE, tmp_path)
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    done = subprocess.run(
        [sys.executable, "-m", *command, USAGE.name], cwd=tmp_path, capture_output=True, text=True
    )
    reported = {int(line) for line in re.findall(r"typed_usage\.py:(\d+):.*error", done.stdout)}
    lines = enumerate(USAGE.read_text().splitlines(), 1)
    wrong = {number for number, line in lines if line.endswith("# wrong")}
    assert reported == wrong, done.stdout + done.stderr
