//! A throwaway host with a real systemd as PID 1, which the script tests/lab/lab boots and drives.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::json::{is_left_to_chance, items};

/// The result of a step in a test. The error is the message with which the test fails.
pub type TestResult<T> = Result<T, String>;

/// The path in a host from which the tests run `unitscope`.
const BINARY_PATH: &str = "/usr/local/bin/unitscope";

/// The path of the real binary in a host where the old kernel's wrapper takes `BINARY_PATH`.
const WRAPPED_BINARY_PATH: &str = "/usr/local/lib/unitscope";

// The time limit of each operation on a host.
const BOOT_TIMEOUT_SECONDS: u32 = 900;
const COPY_TIMEOUT_SECONDS: u32 = 300;
const SCRIPT_TIMEOUT_SECONDS: u32 = 240;
const ANSWER_TIMEOUT_SECONDS: u32 = 60;
const SHUTDOWN_TIMEOUT_SECONDS: u32 = 120;

/// How many of its last lines each output stream of a failed command contributes to the message.
const TAIL_LINES: usize = 60;

/// The kind of host to boot.
#[derive(Clone, Debug)]
pub struct HostKind {
    /// The Debian release. A suffix, as in "bookworm-stock", names an image with further packages.
    pub suite: String,
    /// The cgroup layout: "unified", "hybrid" or "legacy".
    pub layout: String,
    /// Whether the binary gets only the system calls of Linux 3.10.
    pub has_old_kernel: bool,
}

impl HostKind {
    /// Returns every combination of a release and a cgroup layout.
    pub fn all() -> impl Iterator<Item = Self> {
        ["bullseye", "bookworm", "trixie", "forky"].into_iter().flat_map(|suite| {
            ["unified", "hybrid", "legacy"].map(|layout| Self {
                suite: suite.into(),
                layout: layout.into(),
                has_old_kernel: false,
            })
        })
    }

    /// Returns the version of systemd in the host's release.
    pub fn systemd_version(&self) -> u32 {
        match self.suite.split('-').next().unwrap_or_default() {
            "bullseye" => 247,
            "bookworm" => 252,
            "trixie" => 257,
            _ => 262,
        }
    }

    /// Returns whether the host's image has packages beyond the base system.
    pub fn has_further_packages(&self) -> bool {
        self.suite.contains('-')
    }

    /// Returns the directory of the host's cases. An image with further packages has its own.
    pub fn case_directory(&self) -> &'static str {
        match self.suite.split_once('-') {
            None => "tests/cases",
            Some((_, "stock")) => "tests/cases/stock",
            Some((_, "containers")) => "tests/cases/containers",
            Some((_, "automation")) => "tests/cases/automation",
            Some(_) => "tests/cases/extended",
        }
    }
}

impl Display for HostKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let kernel = if self.has_old_kernel { "+old-kernel" } else { "" };
        write!(f, "{}:{}{kernel}", self.suite, self.layout)
    }
}

/// A running host, which is shut down when this value is dropped.
pub struct Lab {
    name: String,
}

/// A process in a host, as `ps` reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub name: String,
    pub unit: String,
    pub ppid: u64,
}

/// The state of a unit in a host, as `systemctl show` reports it.
#[derive(PartialEq)]
pub struct UnitState {
    pub active_state: String,
    /// The identifier of the unit's run, which changes at each start.
    pub invocation_id: String,
}

impl UnitState {
    pub fn is_active(&self) -> bool {
        self.active_state == "active"
    }
}

impl Lab {
    /// Boots a new host, and installs the lab's scripts and `binary` in it.
    pub fn boot(kind: &HostKind, binary: &Path) -> TestResult<Self> {
        static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        let lab = Self { name: format!("test-{}-{number}", std::process::id()) };
        run_lab_script(BOOT_TIMEOUT_SECONDS, &["up", &lab.name, &kind.suite, &kind.layout])
            .into_stdout()?;

        lab.copy_in(&project_path("tests/lab"), "/lab")?;
        if kind.has_old_kernel {
            lab.copy_in(old_kernel_wrapper()?, BINARY_PATH)?;
            lab.copy_in(binary, WRAPPED_BINARY_PATH)?;
        } else {
            lab.copy_in(binary, BINARY_PATH)?;
        }
        lab.bash("chmod 1777 /opt; chmod -R a+rX /lab /usr/local/bin")?;
        Ok(lab)
    }

    /// Copies a file or a directory into the host.
    pub fn copy_in(&self, source: &Path, destination: &str) -> TestResult<()> {
        let arguments = ["put", &self.name, source.to_str().unwrap(), destination];
        run_lab_script(COPY_TIMEOUT_SECONDS, &arguments).into_stdout().map(drop)
    }

    /// Runs a script in the host, and returns its output. The script can call the functions of
    /// tests/lab/prelude.sh, and fails at the first command that fails.
    pub fn bash(&self, script: &str) -> TestResult<String> {
        let script = format!(". /lab/prelude.sh; strict\n{script}");
        run_lab_script(SCRIPT_TIMEOUT_SECONDS, &["run", &self.name, "bash", "-c", &script])
            .into_stdout()
    }

