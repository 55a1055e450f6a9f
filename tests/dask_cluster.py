"""A real Dask cluster on loopback, started as a user would start one."""

import contextlib
import json
import os
import subprocess
import sys
import time

import distributed

HERE = "127.0.0.1"
# Dask's monitoring of itself takes a tenth of a core, even while the cluster is idle.
NO_MONITORING = {
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "1h",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


@contextlib.contextmanager
def dask_cluster(folder, workers=2, **environment):
    """Gives the scheduler's address and the workers' processes."""
    contact, processes = folder / "scheduler.json", []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", HERE, "--scheduler-file", contact]
        command += ["--no-dashboard", "--dashboard-address", f"{HERE}:0"]
        settings = os.environ | NO_MONITORING | {"TMPDIR": str(folder)} | environment
        processes.append(subprocess.Popen(command, cwd=folder, env=settings, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny")
        deadline = time.monotonic() + 60
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
