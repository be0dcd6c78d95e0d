"""Stands in for an agent that reads a daemon's output through a socket pair, which no drain can take over.

A case runs this script without arguments, as a service's main process in a lab host. The first run detaches a process
called talker, which writes a line to the socket pair five times a second.
"""
import shutil
import socket
import subprocess
from pathlib import Path

ours, theirs = socket.socketpair()
if not Path("/opt/talker").exists():
    shutil.copy("/bin/dash", "/opt/talker")
    subprocess.run(["setsid", "-f", "/opt/talker", "-c", "while echo here; do sleep 0.2; done"], stdout=theirs, check=True)
while ours.recv(100):
    pass
