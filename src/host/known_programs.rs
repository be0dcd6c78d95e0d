//! Everything that unitscope knows about particular programs by their names.
//!
//! Nothing on a host says that `bash` is a shell, or that a tmux server is meant to outlive its
//! login. To teach unitscope another program, add its name here. The file has four parts:
//!
//! 1. Lists of [`Names`] that share a property, used as in `SHELLS.contains(name)`.
//! 2. [`INTERPRETERS`], with the options that are needed to find the script in a command line.
//! 3. [`CONFIG_TESTS`], the commands that only test a daemon's configuration.
//! 4. [`BEHAVIOURS`], which says how certain daemons treat signals and their children.
//!
//! The kernel cuts a process's name, its `comm`, to 15 bytes, and so some names here are cut too.
//! Code that parses the arguments of one program, such as `pkill`, is not here but with its user.

use crate::text::{contains, file_name};

/// A list of the names that share some property.
#[derive(Clone, Copy)]
pub enum Names {
    /// A name must equal one of these.
    Exact(&'static [&'static str]),
    /// A name must begin with one of these.
    Prefixes(&'static [&'static str]),
}

impl Names {
    /// Returns whether the list covers the name, which may be a string or bytes.
    pub fn contains<N: AsRef<[u8]> + ?Sized>(self, name: &N) -> bool {
        let name = name.as_ref();
        match self {
            Self::Exact(names) => names.iter().any(|known| name == known.as_bytes()),
            Self::Prefixes(names) => names.iter().any(|known| name.starts_with(known.as_bytes())),
        }
    }
}

// Shells and logins.

/// The shells.
pub const SHELLS: Names =
    Names::Exact(&["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"]);

/// The shells that take the options of `sh`, so that unitscope can find the script among their
/// arguments.
const BOURNE_SHELLS: Names = Names::Exact(&["sh", "bash", "dash", "ash", "ksh", "zsh"]);

/// The shells whose `-c` script unitscope reads in order to tell what a command does. Another
/// shell may run a startup file first, or quote differently, so its script proves nothing.
pub const READABLE_SHELLS: Names = Names::Exact(&["sh", "bash", "dash"]);

/// The shells that do not pass a SIGHUP on to their shell jobs.
pub const SHELLS_THAT_SPARE_JOBS: Names = Names::Exact(&["dash"]);

/// The programs in a login that wait for one child, and then exit.
pub const LOGIN_WRAPPERS: Names =
    Names::Exact(&["su", "sudo", "runuser", "login", "doas", "script"]);

/// The programs that serve an SSH connection.
pub const SSH_SERVERS: Names = Names::Exact(&["sshd", "sshd-session", "dropbear"]);

/// The process that systemd leaves beside a service with PAMName=, to close the session.
pub const PAM_SESSION_KEEPERS: Names = Names::Exact(&["(sd-pam)"]);

/// The PAM services whose sessions are no person's login, but hold a cron job, an at job or a
/// user's manager.
pub const BACKGROUND_PAM_SERVICES: Names = Names::Prefixes(&["cron", "atd", "systemd-user"]);

/// The PAM services whose sessions hold a graphical desktop.
pub const DESKTOP_PAM_SERVICES: Names =
    Names::Prefixes(&["gdm", "sddm", "lightdm", "xdm", "lxdm", "greetd", "xrdp"]);

/// The PAM services of the programs that run a command as another user.
pub const SWITCH_USER_PAM_SERVICES: Names =
    Names::Exact(&["su", "su-l", "runuser", "runuser-l", "sudo", "sudo-i"]);

// Commands.

/// The words that may stand before the real program in a logged command line, besides [`SHELLS`].
/// After an interpreter, the script counts as the program.
pub const COMMAND_WRAPPERS: Names = Names::Exact(&[
    "env", "nice", "ionice", "nohup", "setsid", "timeout", "flock", "chronic", "exec", "command",
    "sudo", "python3", "perl",
]);

/// The programs whose arguments, unless they begin with an option, are the command that they run.
pub const PLAIN_WRAPPERS: Names = Names::Exact(&["nohup", "setsid"]);

/// The programs that take some options, and then run the program whose path follows.
#[rustfmt::skip]
pub const WRAPPERS_WITH_OPTIONS: Names = Names::Exact(&[
    "authbind", "catchsegv", "chpst", "chrt", "daemon", "daemonize", "flock", "ionice", "nice",
    "numactl", "prlimit", "runuser", "setpriv", "start-stop-daemon", "stdbuf", "sudo", "taskset",
]);

