"""Ages the demo's snapshot, from standard input to standard output: months pass just before unitscope-watch starts."""

import json
import sys
from typing import Any

SECOND = 1_000_000
PAUSE = 143 * 86_400 * SECOND
REAL = {"at", "real", "changed_at"}
SINCE_BOOT = {
    "monotonic", "boot", "started_at", "became_active_at", "left_active_at", "became_inactive_at", "changed_at",
    "main_exited_at", "next_at",
}


def aged(value: Any, key: str, pause_at: int, booted_at: int, tick: int) -> Any:
    """The wall clock goes back before the pause, and the clocks that count from the boot go forward after it."""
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
    snapshot = json.load(sys.stdin)
    watch = next(unit for unit in snapshot["units"] if unit["id"] == "unitscope-watch.service")
    pause_at = watch["run"]["known"]["started_at"] - SECOND
    booted_at = snapshot["clock"]["real"] - snapshot["clock"]["monotonic"]
    tick = SECOND // snapshot["machine"]["ticks_per_second"]
    json.dump(aged(snapshot, "", pause_at, booted_at, tick), sys.stdout, separators=(",", ":"))
    print()


if __name__ == "__main__":
    main()
