"""A Salt runner that runs unitscope on many minions, and merges their answers into one table.

Copy this file to _runners in the master's file roots, and run `salt-run saltutil.sync_runners`. The commands are then
`salt-run unitscope.check`, `unitscope.why` and `unitscope.restart`. Each minion needs /usr/local/bin/unitscope.
"""

from __future__ import annotations

import json
import shlex
import time
import uuid
from typing import Any

import salt.client

# Salt's loader fills in these two variables.
__opts__: dict[str, Any] = {}
__context__: dict[str, Any] = {}

BINARY = "/usr/local/bin/unitscope"
# The rows of `check` are sorted in this order. "unknown" marks an error, or a fact that could not be read.
SEVERITIES = ["critical", "unknown", "warning", "info"]


def _run(target: str, tgt_type: str, command: str, timeout: int) -> dict[str, str | None]:
    """Runs a shell command on the targeted minions, and returns each minion's output, or None if the minion is silent."""
    with salt.client.get_local_client(__opts__["conf_file"]) as client:
        options = {"python_shell": True, "ignore_retcode": True}
        replies = client.cmd(target, "cmd.run_all", [command], tgt_type=tgt_type, timeout=timeout, kwarg=options)
    # For a minion that is silent, Salt puts a sentence of its own in place of the reply.
    return {
        minion: (reply.get("stdout") or reply.get("stderr", "")) if isinstance(reply, dict) else None
        for minion, reply in sorted(replies.items())
    }


def _parse(output: str | None) -> dict[str, Any]:
    """Returns the JSON answer in a minion's output, or an answer with the error `no-answer` if the output has none."""
    for line in (output or "").splitlines():
        if line.startswith("{"):
            try:
                return dict(json.loads(line))
            except ValueError:
                break
    return {"error": {"code": "no-answer", "message": output or "The minion did not answer."}}