/// The commands and shell keywords that end no process.
pub const HARMLESS_COMMANDS: Names = Names::Exact(&[
    "true", ":", "echo", "printf", "logger", "sleep", "usleep", "rm", "rmdir", "mkdir", "touch",
    "chown", "chmod", "ln", "mv", "cp", "sync", "test", "[", "cd", "exit", "done", "fi",
]);

/// The commands that can signal other processes.
pub const KILL_COMMANDS: Names = Names::Exact(&["kill", "pkill", "killall", "killproc", "fuser"]);

/// The programs that ask systemd for a job themselves, and not through another program.
pub const SYSTEMD_CLIENTS: Names = Names::Exact(&["systemctl", "busctl", "unitscope"]);

/// The `SYSLOG_IDENTIFIER`s under which cron logs the commands that it runs.
pub const CRON_IDENTIFIERS: Names = Names::Exact(&["CRON", "CROND"]);

/// The programs with which a unit runs and stops a container of its own.
pub const CONTAINER_CLIENTS: Names =
    Names::Exact(&["docker", "docker-compose", "podman", "podman-compose", "conmon", "nerdctl"]);

/// The programs that monitor a container of Docker, containerd or podman. `docker-containe` is the
/// shim of old versions, and also their containerd.
pub const OCI_MONITORS: Names = Names::Prefixes(&["containerd-shim", "docker-containe", "conmon"]);

/// The modules of Ansible that can ask systemd for a job.
pub const ANSIBLE_MODULES: [&str; 5] =
    ["systemd", "systemd_service", "service", "sysvinit", "command"];

/// The paths at which the executable of the real sudo can be.
pub const SUDO_PATHS: Names = Names::Exact(&["/usr/bin/sudo", "/bin/sudo", "/usr/bin/sudo.ws"]);

/// The programs that run for many unrelated reasons, so that only their arguments tell one use
/// from another.
#[rustfmt::skip]
pub const GENERAL_TOOLS: Names = Names::Exact(&[
    "sleep", "tail", "cat", "env", "docker", "podman", "ssh", "socat", "nc", "agetty", "getty",
    "systemd", "systemctl", "sudo", "su", "runuser", "flock", "timeout", "watch", "tmux", "screen",
    "start-stop-daemon",
]);

/// The executables that run many different programs, but take no script as [`INTERPRETERS`] do.
pub const MULTI_CALL_BINARIES: Names = Names::Exact(&["busybox", "coreutils", "beam.smp"]);

// Package managers.

/// The `comm` of `unattended-upgrade`, and also of `unattended-upgrade-shutdown`.
pub const UNATTENDED_UPGRADE: &str = "unattended-upgr";

/// The package managers.
#[rustfmt::skip]
pub const PACKAGE_MANAGERS: Names = Names::Exact(&[
    "dpkg", "apt", "apt-get", "aptitude", UNATTENDED_UPGRADE,
    "rpm", "yum", "dnf", "dnf-3", "dnf5", "microdnf", "zypper", "pacman",
]);

/// The paths of the files that a package manager locks while it works.
pub const PACKAGE_LOCKS: Names = Names::Prefixes(&[
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
    "/var/lib/dnf/rpmdb_lock",
    "/run/zypp.pid",
]);

// Units.

/// The services that exist to run package upgrades, without their suffix.
pub const UPGRADE_UNITS: Names =
    Names::Exact(&["unattended-upgrades", "packagekit", "package-upgrade"]);

/// The system services that a login starts.
pub const LOGIN_UNITS: Names =
    Names::Prefixes(&["user@", "user-runtime-dir@", "getty@", "autovt@"]);

/// The scopes that tmux makes for its panes.
pub const TMUX_PANE_SCOPES: Names = Names::Prefixes(&["tmux-spawn-"]);

/// The services that run a D-Bus daemon.
pub const BUS_UNITS: Names = Names::Exact(&["dbus.service", "dbus-broker.service"]);

