"""Run a command and print its exit status, wall seconds, CPU seconds and peak bytes: SECONDS BYTES COMMAND...

A child's peak memory starts at its parent's, so the parent must be this small process. Limits of 0 are none.
"""

import os
import resource
import signal
import sys
import time

if __name__ == "__main__":
    seconds, memory, command = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    start = time.perf_counter()
    child = os.fork()
    if not child:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        signal.alarm(seconds)  # It outlives exec, and ends the process.
        os.execv(command[0], command)
    _, status, used = os.wait4(child, 0)
    wall, peak = time.perf_counter() - start, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(os.waitstatus_to_exitcode(status), wall, used.ru_utime + used.ru_stime, peak)
