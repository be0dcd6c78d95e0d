"""Makes the demo's oldest processes 143 days older, so that the demo looks like a host that has run for months.

Usage: age.py <SNAPSHOT >AGED_SNAPSHOT

assets/demo/record pipes a fresh snapshot through this script. The script inserts a pause one second before the start of
unitscope-watch.service, so whatever happened after that start stays recent.
"""

import json
import sys
from typing import Any

# A snapshot's times are in microseconds.
SECOND = 1_000_000
PAUSE = 143 * 86_400 * SECOND
# These keys hold times on the wall clock, or times since the boot. "changed_at" can hold either, and its size tells which.
REAL = {"at", "real", "changed_at"}
SINCE_BOOT = {
    "monotonic", "boot", "started_at", "became_active_at", "left_active_at", "became_inactive_at", "changed_at",
    "main_exited_at", "next_at",
}


def aged(value: Any, key: str, pause_at: int, booted_at: int, tick: int) -> Any:
    """Returns a JSON value, found under `key`, with the pause inserted into every time that the value holds.

    A wall-clock time before the pause moves back, and a time since the boot after the pause moves forward. `pause_at`
    counts from the boot, `booted_at` is on the wall clock, and `tick` is the unit of a process's start time.
    """
    if isinstance(value, dict):
        return {name: aged(inner, name, pause_at, booted_at, tick) for name, inner in value.items()}
    if isinstance(value, list):
        return [aged(inner, key, pause_at, booted_at, tick) for inner in value]
    if not isinstance(value, int):
        return value
    if key in REAL and value > booted_at // 2:
        return value - PAUSE if value < booted_at + pause_at else value
    if key in SINCE_BOOT and value >= pause_at:
        return value + PAUSE
    if key == "start_time" and value * tick >= pause_at:
        return value + PAUSE // tick
    return value


def main() -> None:
    """Copies the snapshot from standard input to standard output, with the pause inserted."""
    snapshot = json.load(sys.stdin)
    watch = next(unit for unit in snapshot["units"] if unit["id"] == "unitscope-watch.service")
    pause_at = watch["run"]["known"]["started_at"] - SECOND
    booted_at = snapshot["clock"]["real"] - snapshot["clock"]["monotonic"]
    tick = SECOND // snapshot["machine"]["ticks_per_second"]
    json.dump(aged(snapshot, "", pause_at, booted_at, tick), sys.stdout, separators=(",", ":"))
    print()


if __name__ == "__main__":
    main()
