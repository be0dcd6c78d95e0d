//! The reasons to refuse a promotion that another command line would mend, such as a name that is
//! taken. Planning goes on past each of them with a corrected option, so that the operator learns
//! of all the reasons at once, together with one command line that mends them all.

use std::collections::BTreeSet;

use super::options::PromoteOptions;
use crate::actions::common::plan::critical;
use crate::actions::common::ports::Ports;
use crate::host::{Pid, UnitId};
use crate::impact::findings::action_codes::MORE_RIGHTS;
use crate::impact::findings::runs_outside_unit::RUNS_OUTSIDE_UNIT;
use crate::output::finding::{Code, Finding};
use crate::output::fixes;
use crate::query::{ErrorCode, Inquiry, Refusal, service_names};
use crate::service_file::draft::ServiceDraft;
use crate::service_file::paths::{ServicePaths, UNIT_DIRECTORY};
use crate::text::{Text, escape_unprintable, shell_word, words};

/// The length at which a rewritten command line is cut in a message.
const MAX_TITLE_LENGTH: usize = 200;
/// The highest number that is put after a name to make it free.
const MAX_NAME_NUMBER: u32 = 99;

/// The reasons that have been found so far, and the options that would mend them.
pub struct Corrections<'i, 'h> {
    inquiry: &'i Inquiry<'h>,
    daemon: Pid,
    options: PromoteOptions,
    /// Each reason has the code that it would have alone, and a whole sentence.
    reasons: Vec<(ErrorCode, String)>,
    /// What stands for the command if only the operator knows it. Like `<DIRECTORY>`, it has angle
    /// brackets, so that a shell refuses the line until it has been filled in.
    command_placeholder: Option<String>,
    lacks_directory: bool,
}

impl<'i, 'h> Corrections<'i, 'h> {
    /// Begins with no reasons.
    pub fn new(inquiry: &'i Inquiry<'h>, daemon: Pid, options: &PromoteOptions) -> Self {
        Self {
            inquiry,
            daemon,
            options: options.clone(),
            reasons: Vec::new(),
            command_placeholder: None,
            lacks_directory: false,
        }
    }

    /// Notes that the operator has named a worker of the daemon, and not the daemon itself.
    pub fn note_worker(&mut self, worker: Pid) {
        let (worker, daemon) = (self.inquiry.label(worker), self.inquiry.label(self.daemon));
        let reason = format!("{worker} is a fork of {daemon}, and has no command of its own.");
        self.reasons.push((ErrorCode::NotADaemon, reason));
    }

    /// Checks that the draft's directory exists.
    pub fn check_directory(&mut self, draft: &ServiceDraft) {
        let directory = &draft.command.directory;
        // A path that cannot be read is given the benefit of the doubt.
        let file = self.inquiry.ignoring_gaps(|| self.inquiry.file(directory));
        if file.is_some_and(|file| !file.as_ref().is_some_and(|file| file.is_directory)) {
            let reason = format!("There is no directory {directory} for the service to start in.");
            self.reasons.push((ErrorCode::CannotStart, reason));
            self.lacks_directory = true;
        }
    }

    /// Gives the draft the operator's command, or checks that the daemon's own can be used.
    pub fn choose_command(&mut self, draft: &mut ServiceDraft) {
        let inquiry = self.inquiry;
        let label = inquiry.label(self.daemon);
        if !self.options.command.is_empty() {
            match draft.command.replaced_by(inquiry, &self.options.command) {
                Ok(command) => draft.give_command(command),
                Err(reason) => {
                    self.reasons.push((ErrorCode::Usage, reason));
                    self.command_placeholder = Some("<COMMAND>".into());
                }
            }
        } else if draft.has_lost_arguments {
            let title = words::truncate(&draft.title(), MAX_TITLE_LENGTH);
            let reason = format!(
                "{label} has rewritten its command line, so its arguments are lost. It now reads: \
                 {title}"
            );
            self.reasons.push((ErrorCode::CommandLost, reason));
            self.guess_command(draft);
        } else if inquiry.is_present(&draft.command.program) == Some(false) {
            let program = &draft.command.program;
            let reason = format!("{program} is gone, so {label} could not be started again.");
            self.reasons.push((ErrorCode::CannotStart, reason));
            self.command_placeholder = Some("<COMMAND>".into());
        }
    }

