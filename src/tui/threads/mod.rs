//! The screen's background threads, which do everything that can block.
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
//! Each thread that reads the host also has a guard thread, from `collect`, for the reads of
//! `/proc` and of mounts. A guard that is stuck is abandoned, and another takes over. The readers
//! are threads rather than async tasks because a read of `/proc` can block for good.

mod fates_cache;
mod findings_cache;
pub mod frame_writer;
pub mod planner;
pub mod refresher;
mod selection;
mod spawn;
pub mod terminal_input;