/// The services that bring up the network, a VPN or routing, over which the operator may have come.
#[rustfmt::skip]
pub const NETWORK_UNITS: Names = Names::Prefixes(&[
    "networking", "network.", "NetworkManager", "systemd-networkd", "ModemManager", "wicked",
    "wpa_supplicant", "iwd", "ifup", "dhcpcd", "bluetooth", "openvswitch", "ovs-vswitchd",
    "openvpn", "tinc", "strongswan", "ipsec", "libreswan", "wg-quick", "tailscaled", "zerotier",
    "bird", "quagga", "frr", "xrdp",
]);

/// The services that run containers or virtual machines.
#[rustfmt::skip]
pub const GUEST_UNITS: Names = Names::Prefixes(&[
    "docker.", "containerd.", "crio.", "kubelet", "k3s", "rke2", "snap.docker.", "lxc", "lxd",
    "snap.lxd.", "incus", "systemd-nspawn", "libvirt", "virtqemud", "virtlogd", "virtlockd",
    "xendomains", "qemu.",
]);

/// The services that run a display manager, without their suffix or instance.
#[rustfmt::skip]
pub const DISPLAY_MANAGER_UNITS: Names = Names::Exact(&[
    "display-manager", "gdm", "gdm3", "sddm", "lightdm", "xdm", "lxdm", "kdm", "wdm", "slim",
    "nodm", "greetd",
]);

/// The services that offer a login or a shell on a console, besides those that end in `getty`.
/// The names have no suffix or instance.
pub const CONSOLE_UNITS: Names = Names::Exact(&["autovt", "emergency", "rescue", "debug-shell"]);

/// The units of a user's manager that come with every login or desktop.
pub const DESKTOP_UNITS: Names =
    Names::Prefixes(&["init.scope", "app-", "gnome-", "vte-spawn-", "snap.", "dbus"]);

/// The scopes that container runtimes and managers of virtual machines make.
#[rustfmt::skip]
pub const RUNTIME_SCOPES: Names = Names::Prefixes(&[
    "docker-", "libpod-", "crio-", "cri-containerd-", "containerd-", "nerdctl-", "machine-", "lxc",
]);

/// A family of interpreters that take the same options.
pub(super) struct Interpreter {
    /// The names of the executables, without a version at the end.
    pub names: Names,
    /// The options whose value is the next argument.
    pub options_with_value: &'static [&'static str],
    /// The letters of the short options with which the code comes from the command line or from
    /// standard input, and not from a script.
    pub inline_code_letters: &'static [u8],
}

/// The programs that run a script, module or jar. unitscope names such a process after what it
/// runs.
pub(super) const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: Names::Exact(&["python", "pypy", "platform-python"]),
        options_with_value: &["-W", "-X", "--check-hash-based-pycs"],
        inline_code_letters: b"c",
    },
    Interpreter {
        names: BOURNE_SHELLS,
        options_with_value: &["-o", "-O", "+o", "--rcfile", "--init-file"],
        inline_code_letters: b"cs",
    },
    Interpreter {
        names: Names::Exact(&["java"]),
        options_with_value: &[
            "-cp",
            "-classpath",
            "--class-path",
            "-p",
            "--module-path",
            "--add-modules",
            "--add-opens",
            "--add-exports",
            "--add-reads",
        ],
        inline_code_letters: b"",
    },
    Interpreter {
        names: Names::Exact(&["perl", "ruby", "lua", "tclsh"]),
        options_with_value: &["-I", "-r", "-C", "-l"],
        inline_code_letters: b"eE",
    },
    Interpreter {
        names: Names::Exact(&["node", "nodejs"]),
        options_with_value: &["-r", "--require", "--import"],
        inline_code_letters: b"ep",
    },
    Interpreter {
        names: Names::Exact(&["php"]),
        options_with_value: &["-c", "-d"],
        inline_code_letters: b"r",
    },
    Interpreter {
        names: Names::Exact(&["dotnet", "mono"]),
        options_with_value: &[],
        inline_code_letters: b"",
    },
];

