"""An agent whose first run detaches `talker` with a socket pair as its output, and then reads from it."""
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