    /// Takes the command from the daemon's title if that holds one, and else leaves it open.
    fn guess_command(&mut self, draft: &mut ServiceDraft) {
        let in_title = draft.command_in_title().to_vec();
        if !in_title.is_empty()
            && let Ok(command) = draft.command.replaced_by(self.inquiry, &in_title)
        {
            draft.give_command(command);
            self.options.command = in_title;
        } else {
            let program = shell_word(self.inquiry.program(self.daemon).bytes());
            self.command_placeholder = Some(format!("{program} <ARGUMENTS>"));
        }
    }

    /// Returns the UID of the service's user: the operator's choice, or else the daemon's own user.
    /// If `root_signs` lists signs that the daemon was started as root, the operator has to choose.
    pub fn choose_user(&mut self, draft: &ServiceDraft, root_signs: &[String]) -> u32 {
        let machine = &self.inquiry.host.machine;
        if let Some(name) = self.options.user.clone() {
            if let Some(uid) = name.parse().ok().or_else(|| machine.uid_of(&name)) {
                return uid;
            }
            let name = escape_unprintable(name.as_bytes());
            let reason = format!("No user '{name}' is known. A UID works for any user.");
            self.reasons.push((ErrorCode::UnknownUser, reason));
            self.options.user = None;
        }
        if root_signs.is_empty() {
            return draft.uid;
        }
        let user = machine.user_name(draft.uid);
        let reason = format!(
            "{} runs as {user}, but seems to have been started as root: {}. Say which it needs, \
             with --as root or --as {user}.",
            self.inquiry.label(self.daemon),
            words::full_list(root_signs)
        );
        self.reasons.push((ErrorCode::DroppedRoot, reason));
        // Any process can make itself look as if it had given up root, so the kernel has to confirm
        // it.
        if draft.exec_context.ids_at_exec.is_some_and(|(uid, _)| uid == 0) {
            self.options.user = Some("root".into());
            return 0;
        }
        self.options.user = Some(user);
        draft.uid
    }

    /// Returns the new service. It has the operator's name if that is usable, and otherwise a free
    /// name, which the daemon's port or a number tells from one that is taken.
    pub fn choose_name(&mut self, ports: &Ports) -> Result<UnitId, Refusal> {
        let inquiry = self.inquiry;
        let mut base = service_names::preferred_name(inquiry, self.daemon);
        if let Some(name) = &self.options.name {
            let stem = name.strip_suffix(".service").unwrap_or(name);
            if let Some(unit) = service_names::service_named(stem) {
                let Some(taken) = name_conflict(inquiry, &unit) else { return Ok(unit) };
                self.reasons.push((ErrorCode::NameTaken, format!("{taken} exists already.")));
            } else {
                let stem = escape_unprintable(stem.as_bytes());
                let reason = format!("'{stem}' cannot name a service. Use letters, digits and -_.");
                self.reasons.push((ErrorCode::BadName, reason));
            }
            base = service_names::clean_name(stem);
        }

        let numbers =
            ports.fixed.first().copied().map(u32::from).into_iter().chain(2..=MAX_NAME_NUMBER);
        let free = std::iter::once(base.clone())
            .chain(numbers.map(|number| format!("{base}-{number}")))
            .filter_map(|stem| service_names::service_named(&stem))
            .find(|unit| name_conflict(inquiry, unit).is_none())
            .ok_or_else(|| {
                Refusal::new(ErrorCode::NameTaken, "no name is free; give one with --name")
            })?;
        if let Some(name) = &mut self.options.name {
            free.stem().clone_into(name);
        }
        Ok(free)
    }

