"""The Salt states `unitscope.protected` and `unitscope.unprotected`, which run `unitscope protect` and `unprotect`.

Copy this file to _states in the master's file roots, and run `salt '*' saltutil.sync_states`. A state's name is the
service:

    jenkins-agent:
      unitscope.protected: []
"""

from __future__ import annotations

import json
from typing import Any

# Salt's loader fills in these two variables.
__opts__: dict[str, Any] = {}
__salt__: dict[str, Any] = {}

BINARY = "/usr/local/bin/unitscope"


def _apply(action: str, unit: str, binary: str) -> dict[str, Any]:
    """Runs `unitscope ACTION UNIT`, as a dry run under test=True, and returns the answer as a state's result."""
    is_test = bool(__opts__.get("test"))
    state: dict[str, Any] = {"name": unit, "result": False, "changes": {}, "comment": ""}
    if not __salt__["file.file_exists"](binary):
        # In a test run, the state that installs the binary has done nothing yet.
        return {**state, "result": None if is_test else False, "comment": f"{binary} is not installed."}
    command = [binary, action, "--json", "--dry-run" if is_test else "--yes", "--", str(unit)]
    reply = __salt__["cmd.run_all"](command, python_shell=False, ignore_retcode=True)
    try:
        answer = json.loads(reply["stdout"])
    except ValueError:
        return {**state, "comment": reply["stderr"] or f"{binary} gave no answer."}

    if answer.get("files") and (is_test or answer["changed"]):
        state["changes"] = {"written" if action == "protect" else "removed": answer["files"]}
    findings = answer.get("findings", [])
    problems = [answer["error"]["message"]] if "error" in answer else []
    problems += [finding["message"] for finding in findings if finding["code"] == "protection-broken"]
    problems += ["{what}: {why}".format(**gap) for gap in answer.get("unread", [])]
    if problems:
        return {**state, "comment": "\n".join(problems)}
    is_pending = is_test and bool(state["changes"])
    summary = f"{answer['unit']} {'would be' if is_pending else 'is'} {action}ed."
    notes = [finding["message"] for finding in findings]
    return {**state, "result": None if is_pending else True, "comment": "\n".join([summary, *notes])}


def protected(name: str, binary: str = BINARY) -> dict[str, Any]:
    """Ensures that every stop or restart of the service first rescues its orphans, and repairs a broken protection."""
    return _apply("protect", name, binary)


def unprotected(name: str, binary: str = BINARY) -> dict[str, Any]:
    """Ensures that the service has no protection. Removing a protection moves no process."""
    return _apply("unprotect", name, binary)
