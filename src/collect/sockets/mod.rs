//! Finds out which sockets listen, and which Unix sockets are connected to each other.
//!
//! `tables` identifies a process's socket by its inode. It takes the listeners from the tables in
//! /proc/PID/net (`proc_net`), and the peers from the kernel's netlink interface (`sock_diag`).

mod proc_net;
mod sock_diag;
mod tables;

pub use tables::{Socket, SocketTables};
