//! The *verdict* of each kind of forecast (a simulated event): the short summary that the text and
//! the JSON share.

mod batch;
mod forecast;
mod go_ahead;
mod logout;
mod reboot;

pub use batch::{Grade, batch_verdict};
pub use forecast::{forecast_verdict, has_uncertain_outcomes};
pub use logout::logout_verdict;
pub use reboot::reboot_verdict;
