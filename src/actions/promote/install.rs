//! Installs the service that `unitscope promote` writes for a running daemon, and removes it again.
//! The service has a unit file, a file with the daemon's environment, and the link that enables it.

use super::protocol::HelperRequest;
use crate::actions::common::actor::Actor;
use crate::actions::common::install::{self, IfPresent, UNIT_FILE_MODE};
use crate::actions::common::result::with_note;
use crate::collect::liveness::is_alive;
use crate::collect::read_environment_values;
use crate::forecast::start::{self, StartVerdict};
use crate::host::{Behaviour, Manager, UnitId};
use crate::impact::wording;
use crate::query::targets::ended_since_plan;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::service_file::environment::{self, Variable};
use crate::service_file::paths::ServicePaths;
use crate::text::words;

/// The mode of the environment file. Its values can be secrets, so only root may read it.
const ENVIRONMENT_FILE_MODE: u32 = 0o600;

/// Writes, enables and loads the service, and checks that nothing keeps it from starting. After an
/// error the files are removed again. Returns the daemon's environment.
pub fn install_service(
    actor: &mut Actor,
    unit: &UnitId,
    request: &HelperRequest,
) -> Result<Vec<Variable>, Refusal> {
    let daemon = request.daemon();
    let host = actor.host();
    let variables = read_environment_values(host, daemon.pid).map_err(|why| {
        let message = format!("the environment of PID {}: {why}", daemon.pid);
        Refusal::new(ErrorCode::Unreadable, message)
    })?;
    // Had the daemon ended, the environment could be that of another process with its PID.
    if !is_alive(daemon) {
        return Err(ended_since_plan(daemon.pid));
    }
    // `Behaviour` says what this host's version of systemd does.
    let takes_control_characters = host.manager(Manager::System).is_some_and(|info| {
        Behaviour::new(&host.machine, info).takes_control_characters_in_variables()
    });
    let mut environment_file = environment::environment_file(&variables, takes_control_characters);
    if !environment_file.left_out.is_empty() {
        let names = words::list(&environment_file.left_out);
        let caveat = format!("The service lacks {names}, because systemd takes no such value.");
        actor.result.caveats.push(caveat);
    }
    for (name, value) in &request.hidden_arguments {
        environment_file.text += &environment::assignment(name, value);
    }

    actor.progress(&format!("Writing and enabling {unit}"));
    if let Err(error) = write_and_load(actor, unit, &request.unit_file, &environment_file.text) {
        remove_service_files(actor)?;
        return Err(with_note(error, "Nothing was changed"));
    }
    actor.result.changed = true;
    Ok(variables)
}

/// Writes the service's files and has systemd load them. Each file is listed in the result as soon
/// as it exists, so that it can be removed after a failure.
fn write_and_load(
    actor: &mut Actor,
    unit: &UnitId,
    unit_file: &str,
    environment: &str,
) -> Result<(), Refusal> {
    let paths = ServicePaths::new(unit);
    install::write_file(&paths.unit_file, unit_file, UNIT_FILE_MODE, IfPresent::Fail)?;
    actor.result.files.push(paths.unit_file.clone());
    install::write_file(
        &paths.environment_file,
        environment,
        ENVIRONMENT_FILE_MODE,
        IfPresent::Fail,
    )?;
    actor.result.files.push(paths.environment_file);
    install::create_link(&paths.link, &paths.unit_file)?;
    actor.result.files.push(paths.link);

    install::daemon_reload(actor)?;
    match actor.query_host(|inquiry| why_start_would_fail(inquiry, unit)) {
        Some(why) => {
            Err(Refusal::new(ErrorCode::CannotStart, format!("{unit} could not start: {why}")))
        }
        None => Ok(()),
    }
}

/// Returns why the service that has just been installed would not start at boot, or `None` if no
/// reason is certain.
fn why_start_would_fail(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let Some(state) = inquiry.state(unit) else {
        return Some("systemd has not loaded it".into());
    };
    if !state.is_loaded() || inquiry.enabled(unit) != Some(&true) {
        return Some(format!("systemd has it as {}, and not as enabled", state.load));
    }
    match start::examine_at_boot(inquiry, unit).verdict() {
        StartVerdict::Fails(_, obstacle) => {
            Some(wording::start::describe_obstacle(inquiry.host, obstacle))
        }
        StartVerdict::Runs | StartVerdict::MayFail(_) | StartVerdict::Unread(_) => None,
    }
}

/// Removes the files that this action has written, last first.
pub fn remove_service_files(actor: &mut Actor) -> Result<(), Refusal> {
    // Every caveat so far is about the service.
    actor.result.caveats.clear();
    if actor.result.files.is_empty() {
        return Ok(());
    }
    while let Some(path) = actor.result.files.last() {
        if let Err(error) = install::remove_file(path) {
            // The file stays behind.
            actor.result.changed = true;
            return Err(error);
        }
        actor.result.files.pop();
    }
    // A failed reload is no error: systemd cannot start the service without its file, whenever it
    // learns that the file is gone.
    let _ = install::daemon_reload(actor);
    Ok(())
}
