"""Copies a command from a finding's Fix on an 80-column terminal, and pastes the command into a shell.

Usage, in a lab host: paste.py CODE WORDS COMMAND...

COMMAND prints the findings. The pasted command is the first that contains WORDS, in the Fix of a finding with that CODE. A
plan that asks is answered with y. The exit status is that of the pasted command, or 127 if no command matches.
"""
from __future__ import annotations

import contextlib
import os
import pty
import re
import sys


def on_a_terminal(command: list[str]) -> tuple[int, str]:
    """Runs a command on an 80x24 terminal, answers y to each plan, and returns the exit status and the plain output."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("sh", ["sh", "-c", 'stty cols 80 rows 24; PAGER=cat exec "$@"', "sh", *command])
    output = b""
    # Linux reports the end of a terminal as an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 65536):
            output += chunk
            if output.endswith(b"[y/N] "):
                os.write(terminal, b"y\n")
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), re.sub(r"\r|\x1b\[[0-9;]*m", "", output.decode())


def commands_in_fixes(output: str, code: str) -> list[str]:
    """Returns the commands in the Fix of each finding with that code.

    A command either stands alone after "Fix:", or is in backquotes on one line.
    """
    commands = []
    for finding in output.split("\n\n"):
        heading, _, fix = finding.partition("\n  Fix: ")
        if re.search(rf"^(critical|warning|info) {code}\b", heading, re.MULTILINE):
            commands += re.findall(r"\A[a-z./'].*", fix) + re.findall(r"`([^`\n]+)`", fix)
    return commands


code, words, *question = sys.argv[1:]
_, findings = on_a_terminal(question)
chosen = [command for command in commands_in_fixes(findings, code) if words in command]
if not chosen:
    print(f"No Fix of {code} has a command with '{words}':\n{findings}", file=sys.stderr)
    sys.exit(127)
status, printed = on_a_terminal(["bash", "-c", chosen[0]])
print(f"$ {chosen[0]}\n{printed}")
sys.exit(status)
