# shellcheck shell=bash
# machine.sh CHECK: runs inside the virtual machine.
# shellcheck source=tests/lab/prelude.sh
. /lab/prelude.sh
strict

a_stock_host_gets_one_calm_line() { same 1 "$(unitscope impact --reboot | grep -c .)"; says '^A reboot loses nothing' unitscope impact --reboot; }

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

cgroup_under() { grep -E "^[0-9]+:([a-z]+,)?$1[,:]" "/proc/$2/cgroup" | cut -d: -f3; }

# systemd gives each unit a cpu cgroup for as long as one of its siblings has a quota.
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

promote_and_protect() {
    shop ""
    unitscope promote "$(pid shop)" --at-boot --yes
    service guarded "[Install]; WantedBy=multi-user.target" "nohup_start cache; become guarded"
    systemctl enable guarded
    await cache guarded
    unitscope protect guarded --yes
}

a_promoted_daemon_is_back() {
    eventually answers 7001 "hello open"
    same shop.service "$(unit_of "$(pid shop)")"
}

a_protection_stood_aside_and_still_works() {
    await cache guarded
    journal_has -w "protected guarded.service" -t unitscope
    exits 1 journal_has -w "the protection of guarded.service" -t unitscope
    local cache
    cache=$(pid cache)
    systemctl restart guarded
    [[ $(unit_of "$cache") == rescued-* ]]
}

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

what_was_said_to_return_has() {
    local name said
    await kept
    while read -r name said; do
        same "$name $said" "$name $(pgrep -x "$name" >/dev/null && echo yes || echo no)"
    done </var/forecast
    same 6 "$(wc -l </var/forecast)"
}

a_moved_daemon_stopped_before_its_backend() { [[ -s /var/seen ]]; }

"$1"
