//! Asks `getent` for the accounts that only a name service such as SSSD or LDAP knows.
//!
//! A static binary has no name service modules, and those modules can hang. So a process of its own
//! does the lookup, with a deadline, and the answers are kept for a while.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::collect::files::parse::lines;
use crate::text::Text;

const DEADLINE: Duration = Duration::from_secs(1);
/// How long an answer holds, and how long a name service that missed the deadline is left alone.
const LIFETIME: Duration = Duration::from_secs(120);
const OUTPUT_LIMIT: u64 = 4 << 20;
/// The exit status with which getent says that it lacks some key.
const KEY_NOT_FOUND: i32 = 2;

/// Each database and key with the time of the answer, and the account's line if there is one.
type Answers = BTreeMap<(&'static str, Text), (Instant, Option<Text>)>;

static ANSWERS: Mutex<Answers> = Mutex::new(BTreeMap::new());
static FAILED_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// Returns the lines of the accounts with these names or IDs, in the format of the database's file
/// in /etc. An account that does not exist has no line. Returns `None` if there is no answer.
pub fn look_up(database: &'static str, keys: &[Text]) -> Option<Vec<Text>> {
    let lock_answers = || ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = |key: &Text| (database, key.clone());
    lock_answers().retain(|_, (at, _)| at.elapsed() < LIFETIME);
    let mut new_keys = keys.to_vec();
    new_keys.retain(|key| !lock_answers().contains_key(&entry(key)));

    if !new_keys.is_empty() {
        let lock_failure = || FAILED_AT.lock().unwrap_or_else(PoisonError::into_inner);
        if lock_failure().is_some_and(|at| at.elapsed() < LIFETIME) {
            return None;
        }
        let output = run_getent(database, &new_keys);
        *lock_failure() = output.is_none().then(Instant::now);
        let output = output?;
        for key in &new_keys {
            // A directory may answer with another spelling of the name, such as `dana@example.org`.
            let line = lines(&output).filter(|line| !line.is_empty()).find(|line| {
                let mut name_and_id = line.split(|byte| *byte == b':').step_by(2).take(2);
                new_keys.len() == 1 || name_and_id.any(|field| field == key.bytes())
            });
            lock_answers().insert(entry(key), (Instant::now(), line.map(Text::from)));
        }
    }
    let answers = lock_answers();
    Some(keys.iter().filter_map(|key| answers.get(&entry(key))?.1.clone()).collect())
}

fn run_getent(database: &str, keys: &[Text]) -> Option<Vec<u8>> {
    let mut command = Command::new("/usr/bin/getent");
    command.args(["--", database]).args(keys.iter().map(Text::path));
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let pipe = child.stdout.take()?;
    let (sender, receiver) = mpsc::channel();
    let reader = std::thread::Builder::new().spawn(move || {
        let mut output = Vec::new();
        let _ = sender.send(pipe.take(OUTPUT_LIMIT).read_to_end(&mut output).ok().map(|_| output));
    });

    let output = reader.ok().and_then(|_| receiver.recv_timeout(DEADLINE).ok().flatten());
    if output.is_none() {
        let _ = child.kill();
        // Waiting for the killed process may block too, so another thread reaps it.
        let _ = std::thread::Builder::new().spawn(move || child.wait());
        return None;
    }
    let status = child.wait().ok()?;
    output.filter(|_| matches!(status.code(), Some(0 | KEY_NOT_FOUND)))
}
