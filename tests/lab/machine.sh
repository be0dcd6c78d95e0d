# shellcheck shell=bash
# `bash machine.sh CHECK` runs one of the functions below inside a virtual machine. tests/lab/machine calls the checks in turn,
# and reboots the machine in between. All checks share that machine, so a check after the reboot can look at what an earlier
# check has set up. The functions that this file does not define come from prelude.sh.
# shellcheck source=tests/lab/prelude.sh
. /lab/prelude.sh
strict

# On an untouched Debian, the forecast of a reboot must be one line, which says that nothing is lost.
a_stock_host_gets_one_calm_line() {
    same 1 "$(unitscope impact --reboot | grep -c .)"
    says '^Yes: every service that runs now returns' unitscope impact --reboot
}

# A drain must copy a rescued daemon's output to the journal on this machine's Linux 6.1 too.
drain_works_before_linux_6_4() {
    cp /bin/dash /opt/talker
    service piped IgnoreSIGPIPE=no "once && exec < <(setsid -f /opt/talker -c 'while echo x; do sleep 1; done'); become piped"
    await talker piped
    local talker
    talker=$(pid talker)
    unitscope restart piped --rescue --drain --yes
    eventually journal_has -x x -t unitscope-drain
    kill "$talker"
}

# `cgroup_under CONTROLLER PID` prints the process's cgroup in the v1 hierarchy of that controller.
cgroup_under() { grep -E "^[0-9]+:([a-z]+,)?$1[,:]" "/proc/$2/cgroup" | cut -d: -f3; }

# An undo must put a process where its unit is now under each controller that systemd manages, and leave the freezer alone.
# systemd gives each unit a cpu cgroup only while a sibling has a quota, so stopping `limited` removes the cpu cgroup that the
# process came from.
undo_follows_systemd_under_each_controller() {
    service limited CPUQuota=50% "become limited"
    service plain "" "nohup_start mongod; become plain"
    await mongod limited plain
    local mongod
    mongod=$(pid mongod)
    said unitscope move "$mongod" --name kept --yes
    mkdir /sys/fs/cgroup/freezer/mine
    echo "$mongod" >/sys/fs/cgroup/freezer/mine/cgroup.procs
    systemctl stop limited
    unitscope undo kept --yes
    for controller in name=systemd cpu memory pids; do
        same "$(cgroup_under "$controller" "$(pid plain)")" "$(cgroup_under "$controller" "$mongod")"
    done
    same /mine "$(cgroup_under freezer "$mongod")"
}

# The kernel kills a detached process that outgrows its unit's limit. Without the recorder, `why` must find the process by name.
why_names_the_victim_of_an_oom_kill() {
    printf '#!/usr/bin/python3\nimport time\ntime.sleep(2)\nheld = [b"x" * 2**20 for _ in range(400)]\n' >/opt/glutton
    chmod +x /opt/glutton
    service hungry MemoryMax=60M "setsid -f /opt/glutton; become hungry"
    await glutton
    sleep 5
    eventually journal_has -w "Killed process" -k
    same "oom ['glutton']" "$(asked "j['events'][0]['kind'], [p['name'] for p in j['events'][0]['ended']]" why glutton)"
    says glutton unitscope why hungry
}

# This step runs before the reboot. The recorder knows a daemon once it has seen it for some seconds.
start_the_recorder() {
    unitscope watch --enable --yes
    service sparing KillMode=process "nohup_start spared; become sparing"
    sleep 8
}

# The reboot has lost the orphans `stray` and `spared`, although the second outlived its unit's stop. The orphan `cache` is back.
why_names_the_daemon_that_the_reboot_lost() {
    await cache guarded
    same True "$(asked "j['events'][0]['recorded'] and 'stray' in [p['name'] for p in j['events'][0]['ended']]" why stray)"
    says 'the host was shut down' unitscope why stray
    asked "[f['message'] for f in j['findings'] if f['code'] == 'daemon-lost']" check >/tmp/lost
    grep stray /tmp/lost
    grep spared /tmp/lost
    exits 1 grep -w cache /tmp/lost
}

# This step runs before the reboot, and moves a daemon out of a unit that is ordered after backend.service. The daemon takes 6 s
# to stop, and then writes the backend's PID to /var/seen if the backend still runs.
prepare_shutdown() {
    cat >/opt/flusher <<'END'
#!/usr/bin/python3
import os, signal, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(6), os.system("pgrep -x backend >/var/seen; sync"), os._exit(0)))
open("/run/flushes", "w")
time.sleep(86400)
END
    chmod +x /opt/flusher
    service backend "" "become backend"
    service front "TimeoutStopSec=30; [Unit]; After=backend.service" "setsid -f /opt/flusher; become front"
    eventually test -e /run/flushes
    unitscope move "$(pid flusher)" --yes
}

# This step runs before the reboot. It promotes the server `shop`, which must come back after a crash, and protects
# guarded.service.
promote_and_protect() {
    shop "" "child worker;"
    await worker
    local old
    old=$(pid shop)
    unitscope promote "$old" --yes
    grep -q ':pids:/system.slice/shop.service$' "/proc/$(pid worker)/cgroup"
    kill -KILL "$old"
    eventually dead "$old"
    sleep 5
    eventually answers 7001 "hello open"
    service guarded "[Install]; WantedBy=multi-user.target" "nohup_start cache; become guarded"
    systemctl enable guarded
    await cache guarded
    unitscope protect guarded --yes
}

# After the reboot, the promoted server must answer from its own service.
a_promoted_daemon_is_back() {
    eventually answers 7001 "hello open"
    same shop.service "$(unit_of "$(pid shop)")"
}

# The companion of guarded.service must have rescued nothing in the shutdown, and the protection must work after the reboot.
a_protection_stood_aside_and_still_works() {
    await cache guarded
    journal_has -w "protected guarded.service" -t unitscope
    exits 1 journal_has -w "the protection of guarded.service" _SYSTEMD_UNIT=unitscope-protect-guarded.service
    systemctl is-active unitscope-protect
    local cache
    cache=$(pid cache)
    systemctl restart guarded
    [[ $(unit_of "$cache") == rescued-* ]]
}

# This step runs before the reboot. It starts services that will and will not return, and saves the forecast for six processes
# in /var/forecast, as lines of "NAME yes" or "NAME no".
forecast_the_reboot() {
    local wanted="[Install]; WantedBy=multi-user.target" name
    touch /etc/broken.env
    service kept "$wanted" "mkdir /var/launched && nohup_start stray; become kept"
    service byhand "$wanted" "become byhand"
    service fornow "$wanted" "become fornow"
    service broken "EnvironmentFile=/etc/broken.env; $wanted" "become broken"
    systemctl enable kept broken
    systemctl enable --runtime fornow
    await kept stray byhand fornow broken
    rm /etc/broken.env
    said unitscope impact --reboot --json >/tmp/answer
    for name in kept stray byhand fornow broken cron; do echo "$name $(returns "$name")"; done >/var/forecast
}

# After the reboot, each process in /var/forecast must run if and only if the forecast said yes.
what_was_said_to_return_has() {
    local name said
    await kept
    while read -r name said; do
        same "$name $said" "$name $(pgrep -x "$name" >/dev/null && echo yes || echo no)"
    done </var/forecast
    same 6 "$(wc -l </var/forecast)"
}

# The moved daemon must have kept its old unit's place in the shutdown. The daemon wrote to /var/seen only if its backend was
# still running.
a_moved_daemon_stopped_before_its_backend() { [[ -s /var/seen ]]; }

"$1"