def _table(rows: list[list[str]]) -> str:
    """Formats rows as aligned columns.

    Unprintable characters become question marks, so that a minion cannot send escape sequences to the master's terminal.
    """
    rows = [["".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)


def _result(report: str, has_failed: bool) -> dict[str, Any]:
    """Returns a runner's result, and marks the job as failed if need be.

    The job's status comes from the context, while salt-run takes its exit status only from a returned `retcode`.
    """
    __context__["retcode"] = int(has_failed)
    return {"report": report, "retcode": int(has_failed)}


def check(target: str = "*", tgt_type: str = "glob", timeout: int = 20) -> dict[str, Any]:
    """Lists every minion's warnings and critical findings in one table, the worst first, and fails if there is any row.

    A minion that does not answer gets a row too.

    CLI Example: salt-run unitscope.check 'web-*'
    """
    replies = _run(target, tgt_type, f"{BINARY} check --json", timeout)
    rows = []
    for minion, output in replies.items():
        answer = _parse(output)
        for finding in answer.get("findings", []):
            if finding["severity"] != "info":
                rows.append([minion, finding["severity"], finding["code"], finding["unit"] or "-", finding["message"]])
        rows += [[minion, "unknown", "unread", "-", "{what}: {why}".format(**gap)] for gap in answer.get("unread", [])]
        if "error" in answer:
            rows.append([minion, "unknown", answer["error"]["code"], "-", answer["error"]["message"]])
    rows.sort(key=lambda row: SEVERITIES.index(row[1]) if row[1] in SEVERITIES else 0)
    summary = f"{len(replies) - len({row[0] for row in rows})} of {len(replies)} minions have nothing to report."
    table = _table([["MINION", "SEVERITY", "CODE", "UNIT", "MESSAGE"], *rows]) + "\n" if rows else ""
    return _result(table + summary, bool(rows) or not replies)


def why(target: str, subject: str, tgt_type: str = "glob", since: str = "", timeout: int = 20) -> dict[str, Any]:
    """Lists what ended a unit or a program on each minion in one table, the newest event first.

    The runner fails only if an answer is missing or incomplete.

    CLI Example: salt-run unitscope.why 'web-*' solr since=yesterday
    """
    arguments = [BINARY, "why", "--json", *[f"--since={since}"] * bool(since), "--", str(subject)]
    replies = _run(target, tgt_type, " ".join(map(shlex.quote, arguments)), timeout)
    events, gaps = [], []
    for minion, output in replies.items():
        answer = _parse(output)
        for event in answer.get("events", []):
            asker = event["asked_by"]
            who = f"{asker['user']}: {asker['command']}" + " (inferred)" * (not asker["certain"]) if asker else "-"
            ended = " ".join(process["program"] or str(process["pid"]) for process in event["ended"]) or "-"
            ended += " (may be incomplete)" * (not event["recorded"])
            events.append([event["at"][:19] + "Z", minion, event["unit"], event["kind"], who, ended, event["reason"]])
        problems = ["{what}: {why}".format(**gap) for gap in answer.get("unread", [])]
        problems += [answer["error"]["message"]] if "error" in answer else []
        gaps += [["-", minion, "-", "unknown", "-", "-", problem] for problem in problems]
    rows = sorted(events, reverse=True) + gaps
    summary = f"{len(replies) - len({row[1] for row in rows})} of {len(replies)} minions have no such event."
    table = _table([["WHEN", "MINION", "UNIT", "KIND", "ASKED BY", "ENDED", "HOW"], *rows]) + "\n" if rows else ""
    return _result(table + summary, bool(gaps) or not replies)


def _restart_one(minion: str, arguments: list[str], timeout: int) -> dict[str, Any]:
    """Runs unitscope with the arguments on one minion, and returns the JSON answer.

    unitscope runs as a transient service, since a minion kills its own children when it stops. The answer goes to a file
    under /run, which the master polls until the timeout.
    """
    name = f"unitscope-salt-{uuid.uuid4().hex}"
    result = f"/run/{name}.json"
    script = f'umask 077; "$@" >{result}.part; mv {result}.part {result}'
    # systemd would expand a single dollar sign itself.
    start = ["systemd-run", f"--unit={name}", "/bin/sh", "-c", script.replace("$", "$$"), "-", BINARY, *arguments]
    _run(minion, "list", " ".join(map(shlex.quote, start)), 10)
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        time.sleep(1)
        output = _run(minion, "list", f"cat {result} 2>/dev/null && echo && echo finished", 3).get(minion)
        if output and output.endswith("finished"):
            _run(minion, "list", f"rm {result}", 10)
            return _parse(output)
    return _parse(f"No result in {timeout} s. See `journalctl -t unitscope` on the minion.")


def restart(
    target: str,
    unit: str = "",
    tgt_type: str = "glob",
    allow: str = "",
    drain: bool = True,
    timeout: int = 300,
    stale: bool = False,
) -> dict[str, Any]:
    """Restarts a unit on one minion after another, with a rescue of its orphans, and halts at the first minion that fails.

    stale: Restart every service that runs replaced code, instead of one unit.
    allow: Accept the critical findings with these codes, which are separated by commas.
    drain: Keep a reader on each pipe that the restart would break.
    timeout: Wait this many seconds for each minion.

    CLI Example: salt-run unitscope.restart 'web-*' salt-minion
    """
    if bool(unit) == bool(stale):
        return _result("Name a unit, or give stale=True, but not both.", True)
    arguments = ["restart", "--rescue", "--yes", "--json"]
    arguments += ["--drain" if drain else "--no-drain"] + [f"--allow={allow}"] * bool(allow) + (["--stale"] if stale else ["--", unit])
    minions = _run(target, tgt_type, "true", 10)
    rows, has_failed = [], not minions
    for minion, reply in minions.items():
        if has_failed:
            rows.append([minion, "not tried", "-", "-"])
            continue
        answer = _parse(None) if reply is None else _restart_one(minion, arguments, timeout)
        problems = [answer["error"]["message"]] if "error" in answer else []
        problems += ["{subject}: {observed}, not {expected}".format(**found) for found in answer.get("surprises", [])]
        problems += [f"{name} failed." for name in answer.get("failed", [])]
        is_idle = stale and not answer.get("targets")
        problems += ["It is not up."] * (not problems and not is_idle and not answer.get("up"))
        has_failed = bool(problems)
        notes = problems or [finding["message"] for finding in answer["findings"] if finding["severity"] != "info"]
        notes += ["Left {name}: {because}.".format(**left) for left in answer.get("skipped", [])]
        done = " ".join(answer.get("restarted", [])) if stale else ""
        result = "FAILED" if has_failed else "nothing to restart" if is_idle else f"restarted {done}".strip()
        rescued = " ".join(answer.get("scopes", [])) or "-"
        rows.append([minion, result, rescued, " ".join(notes) or "-"])
    return _result(_table([["MINION", "RESULT", "RESCUED", "NOTES"], *rows]), has_failed)
