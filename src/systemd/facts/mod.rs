//! Turns the D-Bus properties of a unit into the facts of `host`. A fact is a value that is read
//! on demand, and whose read may fail.
//!
//! `from_properties` defines the trait [`FromProperties`] and reads a fact for many units at once.
//! Most other files implement the trait for one fact: they name the properties that the fact
//! needs, and parse the answers. `sandbox` and `directories` are parts of such facts.

mod dependencies;
mod directories;
mod from_properties;
mod history;
mod limits;
mod reload;
mod run;
mod sandbox;
mod setup;
mod start;
mod stop_settings;
mod teardown;
mod triggers;
mod unit_files;

pub use from_properties::FromProperties;
pub use setup::DeclaredSetup;
pub use start::DeclaredStart;
pub use unit_files::LoadedFiles;
