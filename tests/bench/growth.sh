# shellcheck shell=bash
# `bash growth.sh SHAPE SIZE` builds one shape of host, runs a command there, and prints the command's CPU seconds. It prints 0
# if the command's output lacks the expected text. tests/bench/growth runs this file inside a fresh lab host.
#
#   rescue        A service has SIZE more orphans, and the command restarts the service with a rescue.
#   udp           A service holds SIZE UDP ports, and the command forecasts its restart.
#   dependents    SIZE units are PartOf a service, and the command forecasts its restart.
#   chain         SIZE start jobs each wait for the one before, and the command checks the host.
#   named         SIZE services run, and the command forecasts the restart of all of them.
#   check         One of SIZE services has a misspelt setting, and the command checks the host. The clock's seconds count.
#   screen        The host is the same as for `check`, and the screen runs until it shows that service. The clock's seconds count.
#   files         SIZE processes of a service hold 500 files each, and the command forecasts its restart.
#   listing       The host is the same as for `files`, and the command lists every open file with find(1).
set -eo pipefail
# shellcheck source=tests/lab/prelude.sh
. /lab/prelude.sh
size=$2

# `agent PYTHON [BASH]` starts agent.service, and waits until its main process has run the PYTHON code. The service first leaves
# an orphan called solr, and runs the BASH code. After a restart, the service only sleeps.
agent() {
    printf 'import os, socket, time\n%s\nopen("/run/ready", "w")\ntime.sleep(86400)\n' "$1" >/srv/shape.py
    service agent "TasksMax=infinity; LimitNOFILE=19000" "once || become agent; nohup_start solr; ${2:-}
exec python3 /srv/shape.py"
    until [[ -e /run/ready ]]; do sleep 0.1; done
}

# `open_files` starts agent.service with $size children, each of which inherits the same 500 open files.
open_files() { agent "
for i in range(500): os.set_inheritable(os.open(f'/var/log/site{i}', os.O_CREAT | os.O_WRONLY), True)
for i in range($size): os.posix_spawn('/bin/sleep', ['sleep', '1d'], {})"; }

# `instances` starts $size instances of w@.service.
instances() { unit w@.service "[Service]; ExecStart=/bin/sleep 1d"; systemctl daemon-reload; seq -f w@%g.service "$size" | xargs systemctl start; }

# `one_fault` starts those instances, and zz-odd.service, which has a misspelt setting. It makes the measurement go by the clock.
one_fault() { service zz-odd Restrat=always "become odd"; instances; sleep 11; expected=zz-odd TIMEFORMAT='%R 0'; }

# `await_fault_on_screen` opens the screen, and prints "zz-odd" once that unit is on it. It gives up after a minute.
await_fault_on_screen() {
    screen_start 120 40 unitscope
    for _ in $(seq 600); do screen_has zz-odd && echo zz-odd && return; sleep 0.1; done
}

command=(unitscope impact agent) expected=solr TIMEFORMAT='%U %S'
case $1 in
    rescue) agent "" "for _ in \$(seq $size); do nohup_start job; done"; command=(unitscope restart agent --rescue --yes) expected="Done, and verified" ;;
    udp) agent "ports = [socket.socket(type=socket.SOCK_DGRAM) for i in range($size)]
for i, port in enumerate(ports): port.bind(('127.0.0.1', 10000 + i))" ;;
    dependents)
        agent ""; unit w@.service "[Unit]; PartOf=agent.service; [Service]; ExecStart=/bin/sleep 1d"; systemctl daemon-reload
        seq -f w@%g.service "$size" | xargs systemctl start; sleep 11 ;;
    chain)
        unit block.service "[Service]; Type=oneshot; ExecStart=/bin/sleep 2d"
        for n in $(seq "$size"); do
            unit "link-$n.service" "[Unit]; After=block.service link-$((n - 1)).service; [Service]; ExecStart=/bin/sleep 1d"
        done
        systemctl daemon-reload; systemctl start --no-block block; seq -f link-%g "$size" | xargs systemctl start --no-block; sleep 6
        command=(unitscope check) expected="queued behind block" ;;
    named) instances; command=(unitscope impact 'w@*') expected=w@1 ;;
    check) one_fault; command=(unitscope check) ;;
    screen) one_fault; command=(await_fault_on_screen) ;;
    files) open_files ;;
    listing) open_files; command=(sh -c 'find /proc/[0-9]*/fd -type l -printf "%l\n"') expected=site499 ;;
esac >/dev/null 2>&1

{ time said "${command[@]}" >/tmp/output 2>&1; } 2>&1 | awk '{ print $1 + $2 }' >/tmp/seconds
grep -q "$expected" /tmp/output && cat /tmp/seconds || echo 0
