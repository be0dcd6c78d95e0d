//! What unitscope writes to the journal when it sees a run end, and reads back. It is JSON in the field
//! `UNITSCOPE_RECORD`. Journals outlive releases: add optional keys, and change none.

use serde::{Deserialize, Serialize};

use crate::host::program::name_by_place;
use crate::host::{Entry, Executable, Launch, Pid, ProcessId, UnitId};
use crate::query::Inquiry;
use crate::text::{Text, unicode, words};

/// With the limit on processes, this keeps an entry within one datagram.
const COMMAND_LIMIT: usize = 32_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// When the end was first noticed, in microseconds since the epoch.
    pub at: Option<u64>,
    pub asked_by: Option<Asker>,
    /// How the main process ended: whether by a signal, and that signal or its status.
    pub main_exit: Option<(bool, i32)>,
    pub ended: Vec<Particulars>,
    /// Processes that did not fit.
    pub left_out: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Asker {
    /// Who logged in, or else the user that the process ran as.
    pub user: String,
    pub pid: Option<Pid>,
    pub command: String,
    pub unit: Option<String>,
    /// The one that starts that unit.
    pub timer: Option<String>,
    /// Nearest first, each as its name, PID and command.
    pub ancestors: Vec<(String, Pid, String)>,
    /// The request was seen while it was made. Otherwise a line in the journal names it.
    pub certain: bool,
}

/// What someone needs in order to start a process again. It never holds the environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Particulars {
    pub pid: Pid,
    pub start_time: u64,
    pub name: Option<String>,
    pub program: Option<String>,
    pub command: Option<Vec<String>>,
    pub uid: Option<u32>,
    pub user: Option<String>,
    pub directory: Option<String>,
    pub ports: Option<Vec<u16>>,
    pub unit: Option<String>,
    pub is_stray: bool,
    /// For the root of an orphan's tree.
    pub start_again_argv: Option<Vec<String>>,
    /// Why there is no such line, or what it lacks.
    pub caveat: Option<String>,
}

impl Record {
    pub fn field(&self) -> (&'static str, String) {
        let mut json = Vec::new();
        // The journal's own escaping must find nothing to change.
        let _ = crate::text::json::write(&mut json, self);
        (
            "UNITSCOPE_RECORD",
            unicode(json.trim_ascii_end()).into_owned(),
        )
    }

    /// Only root's entries count: an operator will paste what they hold.
    pub fn of(entry: &Entry) -> Option<Self> {
        serde_json::from_str(entry.field("UNITSCOPE_RECORD").filter(|_| is_ours(entry))?).ok()
    }
}

pub fn is_ours(entry: &Entry) -> bool {
    entry.uid == Some(0) && entry.field("SYSLOG_IDENTIFIER") == Some("unitscope")
}

/// The unit that one of unitscope's entries is about.
pub fn subject(entry: &Entry) -> Option<UnitId> {
    UnitId::from_display(entry.field("UNITSCOPE_UNIT").filter(|_| is_ours(entry))?)
}

fn string(text: &Text) -> String {
    unicode(text.bytes()).into_owned()
}

impl Particulars {
    pub fn of(q: &Inquiry, pid: Pid) -> Option<Self> {
        let (process, stat) = q.host.process(pid).zip(q.host.stat(pid))?;
        let (command, open, member) =
            q.optional(|| (q.command(pid), q.descriptors(pid), q.member(pid)));
        let mut room = COMMAND_LIMIT;
        let fits = |arg: &&[u8]| {
            room.checked_sub(arg.len() + 1)
                .map(|left| room = left)
                .is_some()
        };
        let mut found = Self {
            pid,
            start_time: stat.start_time,
            name: Some(string(&stat.name)),
            program: Some(string(&q.program(pid))),
            command: command.map(|command| {
                command
                    .args()
                    .take_while(fits)
                    .map(|arg| unicode(arg).into_owned())
                    .collect()
            }),
            uid: Some(stat.uid),
            user: Some(q.host.machine.user_name(stat.uid)),
            directory: open.map(|open| string(&open.working_directory)),
            ports: open.map(|_| q.host.listening_ports(pid)),
            unit: Some(process.unit.to_string()),
            is_stray: member.is_some_and(|member| member.role.is_stray()),
            ..Self::default()
        };
        if member.is_some_and(|member| member.is_stray_root()) {
            match q.optional(|| start_again(q, &found)) {
                Ok((argv, caveat)) => (found.start_again_argv, found.caveat) = (Some(argv), caveat),
                Err(why) => found.caveat = Some(why.into()),
            }
        }
        Some(found)
    }

    pub fn id(&self) -> ProcessId {
        ProcessId {
            pid: self.pid,
            start_time: self.start_time,
        }
    }

    fn name_by_place(&self) -> Option<String> {
        let words: Vec<&[u8]> = self
            .command
            .iter()
            .flatten()
            .map(String::as_bytes)
            .collect();
        name_by_place(&words, self.directory.as_deref().map(str::as_bytes))
    }

    /// "solr (2231)"
    pub fn label(&self) -> String {
        let name = self
            .name_by_place()
            .or_else(|| self.program.clone())
            .or_else(|| self.name.clone());
        format!(
            "{} ({})",
            words::short_program(&name.as_deref().unwrap_or("?").into()),
            self.pid
        )
    }