/// The programs that can test a configuration without doing anything else.
///
/// A row has the program's name, without a version at the end, the arguments of which any one makes
/// the command a test, and the usual places of the configuration. A program that only ever tests
/// needs no argument.
pub const CONFIG_TESTS: &[(&str, &[&str], &[&str])] = &[
    ("apache2", &["-t"], &["/etc/apache2"]),
    ("apache2ctl", &["-t", "configtest"], &["/etc/apache2"]),
    ("apachectl", &["-t", "configtest"], &["/etc/apache2", "/etc/httpd/conf", "/etc/httpd/conf.d"]),
    ("dhcpd", &["-t"], &["/etc/dhcp/dhcpd.conf"]),
    ("dnsmasq", &["--test"], &["/etc/dnsmasq.conf", "/etc/dnsmasq.d"]),
    ("freeradius", &["-C", "-Cx"], &["/etc/freeradius"]),
    ("haproxy", &["-c"], &["/etc/haproxy"]),
    ("httpd", &["-t"], &["/etc/httpd/conf", "/etc/httpd/conf.d"]),
    ("knotc", &["conf-check"], &["/etc/knot"]),
    ("lighttpd", &["-t", "-tt"], &["/etc/lighttpd"]),
    ("named-checkconf", &[], &["/etc/bind", "/etc/named.conf"]),
    ("nginx", &["-t", "-tq", "-qt"], &["/etc/nginx"]),
    ("nsd-checkconf", &[], &["/etc/nsd"]),
    ("openresty", &["-t"], &["/etc/openresty"]),
    ("php-fpm", &["-t", "--test"], &["/etc/php", "/etc/php-fpm.conf", "/etc/php-fpm.d"]),
    ("promtool", &["check"], &["/etc/prometheus"]),
    ("radiusd", &["-C"], &["/etc/raddb"]),
    ("rsyslogd", &["-N1"], &["/etc/rsyslog.conf", "/etc/rsyslog.d"]),
    ("squid", &["parse"], &["/etc/squid"]),
    ("sshd", &["-t"], &["/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d"]),
    ("tor", &["--verify-config"], &["/etc/tor"]),
    ("unbound-checkconf", &[], &["/etc/unbound"]),
];

