//! Rescuing processes: moving them out of their unit into new scopes, so that a stop of the unit
//! does not reach them. "Rescue" and "move" mean the same.
//!
//! `unitscope move` does only this. `restart`, `stop`, `promote` and `protect` also
//! rescue, and use the same `move_plan::MovePlan`. `plan` makes a move plan, `hazards` finds what a
//! move does not help against, and `run` with `sweep` carries the move out. `drain` keeps the pipes
//! of moved processes open, and `undo` puts the processes back.

pub(super) mod drain;
pub(super) mod hazards;
pub(super) mod move_plan;
pub mod plan;
pub(super) mod report;
pub(super) mod run;
pub(super) mod sweep;
pub(super) mod undo;
