//! A batch: the restart or the stop of several units. The operator names them, or `--stale` selects
//! those that still run replaced code. The jobs run one at a time, and each is planned and verified
//! like a single job.

pub mod plan;
pub(in crate::actions) mod report;
pub(in crate::actions) mod run;
