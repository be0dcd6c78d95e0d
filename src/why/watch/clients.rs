//! The command behind a job. systemd does not say who asks, but `systemctl` is there until its job has ended.

use std::time::Duration;

use crate::collect::{Collector, ProcessSample, read_clock};
use crate::host::UnitId;
use crate::host::program::{Runs, runs};
use crate::query::Inquiry;
use crate::query::requests::{JobRequest, Verb, is_a_client};
use crate::store::journal_record::Requester;
use crate::text::{Text, unicode, words};
use crate::why::dependency_chain;

/// A command that is older has not just asked. It may have waited for polkit, so it is named, but not as certain.
const FRESH: Duration = Duration::from_secs(10);

pub struct Caller {
    request: JobRequest,
    asker: Requester,
    age: Duration,
}

fn command_line(seen: &ProcessSample) -> String {
    words::cut(&words::shell_line(&seen.command.args().map(Text::from).collect::<Vec<_>>()), 1000)
}

/// Without inline code and the values of variables, where an ancestor may have been handed a secret.
fn discreet_command_line(seen: &ProcessSample) -> String {
    let mut words = seen.command.words();
    if words.contains(&&b"-c"[..]) || runs(&words) == Runs::InlineCode {
        words.truncate(1);
    }
    let is_a_variable =
        |name: &[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let discreet = |word: &[u8]| match word.iter().position(|byte| *byte == b'=') {
        Some(at) if is_a_variable(&word[..at]) => Text::from(&word[..=at]),
        _ => word.into(),
    };
    words::cut(&words::shell_line(&words.into_iter().map(discreet).collect::<Vec<_>>()), 300)
}

/// Any user can name a program systemctl, so it has to be a file that only root can have put there.
pub fn catch(collector: &Collector) -> Vec<Caller> {
    let (host, now) = (&collector.host, read_clock());
    let caller = |line: Vec<ProcessSample>| {
        let (own, ancestors) = line.split_first()?;
        let args: Vec<_> = own.command.args().map(unicode).collect();
        let request = JobRequest::of(&args.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        // sudo keeps the user who ran it as its real one, where there is no login to go by.
        let through_sudo = ancestors
            .iter()
            .find(|seen| seen.stat.name.keyword() == "sudo" && seen.real_uid != 0)
            .map(|seen| seen.real_uid);
        let asker = Requester {
            user: host.machine.user_name(through_sudo.or(own.login_uid).unwrap_or(own.real_uid)),
            pid: Some(own.pid),
            command: command_line(own),
            unit: Some(own.unit.name().into()),
            ancestors: ancestors
                .iter()
                .map(|seen| (seen.stat.name.to_string(), seen.pid, discreet_command_line(seen)))
                .collect(),
            timer: None,
            // polkit may have refused another user.
            certain: own.real_uid == 0 || request.is_for_a_user,
        };
        let age = Duration::from_micros(now.boot.saturating_sub(host.started_at(&own.stat)));
        own.is_roots_program.then_some(Caller { request, asker, age })
    };
    collector.sight(is_a_client).into_iter().filter_map(caller).collect()
}

pub fn behind(inquiry: &Inquiry, unit: &UnitId, callers: &[Caller]) -> Option<Requester> {
    if callers.is_empty() {
        return None;
    }
    let stops = |caller: &Caller| matches!(caller.request.verb, Verb::Stop | Verb::Restart);
    let mut found: Vec<&Caller> = callers
        .iter()
        .filter(|caller| stops(caller) && caller.request.names(inquiry, unit))
        .collect();
    if found.is_empty() {
        let (carriers, rivals) = dependency_chain::possible(inquiry, unit);
        let reaches = |caller: &&Caller| {
            let names = |others: &[&UnitId]| {
                others.iter().any(|other| caller.request.names(inquiry, other))
            };
            caller.age < FRESH
                && (stops(caller) && names(&carriers)
                    || matches!(caller.request.verb, Verb::Start | Verb::Restart) && names(&rivals))
        };
        found = callers.iter().filter(reaches).collect();
    }
    let newest = found.iter().min_by_key(|caller| caller.age)?;
    let is_alone = found.iter().filter(|caller| caller.age < FRESH).count() == 1;
    Some(Requester {
        certain: newest.asker.certain && is_alone && newest.age < FRESH,
        ..newest.asker.clone()
    })
}