    pub fn command_line(&self) -> Option<String> {
        let args: Vec<Text> = self
            .command
            .as_ref()?
            .iter()
            .map(|arg| arg.as_str().into())
            .collect();
        (!args.is_empty()).then(|| words::shell_line(&args))
    }

    /// Whether an operator would call it so: by its PID, its name, its program, or the directory that it lives in.
    pub fn answers_to(&self, typed: &str) -> bool {
        let is_it = |name: &str| {
            let stem = name.split(['.', '-']).next().unwrap_or(name);
            [name, stem, name.rsplit('.').next().unwrap_or(name)]
                .iter()
                .any(|form| form.eq_ignore_ascii_case(typed))
        };
        let is_interpreted = self.name != self.program;
        let mut folders = self
            .directory
            .iter()
            .filter(|_| is_interpreted && self.is_stray)
            .flat_map(|path| path.split('/').skip(2));
        typed.parse() == Ok(self.pid)
            || [&self.name, &self.program, &self.name_by_place()]
                .into_iter()
                .flatten()
                .any(|name| is_it(name))
            || folders.any(is_it)
    }
}

/// A process chooses its own arguments, so the line must never give it more rights than it had.
fn start_again(
    q: &Inquiry,
    found: &Particulars,
) -> Result<(Vec<String>, Option<String>), &'static str> {
    let pid = found.pid;
    let facts = (
        q.launch(pid),
        q.executable(pid),
        q.command(pid),
        q.descriptors(pid),
        &found.command,
    );
    let (Some(launch), Some(executable), Some(command), Some(open), Some(args)) = facts else {
        return Err("it could not be read");
    };
    let is_text = |bytes| str::from_utf8(bytes).is_ok();
    let main = q
        .host
        .process(pid)
        .and_then(|process| q.run(&process.unit)?.main);
    match () {
        () if command.was_rewritten(&executable.path) => {
            return Err("it had rewritten its command line");
        }
        () if command.is_cut || args.len() < command.args().count() => {
            return Err("its command line is too long to record");
        }
        () if ![
            command.raw.bytes(),
            open.working_directory.bytes(),
            executable.path.bytes(),
        ]
        .into_iter()
        .all(is_text) =>
        {
            return Err("its command or directory is not UTF-8");
        }
        () if launch.is_setid => return Err("it ran with rights that were not its user's"),
        () if launch.is_in_a_container() => return Err("it ran in a container"),
        () if main.is_some_and(|main| q.command(main) == Some(command)) => {
            return Err("it was a fork of the main process");
        }
        () => {}
    }
    let name: String = (found.label().chars().take_while(|c| !". ".contains(*c)))
        .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
        .collect();
    let mut line = vec![
        "systemd-run".to_owned(),
        format!(
            "--unit={}-{pid}",
            if name.is_empty() { "daemon" } else { &name }
        ),
    ];
    line.extend(identity(q, launch));
    line.push(format!(
        "--property=WorkingDirectory={}",
        string(&open.working_directory)
    ));
    line.extend(
        launch
            .forked_itself
            .then(|| "--property=Type=forking".into()),
    );
    let (program, rest) = program_and_arguments(q, found, executable, args);
    line.extend(["--".into(), program]);
    // systemd would expand a single dollar sign.
    line.extend(rest.iter().map(|arg| arg.replace('$', "$$")));
    let caveat = (!launch.confinement.is_empty()).then(|| {
        format!(
            "it had {}, which this line does not give it",
            words::list(&launch.confinement)
        )
    });
    Ok((line, caveat))
}

fn program_and_arguments<'a>(
    q: &Inquiry,
    found: &Particulars,
    executable: &Executable,
    args: &'a [String],
) -> (String, &'a [String]) {
    // The kernel names a process after its script only if that was run through its first line.
    let is_its_name = |path: &str| {
        found.name.as_ref().is_some_and(|name| {
            path.rsplit('/')
                .next()
                .is_some_and(|file| file.starts_with(name))
        })
    };
    let exists = |path: &Text| {
        q.file(path)
            .is_some_and(|file| file.as_ref().is_some_and(|file| file.is_executable))
    };
    let script = executable
        .script
        .as_ref()
        .filter(|script| !is_its_name(&args[0]) && exists(&script.path));
    match script.zip(args.iter().take(3).position(|arg| is_its_name(arg))) {
        Some((script, at)) => (string(&script.path), &args[at + 1..]),
        // A link such as a virtual environment's python matters, and the executable's own path has lost it.
        None if args[0].starts_with('/') && exists(&args[0].as_str().into()) => {
            (args[0].clone(), &args[1..])
        }
        None => (string(&executable.path), &args[1..]),
    }
}

fn identity(q: &Inquiry, launch: &Launch) -> Vec<String> {
    let machine = &q.host.machine;
    let is_root = launch.uid == 0 && launch.gid == 0;
    let ids = [
        format!("--uid={}", machine.user_name(launch.uid)),
        format!("--gid={}", machine.group_name(launch.gid)),
    ];
    ids.into_iter().filter(|_| !is_root).collect()
}
