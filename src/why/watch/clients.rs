//! Decides, for `unitscope watch`, which of the running commands asked for a job.
//!
//! systemd does not say who asks for a job. But a *client*, such as `systemctl`, waits until its
//! job has ended, so it can be found in /proc when systemd announces the job. The result is a
//! `Requester`, which is *certain* only if no other command can explain the job.

use std::time::Duration;

use crate::collect::ProcessSample;
use crate::host::program::{ProgramSource, program_source};
use crate::host::{Host, UnitId};
use crate::query::Inquiry;
use crate::query::requests::{JobRequest, Verb};
use crate::store::journal_record::Requester;
use crate::text::{Text, escape_invalid_utf8, words};
use crate::why::dependency_chain;

/// A client that is older than this has not just made its request. Such a client may have waited
/// for polkit, so it can still be named as the requester, but not with certainty.
const FRESH_AGE: Duration = Duration::from_secs(10);

/// The most characters of a client's command line that are recorded.
const COMMAND_LIMIT: usize = 1000;
/// The most characters of an ancestor's command line that are recorded.
const ANCESTOR_COMMAND_LIMIT: usize = 300;

/// A running command that asks systemd for something.
pub struct Client {
    request: JobRequest,
    requester: Requester,
    /// The user whose manager the command reaches with `--user`, or `None` if it can reach any.
    manager_uid: Option<u32>,
    age: Duration,
}

impl Client {
    /// Describes a process from its lineage, which is the process followed by its ancestors.
    /// Returns `None` if the process makes no request, or is not a genuine client.
    pub fn from_lineage(
        host: &Host,
        lineage: &[ProcessSample],
        time_since_boot: u64,
    ) -> Option<Self> {
        let (process, ancestors) = lineage.split_first()?;
        // Any user can give a program the name systemctl, so the executable has to belong to root.
        if !process.has_trusted_executable || process.is_in_container {
            return None;
        }
        let args: Vec<_> = process.command.args().map(escape_invalid_utf8).collect();
        let request = JobRequest::parse(&args.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;

        // The real UID of a sudo process is that of the user who ran sudo. That user is thus known
        // even if the process has no login UID.
        let sudo_uid = ancestors
            .iter()
            .find(|ancestor| ancestor.stat.name.as_str() == "sudo" && ancestor.real_uid != 0)
            .map(|sudo| sudo.real_uid);
        let uid = sudo_uid.or(process.login_uid).unwrap_or(process.real_uid);
        let ancestors = ancestors.iter().map(|ancestor| {
            (ancestor.stat.name.to_string(), ancestor.pid, redacted_command_line(ancestor))
        });
        let requester = Requester {
            user: host.machine.user_name(uid),
            pid: Some(process.pid),
            command: command_line(process),
            unit: Some(process.unit.name().into()),
            timer: None,
            package: None,
            ancestors: ancestors.collect(),
            // polkit may have refused an ordinary user's request to the system's manager.
            is_certain: process.real_uid == 0 || request.is_for_user_manager,
        };
        let age = time_since_boot.saturating_sub(host.started_at(&process.stat));
        let can_choose_user = process.real_uid == 0 && process.stat.name.as_str() == "unitscope";
        let manager_uid = Some(process.real_uid).filter(|_| !can_choose_user);
        Some(Self { request, requester, manager_uid, age: Duration::from_micros(age) })
    }

    fn is_fresh(&self) -> bool {
        self.age < FRESH_AGE
    }

    fn can_reach(&self, unit: &UnitId) -> bool {
        unit.manager.uid().zip(self.manager_uid).is_none_or(|(owner, uid)| owner == uid)
    }

    /// Returns whether the client asks for one of `verbs` on one of these units.
    fn asks(&self, inquiry: &Inquiry, verbs: &[Verb], units: &[&UnitId]) -> bool {
        verbs.contains(&self.request.verb)
            && units
                .iter()
                .any(|unit| self.can_reach(unit) && self.request.names_unit(inquiry, unit))
    }
}

/// Returns who asked for a job that stops the unit. A client that names the unit itself is
/// preferred to one whose request reaches the unit through dependencies, and that to one which
/// names no unit.
pub fn find_for_stop(inquiry: &Inquiry, unit: &UnitId, clients: &[Client]) -> Option<Requester> {
    const STOPS: [Verb; 2] = [Verb::Stop, Verb::Restart];
    let naming = find_naming(inquiry, &STOPS, unit, clients);
    if naming.as_ref().is_some_and(|requester| requester.is_certain) {
        return naming;
    }
    let through_dependencies = || {
        let causes = dependency_chain::possible_causes(inquiry, unit);
        choose(clients, |client| {
            client.is_fresh()
                && (client.asks(inquiry, &STOPS, &causes.by_stop)
                    || client.asks(inquiry, &[Verb::Start, Verb::Restart], &causes.by_start))
        })
    };
    let unnamed = choose(clients, |client| {
        client.is_fresh()
            && client.can_reach(unit)
            && client.request.unnamed_effect_on(unit).is_some()
    });
    // An ordinary user's command may be waiting for polkit, and so gives way to any that is not.
    let has_rights = |requester: &Requester| {
        let client = clients.iter().find(|client| client.requester.pid == requester.pid);
        client.is_some_and(|client| client.is_fresh() && client.requester.is_certain)
    };
    let found = [naming, through_dependencies(), unnamed].into_iter().flatten();
    found.min_by_key(|requester| !has_rights(requester))
}

/// Returns who asked for one of `verbs`, and named the unit.
pub fn find_naming(
    inquiry: &Inquiry,
    verbs: &[Verb],
    unit: &UnitId,
    clients: &[Client],
) -> Option<Requester> {
    choose(clients, |client| client.asks(inquiry, verbs, &[unit]))
}

/// Returns the requester among the matching clients: the youngest of those that need nobody's
/// permission, or else the youngest.
fn choose(clients: &[Client], is_match: impl Fn(&Client) -> bool) -> Option<Requester> {
    let matching: Vec<&Client> = clients.iter().filter(|client| is_match(client)).collect();
    let best =
        matching.iter().min_by_key(|it| (!it.is_fresh(), !it.requester.is_certain, it.age))?;
    let fresh_count = matching.iter().filter(|client| client.is_fresh()).count();
    Some(Requester {
        is_certain: best.requester.is_certain && best.is_fresh() && fresh_count == 1,
        ..best.requester.clone()
    })
}

fn command_line(process: &ProcessSample) -> String {
    let args: Vec<Text> = process.command.args().map(Text::from).collect();
    words::truncate(&words::shell_line(&args), COMMAND_LIMIT)
}

/// Returns an ancestor's command line without inline code, as after `sh -c`, and without the values
/// of `NAME=value` words. Those are where the ancestor may have been handed a secret.
fn redacted_command_line(ancestor: &ProcessSample) -> String {
    let mut args = ancestor.command.words();
    if args.contains(&b"-c".as_slice()) || program_source(&args) == ProgramSource::InlineCode {
        args.truncate(1);
    }
    let args: Vec<Text> = args.into_iter().map(without_variable_value).collect();
    words::truncate(&words::shell_line(&args), ANCESTOR_COMMAND_LIMIT)
}

/// Cuts `NAME=value` down to `NAME=`, and returns any other word as it is.
fn without_variable_value(word: &[u8]) -> Text {
    let name_length =
        word.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    if word.get(name_length) == Some(&b'=') { word[..=name_length].into() } else { word.into() }
}
