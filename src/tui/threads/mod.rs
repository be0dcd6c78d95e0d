//! The screen's background threads, which do everything that can block. A model is a view of the
//! host for the screen to show, and a plan is a proposed change to the host.
//!
//! | Thread | Does | Can block on |
//! |---|---|---|
//! | Main | Owns the `App`, takes one event at a time, and draws into memory | Nothing |
//! | Frame writer | Writes a frame; the next is drawn only once it has finished | The terminal |
//! | Refresher | Reads the host each second, checks some units, sends a model | systemd, for 2 s |
//! | Input reader | Waits for keys, pastes, clicks and changes of size | The terminal |
//! | Hang-up watcher | Waits for the terminal to go away | The terminal |
//! | Planner | Makes the latest plan from a fresh reading, unless cancelled | systemd, for 2 s |
//! | Action | Makes a confirmed plan again, and carries it out | systemd and the action |
//!
//! The main thread waits for another thread only when the screen is suspended or closed, and then
//! with a timeout.
//!
//! A read of `/proc` or of a mount can block for good, which is why these are threads and not async
//! tasks. Each thread that reads the host hands such reads to a further thread, which `collect`
//! abandons and replaces if it gets stuck.

mod fates_cache;
mod findings_cache;
pub mod frame_writer;
pub mod planner;
pub mod refresher;
mod selection;
mod spawn;
pub mod terminal_input;
