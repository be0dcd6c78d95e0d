//! Putting a scope's members back where they came from.

use crate::actions::plan::Work;
use crate::host::{Pid, RescueOrigin, UnitId};
use crate::output::finding::Finding;
use crate::query::rescues;
use crate::query::{ErrorCode, Inquiry, Refusal};

#[derive(Clone, Debug, PartialEq)]
pub struct Undo {
    pub scope: UnitId,
    pub origins: Vec<RescueOrigin>,
    /// Each member, with its index in `origins`.
    pub members: Vec<(Pid, usize)>,
}

pub fn plan(inquiry: &Inquiry, scope: &UnitId) -> Result<(Work, Vec<Finding>), Refusal> {
    let record = rescues::undo_record(inquiry, scope).map_err(|why| {
        Refusal::new(
            ErrorCode::Unreadable,
            format!("the undo record of {scope} cannot be read: {why}"),
        )
    })?;
    let Some(rescue) = record.filter(|rescue| rescues::is_standing(inquiry, rescue)) else {
        return Err(Refusal::new(
            ErrorCode::NotARescue,
            format!("{scope} is not a running scope that unitscope made"),
        ));
    };
    for origin in &rescue.origins {
        let unit = &origin.unit;
        let problem = match (inquiry.state(unit), inquiry.run(unit)) {
            (Some(state), _)
                if state.has_stopped()
                    || state.active == crate::host::ActiveState::Deactivating =>
            {
                "has stopped"
            }
            (Some(_), Some(run)) if run.started_at == origin.unit_started_at => continue,
            (Some(_), Some(_)) => "has restarted",
            _ if inquiry.is_absent(unit) => "has stopped",
            _ => {
                return Err(Refusal::new(
                    ErrorCode::UnknownState,
                    format!("the state of {unit} could not be read"),
                ));
            }
        };
        return Err(Refusal::new(
            ErrorCode::RunEnded,
            format!(
                "{unit} {problem} since the move, so there is no run to go back to; {scope} stays as it is"
            ),
        ));
    }
    let origin_of = |pid: Pid| {
        let mut line = std::iter::once(pid)
            .chain(inquiry.host.ancestors(pid))
            .filter_map(|pid| inquiry.host.process(pid)?.id());
        let found = line.find_map(|id| rescue.origins.iter().position(|origin| origin.root == id));
        let is_only_one = rescue
            .origins
            .iter()
            .all(|origin| Some(&origin.unit) == rescue.origins.first().map(|first| &first.unit));
        found.or((is_only_one && !rescue.origins.is_empty()).then_some(0)).map(|index| (pid, index)).ok_or_else(|| {
            Refusal::new(
                ErrorCode::UnknownOrigin,
                format!("{scope} holds processes from several units, and {} descends from none of them", inquiry.label(pid)),
            )
        })
    };
    inquiry.prefetch_names(inquiry.host.members(scope).iter().copied());
    let members =
        inquiry.host.members(scope).iter().map(|pid| origin_of(*pid)).collect::<Result<_, _>>()?;
    Ok((
        Work::Undo(Undo { scope: scope.clone(), origins: rescue.origins.clone(), members }),
        Vec::new(),
    ))
}
