"""Every case again, in a process with another time zone, locale, hash seed and number of threads."""

import hashlib
import importlib.util
import json
import locale
import os
import subprocess
import sys
from pathlib import Path

from tests.conformance.case import CASES
from tests.conformance.trial import Trial, contents
from tests.support import ROOT

ELSEWHERE = {
    "TZ": "XXX-13:45",
    "LC_ALL": "POSIX",
    "LANG": "tr_TR.ISO-8859-9",
    "PYTHONUTF8": "0",
    "PYTHONCOERCECLOCALE": "0",
    "PYTHONHASHSEED": "7",
    "POLARS_MAX_THREADS": "5",
}


def digests(folder):
    found = {}
    for number, case in enumerate(CASES):
        if all(map(importlib.util.find_spec, case.needs)):
            trial = Trial(case, folder / str(number))
            files = {**contents(trial.fitted.out), "applied": trial.applied.out.read_bytes()}
            found |= {f"{case} {name}": hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return found


def test_the_bytes_are_the_same_elsewhere(tmp_path):
    command = [sys.executable, "-m", "tests.conformance.test_elsewhere", tmp_path / "there"]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | ELSEWHERE, stdout=subprocess.PIPE) as process:
        here = digests(tmp_path / "here")
        there, _ = process.communicate()
    assert process.returncode == 0
    assert json.loads(there) == here


if __name__ == "__main__":
    locale.setlocale(locale.LC_ALL, "")
    print(json.dumps(digests(Path(sys.argv[1]))))
