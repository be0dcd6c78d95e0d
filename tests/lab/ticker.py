#!/usr/bin/python3
"""ticker.py: a daemon that logs a lot to its standard output, and adds a byte to /run/ticks in each round."""
import contextlib
import os
import time

while True:
    with contextlib.suppress(OSError):
        os.write(1, b"x" * 8191 + b"\n")
    with open("/run/ticks", "a") as ticks:
        ticks.write(".")
    time.sleep(0.05)