    /// Checks that `--restart` would not end the running unitscope, which it would if unitscope is
    /// among `pids`, the daemon and its descendants.
    pub fn check_caller_outside(&mut self, pids: &[Pid]) {
        let own_pid = self.inquiry.host.machine.own_pid;
        if self.options.restart && own_pid.is_some_and(|caller| pids.contains(&caller)) {
            let label = self.inquiry.label(self.daemon);
            let reason = format!("This command descends from {label}, so --restart would end it.");
            self.reasons.push((ErrorCode::NotADaemon, reason));
            self.options.restart = false;
        }
    }

    /// Returns whether the corrected command line has `--restart`.
    pub fn restarts(&self) -> bool {
        self.options.restart
    }

    /// Fails with every reason, if there is any. `findings` are those of the corrected plan, and
    /// each critical one that would refuse the corrected command is a reason too.
    pub fn refuse_if_any(mut self, findings: &[Finding]) -> Result<(), Refusal> {
        let Some((code, _)) = self.reasons.first() else { return Ok(()) };
        let label = self.inquiry.label(self.daemon);
        let mut refusal = Refusal::new(*code, format!("{label} was not promoted:"));
        let allowed = self.options.allowed.clone().unwrap_or_default();
        let blocking: Vec<&Finding> =
            critical(findings).filter(|finding| !allowed.contains(&finding.code)).collect();

        // If the daemon has a service already, no other name or command is the answer.
        if let Some(finding) = blocking.iter().find(|finding| finding.code == RUNS_OUTSIDE_UNIT) {
            refusal.reasons = vec![describe_critical(finding)];
            return Err(refusal);
        }
        refusal.reasons = self.reasons.iter().map(|(_, reason)| reason.clone()).collect();
        refusal.reasons.extend(blocking.iter().map(|finding| describe_critical(finding)));
        if let Some(allowed) = &mut self.options.allowed {
            // A pasted line must not hand out rights, so the operator has to type that code.
            let codes =
                blocking.iter().map(|finding| finding.code).filter(|code| *code != MORE_RIGHTS);
            allowed.extend(codes.collect::<BTreeSet<Code>>());
        }
        refusal.corrected_command = Some(self.command_line());
        Err(refusal)
    }

    fn command_line(&self) -> String {
        let PromoteOptions { name, user, directory, restart, command, wait, allowed, other_flags } =
            &self.options;
        let mut words = fixes::unitscope(self.inquiry.host, "promote", [self.daemon]);
        let values = [
            ("--name", name.as_deref().map(Text::from)),
            ("--as", user.as_deref().map(Text::from)),
            ("--directory", directory.clone().filter(|_| !self.lacks_directory)),
            ("--wait", wait.map(|wait| wait.as_secs().to_string().into())),
        ];
        for (flag, value) in values {
            words.extend(value.into_iter().flat_map(|value| [flag.into(), value]));
        }
        if *restart {
            words.push("--restart".into());
        }
        words.extend_from_slice(other_flags);
        if let Some(codes) = allowed {
            words.push("--yes".into());
            words.extend(codes.iter().flat_map(|code| fixes::argv("--allow", [code])));
        }

        let mut parts = vec![words::shell_line(&words)];
        if self.lacks_directory {
            parts.push("--directory <DIRECTORY>".into());
        }
        if let Some(placeholder) = &self.command_placeholder {
            parts.push(format!("-- {placeholder}"));
        } else if !command.is_empty() {
            parts.push(format!("-- {}", words::shell_line(command)));
        }
        parts.join(" ")
    }
}

fn describe_critical(finding: &Finding) -> String {
    format!("{} {} (critical: {})", finding.message, finding.fix(), finding.code)
}

/// Returns the name of the unit or the file that is in the new service's way, or `None` if there is
/// no such thing.
fn name_conflict(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let paths = ServicePaths::new(unit);
    let drop_ins = Text::from(format!("{UNIT_DIRECTORY}/{}.d", unit.name()));
    // An ordinary user, who can only look at the plan, cannot see the environment files. So a path
    // that cannot be read does not make the plan incomplete.
    let existing_path = [paths.unit_file, paths.environment_file, drop_ins]
        .into_iter()
        .find(|path| inquiry.is_present(path) == Some(true));
    if service_names::exists(inquiry, unit) {
        return Some(unit.to_string());
    }
    existing_path.map(|path| path.to_string())
}