    /// Runs `unitscope --json` in the host, and returns its exit status and its answer.
    ///
    /// Fails if the status does not agree with the answer, or if the answer lacks its envelope.
    pub fn unitscope(&self, arguments: &[&str]) -> TestResult<(i32, Value)> {
        let command = [&["run", &self.name, "unitscope", "--json"], arguments].concat();
        let ScriptOutput { status, stdout, stderr } =
            run_lab_script(ANSWER_TIMEOUT_SECONDS, &command);
        let answer: Value = serde_json::from_str(&stdout)
            .map_err(|_| format!("{arguments:?}: no JSON, exit {status}: {stderr}"))?;
        let expected = expected_status(&answer);
        if status != expected || answer["schema"] != 1 || !answer["host"].is_string() {
            return Err(format!(
                "{arguments:?}: exit {status}, not {expected}: {} {}",
                answer["error"], answer["unread"]
            ));
        }
        Ok((status, answer))
    }

    /// Returns every process that has a live thread, by PID.
    pub fn living_processes(&self) -> TestResult<BTreeMap<u64, Process>> {
        let mut processes = BTreeMap::new();
        for line in self.bash("ps -eLo pid=,ppid=,stat=,unit:255=,comm=")?.lines() {
            if let [pid, ppid, state, unit, name @ ..] =
                &line.split_whitespace().collect::<Vec<_>>()[..]
                && !state.starts_with(['Z', 'X'])
            {
                processes.entry(pid.parse().unwrap()).or_insert(Process {
                    name: name.join(" "),
                    unit: (*unit).to_owned(),
                    ppid: ppid.parse().unwrap(),
                });
            }
        }
        Ok(processes)
    }

    /// Returns the state of each of `units`, by name.
    pub fn unit_states(&self, units: &[&str]) -> TestResult<BTreeMap<String, UnitState>> {
        let names = shlex::try_join(units.iter().copied()).unwrap();
        let output =
            self.bash(&format!("systemctl show -p ActiveState,InvocationID -- {names}"))?;
        let states = output.split("\n\n").map(|block| UnitState {
            active_state: value_after(block, "ActiveState="),
            invocation_id: value_after(block, "InvocationID="),
        });
        Ok(units.iter().map(ToString::to_string).zip(states).collect())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        run_lab_script(SHUTDOWN_TIMEOUT_SECONDS, &["down", &self.name]);
    }
}

/// Returns the absolute path of a file in the repository.
pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Returns the exit status that goes with an answer on a healthy host: 1 for a warning or worse, 3
/// for a forecast that systemd leaves to chance, and otherwise 0.
fn expected_status(answer: &Value) -> i32 {
    let mut findings = items(&answer["hazards"]).iter().chain(items(&answer["findings"]));
    if findings.any(|finding| finding["severity"] != "info") {
        1
    } else if is_left_to_chance(answer) {
        3
    } else {
        0
    }
}

/// Returns the rest of the first line that begins with `prefix`, or "" if no line does.
fn value_after(text: &str, prefix: &str) -> String {
    text.lines().find_map(|line| line.strip_prefix(prefix)).unwrap_or_default().to_owned()
}

/// What one run of tests/lab/lab gave.
struct ScriptOutput {
    /// The exit status, or -1 if a signal ended the run.
    status: i32,
    stdout: String,
    stderr: String,
}

impl ScriptOutput {
    /// Returns the output of a successful run, or fails with the end of both streams.
    fn into_stdout(self) -> TestResult<String> {
        if self.status == 0 {
            Ok(self.stdout)
        } else {
            Err(format!("exit {}\n{}\n{}", self.status, tail(&self.stdout), tail(&self.stderr)))
        }
    }
}

fn tail(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// Runs tests/lab/lab with a time limit.
///
/// The output goes to files, because a process that a test leaves running would hold a pipe open.
fn run_lab_script(timeout_seconds: u32, arguments: &[&str]) -> ScriptOutput {
    let stdout = tempfile::tempfile().unwrap();
    let stderr = tempfile::tempfile().unwrap();
    let status = Command::new("timeout")
        .args(["--kill-after=5", &timeout_seconds.to_string()])
        .arg(project_path("tests/lab/lab"))
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(stdout.try_clone().unwrap())
        .stderr(stderr.try_clone().unwrap())
        .status()
        .unwrap();
    ScriptOutput {
        status: status.code().unwrap_or(-1),
        stdout: read_from_start(stdout),
        stderr: read_from_start(stderr),
    }
}

fn read_from_start(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns the path of a program that runs the binary under a filter, which refuses the system
/// calls that Linux 3.10 lacks. The program is compiled on first use.
fn old_kernel_wrapper() -> TestResult<&'static Path> {
    static WRAPPER: LazyLock<TestResult<PathBuf>> = LazyLock::new(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("old-kernel");
        let compiled = Command::new("cc")
            .args(["-static", &format!("-DTARGET=\"{WRAPPED_BINARY_PATH}\""), "-o"])
            .arg(&program)
            .arg(project_path("tests/lab/old-kernel.c"))
            .output()
            .map_err(|error| format!("cc: {error}"))?;
        if compiled.status.success() {
            Ok(program)
        } else {
            Err(String::from_utf8_lossy(&compiled.stderr).into())
        }
    });
    WRAPPER.as_deref().map_err(String::clone)
}
