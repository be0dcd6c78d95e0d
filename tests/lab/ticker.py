#!/usr/bin/python3
"""Stands in for a daemon that logs a lot, so that a case can see whether the daemon's output blocks.

A case runs this script without arguments in a lab host. Each round writes 8 KiB to standard output and then adds a byte to
/run/ticks, so that file stops growing when a write blocks. A write that fails is ignored.
"""
import contextlib
import os
import time

while True:
    with contextlib.suppress(OSError):
        os.write(1, b"x" * 8191 + b"\n")
    with open("/run/ticks", "a") as ticks:
        ticks.write(".")
    time.sleep(0.05)
