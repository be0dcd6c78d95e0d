//! The `systemd-run` line that starts a lost daemon again.

use crate::host::{Executable, Launch};
use crate::query::Inquiry;
use crate::query::rights;
use crate::query::rights::repeated_restrictions;
use crate::store::journal_record::ProcessRecord;
use crate::text::{Text, words};

/// A process chooses its own arguments, so the line must never give it more rights than it had.
/// The error says why there is no such line.
pub fn line_for(inquiry: &Inquiry, found: &ProcessRecord) -> Result<Vec<String>, String> {
    let pid = found.pid;
    let facts = (
        inquiry.launch(pid),
        inquiry.executable(pid),
        inquiry.command(pid),
        inquiry.descriptors(pid),
        &found.command,
    );
    let (Some(launch), Some(executable), Some(command), Some(open), Some(args)) = facts else {
        return Err("it could not be read".into());
    };
    let is_text = |bytes| str::from_utf8(bytes).is_ok();
    let main = inquiry.host.process(pid).and_then(|process| inquiry.run(&process.unit)?.main);
    match () {
        () if command.was_rewritten(&executable.path) => {
            return Err("it had rewritten its command line".into());
        }
        () if command.is_cut || args.len() < command.args().count() => {
            return Err("its command line is too long to record".into());
        }
        () if ![command.raw.bytes(), open.working_directory.bytes(), executable.path.bytes()]
            .into_iter()
            .all(is_text) =>
        {
            return Err("its command or directory is not UTF-8".into());
        }
        () if launch.is_setid || launch.has_borrowed_rights() => {
            return Err("it ran with rights that were not its user's".into());
        }
        () if launch.is_in_a_container() => return Err("it ran in a container".into()),
        () if launch.root_directory.is_some() => return Err("it ran in a chroot".into()),
        () if main.is_some_and(|main| inquiry.command(main) == Some(command)) => {
            return Err("it was a fork of the main process".into());
        }
        () => {}
    }
    let name: String = (found.label().chars().take_while(|c| !". ".contains(*c)))
        .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
        .collect();
    let lost = rights::lost_restrictions(inquiry, pid, launch, launch.uid);
    if !lost.is_empty() {
        return Err(format!("it had {}, and would run without that", words::list(&lost)));
    }
    let name = if name.is_empty() { "daemon" } else { &name };
    // Without a description, systemd would write the whole command line to the journal.
    let mut line = vec![
        "systemd-run".to_owned(),
        format!("--unit={name}-{pid}"),
        format!("--description={name}"),
    ];
    let mut settings = repeated_restrictions(launch, launch.uid);
    settings.extend(launch.forked_itself.then(|| "Type=forking".into()));
    let (program, rest) = program_and_arguments(inquiry, found, executable, args);
    let (directory, mut words) = (open.working_directory.to_unicode(), Vec::new());
    if launch.missing_groups().is_empty() {
        line.extend(user_options(inquiry, launch));
        settings.push(format!("WorkingDirectory={directory}"));
    } else if launch.bounding_set.is_none() && launch.ambient_set == 0 && !program.contains('=') {
        words = without_the_accounts_groups(launch, directory);
    } else {
        return Err("it had fewer groups than systemd would give its user".into());
    }
    line.extend(settings.iter().map(|setting| format!("--property={setting}")));
    line.push("--".into());
    // systemd would expand a single dollar sign, except in the program's own path.
    let arguments = words.into_iter().chain([program]).chain(rest.iter().cloned());
    line.extend(arguments.enumerate().map(
        |(at, word)| {
            if at == 0 { word } else { word.replace('$', "$$") }
        },
    ));
    Ok(line)
}

fn program_and_arguments<'a>(
    inquiry: &Inquiry,
    found: &ProcessRecord,
    executable: &Executable,
    args: &'a [String],
) -> (String, &'a [String]) {
    // The kernel names a process after its script only if that was run through its first line.
    let is_its_name = |path: &str| {
        found
            .name
            .as_ref()
            .is_some_and(|name| path.rsplit('/').next().is_some_and(|file| file.starts_with(name)))
    };
    let exists = |path: &Text| {
        inquiry.file(path).is_some_and(|file| file.as_ref().is_some_and(|file| file.is_executable))
    };
    let script =
        executable.script.as_ref().filter(|script| !is_its_name(&args[0]) && exists(&script.path));
    match script.zip(args.iter().take(3).position(|arg| is_its_name(arg))) {
        Some((script, at)) => (script.path.to_unicode(), &args[at + 1..]),
        // A link such as a virtual environment's python matters, and the executable's own path has lost it.
        None if args[0].starts_with('/') && exists(&args[0].as_str().into()) => {
            (args[0].clone(), &args[1..])
        }
        None => (executable.path.to_unicode(), &args[1..]),
    }
}

fn user_options(inquiry: &Inquiry, launch: &Launch) -> Vec<String> {
    let machine = &inquiry.host.machine;
    let mut options = Vec::new();
    if launch.uid != 0 || launch.gid != 0 {
        options.push(format!("--uid={}", machine.user_name(launch.uid)));
        options.push(format!("--gid={}", machine.group_name(launch.gid)));
    }
    let is_extra = |gid: &&u32| **gid != launch.gid && !launch.account_groups.contains(gid);
    let extra: Vec<String> = launch.groups.iter().filter(is_extra).map(u32::to_string).collect();
    options.extend(
        (!extra.is_empty()).then(|| format!("--property=SupplementaryGroups={}", extra.join(" "))),
    );
    options
}

/// `User=` gives a process every group of its user, while setpriv gives it exactly those that it had.
fn without_the_accounts_groups(launch: &Launch, directory: String) -> Vec<String> {
    let groups: Vec<String> = launch.groups.iter().map(u32::to_string).collect();
    vec![
        "setpriv".into(),
        format!("--reuid={}", launch.uid),
        format!("--regid={}", launch.gid),
        if groups.is_empty() {
            "--clear-groups".into()
        } else {
            format!("--groups={}", groups.join(","))
        },
        "env".into(),
        "-C".into(),
        directory,
    ]
}
