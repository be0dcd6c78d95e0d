//! A throwaway host with a real systemd as PID 1.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

pub type Outcome<T> = Result<T, String>;

#[derive(Clone, Debug)]
pub struct Kind {
    pub suite: String,
    pub layout: String,
    /// The binary gets only the system calls of Linux 3.10.
    pub has_old_kernel: bool,
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        let layouts = |suite: &'static str| {
            ["unified", "hybrid", "legacy"].map(|layout| Self {
                suite: suite.into(),
                layout: layout.into(),
                has_old_kernel: false,
            })
        };
        ["bullseye", "bookworm", "trixie", "forky"].into_iter().flat_map(layouts)
    }

    pub fn systemd(&self) -> u32 {
        match self.suite.split('-').next().unwrap_or_default() {
            "bullseye" => 247,
            "bookworm" => 252,
            "trixie" => 257,
            _ => 262,
        }
    }

    /// An image with further packages has cases of its own.
    pub fn cases(&self) -> &'static str {
        match self.suite.split_once('-') {
            None => "tests/cases",
            Some((_, "stock")) => "tests/cases/stock",
            Some(_) => "tests/cases/extended",
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kernel = if self.has_old_kernel { "+old-kernel" } else { "" };
        write!(f, "{}:{}{kernel}", self.suite, self.layout)
    }
}

pub fn project(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// The status, the output and the errors. They go to files, since what a script leaves running would hold a pipe open.
fn lab(seconds: u32, arguments: &[&str]) -> (i32, String, String) {
    let mut files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let mut command = Command::new("timeout");
    command
        .args(["--kill-after=5", &seconds.to_string()])
        .arg(project("tests/lab/lab"))
        .args(arguments);
    let status = command
        .stdin(Stdio::null())
        .stdout(files[0].try_clone().unwrap())
        .stderr(files[1].try_clone().unwrap())
        .status()
        .unwrap();
    let [output, errors] = files.each_mut().map(|file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    (status.code().unwrap_or(-1), output, errors)
}

fn succeeded((status, output, errors): (i32, String, String)) -> Outcome<String> {
    let tail = |text: &str| {
        text.lines()
            .rev()
            .take(60)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect::<Vec<_>>()
            .join("\n")
    };
    if status == 0 {
        Ok(output)
    } else {
        Err(format!("exit {status}\n{}\n{}", tail(&output), tail(&errors)))
    }
}

const BEHIND_OLD_KERNEL: &str = "/usr/local/lib/unitscope";

/// A program that runs the binary under a system call filter.
fn old_kernel() -> Outcome<&'static Path> {
    static BUILT: LazyLock<Outcome<PathBuf>> = LazyLock::new(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("old-kernel");
        let mut compiler = Command::new("cc");
        compiler
            .args(["-static", &format!("-DTARGET=\"{BEHIND_OLD_KERNEL}\""), "-o"])
            .arg(&program);
        let built = compiler
            .arg(project("tests/lab/old-kernel.c"))
            .output()
            .map_err(|error| format!("cc: {error}"))?;
        if built.status.success() {
            Ok(program)
        } else {
            Err(String::from_utf8_lossy(&built.stderr).into())
        }
    });
    BUILT.as_deref().map_err(String::clone)
}

pub struct Lab {
    name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub name: String,
    pub unit: String,
    pub ppid: u64,
}

impl Lab {
    pub fn up(kind: &Kind, binary: &Path) -> Outcome<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let lab = Self {
            name: format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)),
        };
        succeeded(self::lab(900, &["up", &lab.name, &kind.suite, &kind.layout]))?;
        lab.put(&project("tests/lab"), "/lab")?;
        if kind.has_old_kernel {
            lab.put(old_kernel()?, "/usr/local/bin/unitscope")?;
            lab.put(binary, BEHIND_OLD_KERNEL)?;
        } else {
            lab.put(binary, "/usr/local/bin/unitscope")?;
        }
        lab.bash("chmod 1777 /opt; chmod -R a+rX /lab /usr/local/bin")?;
        Ok(lab)
    }

    pub fn put(&self, source: &Path, destination: &str) -> Outcome<()> {
        succeeded(lab(300, &["put", &self.name, source.to_str().unwrap(), destination])).map(drop)
    }

    /// Runs a script with the words of the prelude, and fails at the first command that does.
    pub fn bash(&self, script: &str) -> Outcome<String> {
        let script = format!(". /lab/prelude.sh; strict\n{script}");
        succeeded(lab(240, &["run", &self.name, "bash", "-c", &script]))
    }

    /// unitscope's JSON and exit status. The status must agree with what the JSON reports.
    pub fn ask(&self, arguments: &[&str]) -> Outcome<(i32, Value)> {
        let (status, output, errors) =
            lab(60, &[&["run", &self.name, "unitscope", "--json"], arguments].concat());
        let answer: Value = serde_json::from_str(&output)
            .map_err(|_| format!("{arguments:?}: no JSON, exit {status}: {errors}"))?;
        let is_loud = |key| items(&answer[key]).iter().any(|finding| finding["severity"] != "info");
        let expected = if is_loud("hazards") || is_loud("findings") {
            1
        } else if left_to_chance(&answer) {
            3
        } else {
            0
        };
        if status != expected || answer["schema"] != 1 || !answer["host"].is_string() {
            return Err(format!(
                "{arguments:?}: exit {status}, not {expected}: {} {}",
                answer["error"], answer["unread"]
            ));
        }
        Ok((status, answer))
    }

    /// Every process with a live thread.
    pub fn living(&self) -> Outcome<BTreeMap<u64, Process>> {
        let mut found = BTreeMap::new();
        for line in self.bash("ps -eLo pid=,ppid=,stat=,unit:255=,comm=")?.lines() {
            if let [pid, ppid, state, unit, name @ ..] =
                &line.split_whitespace().collect::<Vec<_>>()[..]
                && !state.starts_with(['Z', 'X'])
            {
                found.entry(pid.parse().unwrap()).or_insert(Process {
                    name: name.join(" "),
                    unit: (*unit).to_owned(),
                    ppid: ppid.parse().unwrap(),
                });
            }
        }
        Ok(found)
    }

    /// Each unit's ActiveState and InvocationID.
    pub fn states(&self, units: &[&str]) -> Outcome<BTreeMap<String, (String, String)>> {
        let script = format!(
            "systemctl show -p ActiveState,InvocationID -- {}",
            shlex::try_join(units.iter().copied()).unwrap()
        );
        let value = |block: &str, key: &str| {
            block.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().to_owned()
        };
        let output = self.bash(&script)?;
        let states = output
            .split("\n\n")
            .map(|block| (value(block, "ActiveState="), value(block, "InvocationID=")));
        Ok(units.iter().map(ToString::to_string).zip(states).collect())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        lab(120, &["down", &self.name]);
    }
}

/// The one way for a healthy host's forecast to be incomplete: systemd's own result varies from run to run.
pub fn left_to_chance(forecast: &Value) -> bool {
    items(&forecast["unread"]).iter().any(|gap| word(&gap["why"]).ends_with("down to chance"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or("null")
}
