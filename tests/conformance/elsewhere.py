"""Cases again, in a process with another time zone, locale, hash seed and number of threads."""

import contextlib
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


def digests(trial):
    files = {**contents(trial.fitted.out), "applied": trial.applied.out.read_bytes()}
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


@contextlib.contextmanager
def digests_elsewhere(cases, folder):
    """Starts on the cases, in order, and gives a function that waits for the digests of one."""
    command = [sys.executable, "-m", "tests.conformance.elsewhere", folder]
    command += [str(CASES.index(case)) for case in cases if all(map(importlib.util.find_spec, case.needs))]
    found = {}

    def wait_for(case):
        while (number := CASES.index(case)) not in found:
            line = process.stdout.readline()
            assert line, f"the other process ended with status {process.wait()}"
            found.update([json.loads(line)])
        return found[number]

    with subprocess.Popen(command, cwd=ROOT, env=os.environ | ELSEWHERE, stdout=subprocess.PIPE) as process:
        try:
            yield wait_for
        finally:
            process.kill()


if __name__ == "__main__":
    locale.setlocale(locale.LC_ALL, "")
    for number in map(int, sys.argv[2:]):
        print(json.dumps([number, digests(Trial(CASES[number], Path(sys.argv[1], str(number))))]), flush=True)
