//! `unitscope watch --enable` and `--disable`, which install and remove the service that runs the
//! recorder. The recorder itself is in `why::watch`.

pub mod plan;
pub mod report;
pub mod run;
