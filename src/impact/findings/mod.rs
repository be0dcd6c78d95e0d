//! TODO

pub mod hazards;
pub mod inside;
pub mod jobs;
pub mod logouts;
pub mod pipes;
pub mod protection;
pub mod reloads;
pub mod starts;
pub mod victims;
pub mod waiting;
