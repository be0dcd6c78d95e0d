//! A batch: the restart or the stop of several units, which the operator names or `--stale`
//! selects. The jobs run one at a time, and each is planned and verified like a single job.

pub mod plan;
pub(in crate::actions) mod report;
pub(in crate::actions) mod run;