/// Something that a program is known to do.
///
/// The four variants with a string are for processes that are meant to outlive whatever started
/// them. The string says what such a process is, for a sentence that ends like "as a tmux server is
/// meant to".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownBehaviour {
    /// As a main process that is told to stop, the program leaves its descendants alone.
    SparesChildren,
    /// The program's handler of SIGTERM always ends in an exit.
    ExitsOnSigterm,
    /// The runtime catches SIGHUP only to exit, unless the program installs a handler of its own.
    ExitsOnSighup,
    /// The process holds a user's work for as long as the user likes.
    Outlives(&'static str),
    /// The process serves one login, cron job or at job, and ends by itself.
    OutlivesAsTask(&'static str),
    /// A container runtime or a similar daemon started the process, and may start it again after a
    /// reboot.
    KeptByRuntime(&'static str),
    /// The process holds no work, and whoever needs it starts another.
    HoldsNoWork(&'static str),
    /// The program's children are programs that it is configured to keep running.
    Supervises,
    /// The program's oldest child is the first process of a container.
    MonitorsContainer,
    /// The program runs each of its helpers, or the program for each connection, in a new session.
    DetachesWorkers,
}

/// How a process is matched against the name in a row of [`BEHAVIOURS`].
#[derive(Clone, Copy)]
pub enum ProcessMatch {
    /// The process's `comm` equals the name.
    Name,
    /// The `comm` begins with the name.
    NamePrefix,
    /// The `comm` equals the name, and the raw command line passes this test. Daemons overwrite
    /// their command line with a title that says what each of their processes does.
    Title(fn(&[u8]) -> bool),
    /// The `comm` begins with the name, and the process's unit, without its suffix, is in this
    /// list.
    InUnit(Names),
    /// The `comm` equals the name, and the process has a child and is not a main process.
    BusyFork,
    /// The `comm` equals the name, or the process is an interpreter that runs a script of the name.
    Script,
}

/// The known behaviours of daemons. A process has the behaviour of every row that matches it.
#[rustfmt::skip]
pub const BEHAVIOURS: &[(&str, ProcessMatch, KnownBehaviour)] = {
    use KnownBehaviour::{
        DetachesWorkers, ExitsOnSighup, ExitsOnSigterm, HoldsNoWork, KeptByRuntime,
        MonitorsContainer, Outlives, OutlivesAsTask, SparesChildren, Supervises,
    };
    use ProcessMatch::{BusyFork, InUnit, Name, NamePrefix, Script, Title};

    const PROMETHEUS: Names = Names::Prefixes(&["prometheus"]);
    const LIBVIRT: Names = Names::Prefixes(&["libvirt", "virt"]);
    const NETWORK_MANAGER: Names = Names::Prefixes(&["NetworkManager"]);
    &[
        ("sshd",            Name,                     SparesChildren),
        ("atd",             Name,                     SparesChildren),
        ("cron",            Name,                     SparesChildren),
        ("containerd",      Name,                     SparesChildren),
        ("mariadbd",        Name,                     ExitsOnSigterm),
        ("prometheus",      InUnit(PROMETHEUS),       ExitsOnSigterm),
        ("java",            Name,                     ExitsOnSighup),
        ("prometheus-node", Name,                     ExitsOnSighup),
        ("sshd",            Title(is_ssh_connection), OutlivesAsTask("an SSH connection")),
        ("sshd-session",    Name,                     OutlivesAsTask("an SSH connection")),
        ("atd",             BusyFork,                 OutlivesAsTask("an at job")),
        ("cron",            Title(is_cron_job),       OutlivesAsTask("a cron job")),
        ("crond",           Title(is_cron_job),       OutlivesAsTask("a cron job")),
        ("tmux: server",    Name,                     Outlives("a tmux server")),
        ("screen",          Title(is_screen_server),  Outlives("a screen session")),
        ("ssh-agent",       Name,                     HoldsNoWork("a key agent")),
        ("gpg-agent",       Name,                     HoldsNoWork("a key agent")),
        ("containerd-shim", NamePrefix,               KeptByRuntime("a container's shim")),
        ("docker-containe", Title(is_shim),           KeptByRuntime("a container's shim")),
        ("conmon",          Name,                     KeptByRuntime("a container's monitor")),
        ("lxc-start",       Name,                     KeptByRuntime("a container's monitor")),
        ("lxcfs",           Name,                     KeptByRuntime("a container's monitor")),
        ("slirp4netns",     Name,                     KeptByRuntime("a container's network")),
        ("rootlessport",    Name,                     KeptByRuntime("a container's network")),
        ("pasta",           NamePrefix,               KeptByRuntime("a container's network")),
        ("aardvark-dns",    Name,                     KeptByRuntime("a container's name server")),
        ("fuse-overlayfs",  Name,                     KeptByRuntime("a container's file system")),
        ("dnsmasq",         InUnit(LIBVIRT),          KeptByRuntime("a virtual network's DHCP server")),
        ("qemu",            InUnit(LIBVIRT),          KeptByRuntime("a virtual machine")),
        ("dhclient",        InUnit(NETWORK_MANAGER),  KeptByRuntime("an interface's DHCP client")),
        ("containerd-shim", NamePrefix,               MonitorsContainer),
        ("docker-containe", Title(is_shim),           MonitorsContainer),
        ("conmon",          Name,                     MonitorsContainer),
        ("lxc-start",       Name,                     MonitorsContainer),
        ("supervisord",     Script,                   Supervises),
        ("circusd",         Script,                   Supervises),
        ("PM2 v",           NamePrefix,               Supervises),
        ("runsvdir",        Name,                     Supervises),
        ("runsv",           Name,                     Supervises),
        ("s6-svscan",       Name,                     Supervises),
        ("s6-supervise",    Name,                     Supervises),
        ("svscan",          Name,                     Supervises),
        ("supervise",       Name,                     Supervises),
        ("beam.smp",        Name,                     DetachesWorkers),
        ("crond",           Name,                     DetachesWorkers),
        ("dockerd",         Name,                     DetachesWorkers),
        ("inetd",           Name,                     DetachesWorkers),
        ("xinetd",          Name,                     DetachesWorkers),
    ]
};

/// The listening sshd has `[listener]` in its title, unlike the process for a connection.
fn is_ssh_connection(title: &[u8]) -> bool {
    title.starts_with(b"sshd: ") && !contains(title, b"[listener]")
}

/// cron writes its name in capitals in each fork that runs a cron job.
fn is_cron_job(title: &[u8]) -> bool {
    let first_word = title.split(|byte| b"\0 ".contains(byte)).next();
    first_word.is_some_and(|word| file_name(word).starts_with(b"CRON"))
}

/// The server of a screen session has its name in capitals, unlike a client.
fn is_screen_server(title: &[u8]) -> bool {
    title.starts_with(b"SCREEN")
}

/// `docker-containerd` and `docker-containerd-shim` have the same `comm`.
fn is_shim(title: &[u8]) -> bool {
    contains(title, b"-shim")
}
