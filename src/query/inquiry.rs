//! [`Inquiry`], one pass of an analysis over a `Host`, which keeps track of the facts that were
//! missing.
//!
//! An *analysis* is a pure function of the host, and a *fact* is a value that is read on demand. A
//! missing fact is a *need* if it can still be read, and a *gap* if it cannot. Both are recorded as
//! a side effect of asking, so no analysis has to remember to report them. This file has that
//! bookkeeping, the ways to observe or ignore gaps, and the caches. The methods that return each
//! kind of fact are in `facts.rs`.

use std::cell::RefCell;
use std::hash::Hash;
use std::mem;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{self, Gap, GapReason, GapSubject, Unread};
use super::gap_log::{FirstGaps, GapLog, GapPolicy};
use super::holders::Holders;
use super::job_graph::JobGraph;
use super::roles::{MainAndControlIndex, ProcessTree};
use crate::host::{Fact, Host, Manager, Need, ReadError, UnitId};
use crate::text::Text;

/// One pass of an analysis over a host. It hands out facts, records those that were missing, and
/// caches the answers that many questions share.
///
/// A pass that ends with needs is thrown away. The loop in `source.rs` reads those facts, and runs
/// the analysis again with a new `Inquiry`.
pub struct Inquiry<'h> {
    /// The host itself. Looking at it directly records no need and no gap.
    pub host: &'h Host,
    /// Whether more facts can be read. For a snapshot they cannot, so every missing fact is a gap.
    pub(super) can_read: bool,
    needs: RefCell<FxHashSet<Need>>,
    gap_log: RefCell<GapLog>,
    pub(super) caches: Caches<'h>,
}

/// The answers that are worked out at most once in each pass.
#[derive(Default)]
pub(super) struct Caches<'h> {
    /// The main and control processes of each manager's services.
    pub main_and_control: Cache<Manager, MainAndControlIndex<'h>>,
    /// For each manager, the timers, paths and sockets by the unit that they start.
    pub triggers: Cache<Manager, FxHashMap<&'h UnitId, Vec<&'h UnitId>>>,
    /// The jobs of each manager, and which of them wait for which.
    pub job_graphs: Cache<Manager, JobGraph<'h>>,
    /// For a program's name, the loaded system services that are named like it.
    pub services_named_like: Cache<Text, Vec<&'h UnitId>>,
    /// Whether each manager has any failed unit.
    pub has_failed_units: Cache<Manager, bool>,
    /// The processes of each unit, with their roles.
    pub trees: Cache<UnitId, ProcessTree>,
    /// Which processes have what open. There is one answer for the whole host.
    pub holders: Cache<(), Holders<'h>>,
    /// Whether any process is the monitor of a container.
    pub has_container_monitors: Cache<(), bool>,
}

pub(super) type Cache<K, T> = RefCell<FxHashMap<K, CachedAnswer<T>>>;

/// An answer together with the gaps that working it out ran into. Each later use records those gaps
/// again, just as if it had worked the answer out itself.
pub struct CachedAnswer<T> {
    value: Rc<T>,
    /// The first gaps, if there is any. A gap is large, and most answers have none.
    first_gaps: Option<Box<FirstGaps>>,
    /// All of the answer's gaps. The set is emptied once they are all in the inquiry's log.
    unrecorded_gaps: RefCell<FxHashSet<Gap>>,
}

impl<T> CachedAnswer<T> {
    /// Returns the answer without inheriting its gaps. Use this only for a conclusion that holds
    /// whatever the missing facts would have added.
    pub fn value_ignoring_gaps(&self) -> &T {
        &self.value
    }

    /// Returns the first gap that working out the answer ran into.
    pub fn first_gap(&self) -> Option<&Gap> {
        self.first_gaps.as_ref()?.any.as_ref()
    }
}

/// The result of a rule that looks for a problem. It tells "no problem" from "could not look".
#[derive(Clone, Debug, PartialEq)]
pub enum RuleResult<T> {
    /// The rule found nothing, and ran into no gap.
    Clear,
    /// The rule found this, whether or not it also ran into a gap.
    Found(T),
    /// The rule found nothing, but this gap may hide something.
    Unread(Gap),
}

impl<'h> Inquiry<'h> {
    /// Begins a pass. `can_read` is true for a live host, and false for a snapshot.
    pub fn new(host: &'h Host, can_read: bool) -> Self {
        let inquiry = Self {
            host,
            can_read,
            needs: RefCell::default(),
            gap_log: RefCell::default(),
            caches: Caches::default(),
        };
        // An incomplete list of processes makes every answer incomplete.
        inquiry.require_all_processes();
        inquiry
    }

    /// Records a gap for each reason why the list of processes may be incomplete. A rule that would
    /// be wrong if a process were missing calls this again, so that [`Inquiry::track_gaps`] counts
    /// the gap against that rule.
    pub fn require_all_processes(&self) {
        for problem in &self.host.scan_problems {
            self.record_gap(&Gap {
                subject: GapSubject::ProcessList,
                reason: GapReason::Failed(ReadError::Other(problem.clone())),
            });
        }
    }

    /// Returns whether there are no needs so far. If there are any, this pass will be thrown away,
    /// and costly work can be skipped.
    pub fn has_no_needs(&self) -> bool {
        self.needs.borrow().is_empty()
    }

    /// Ends the pass. Returns the facts to read before the next pass, and the gaps in the form in
    /// which an answer reports them.
    pub fn finish(self) -> (FxHashSet<Need>, Vec<Unread>) {
        (self.needs.into_inner(), gap::summarize(&self.gap_log.into_inner().gaps))
    }

    /// Returns the value of a fact that can be read on demand. If the fact has not been read, this
    /// records a need, or a gap on a snapshot. A failed read is a gap too.
    pub(super) fn value_or_need<T>(
        &self,
        fact: Option<&'h Fact<T>>,
        need: impl FnOnce() -> Need,
    ) -> Option<&'h T> {
        if let Some(fact) = fact.filter(|fact| fact.is_read()) {
            return self.value_or_gap(fact, || GapSubject::Fact(need()));
        }
        if self.can_read {
            self.needs.borrow_mut().insert(need());
        } else {
            self.record_gap(&Gap {
                subject: GapSubject::Fact(need()),
                reason: GapReason::NotRecorded,
            });
        }
        None
    }

    /// Returns the value of a fact that cannot be read on demand, because it comes with a scan or
    /// inside another fact. If there is no value, this records a gap about `subject`.
    pub fn value_or_gap<'f, T>(
        &self,
        fact: &'f Fact<T>,
        subject: impl FnOnce() -> GapSubject,
    ) -> Option<&'f T> {
        let reason = match fact.outcome() {
            Some(Ok(value)) => return Some(value),
            Some(Err(error)) => GapReason::Failed(error.clone()),
            None => GapReason::NotRecorded,
        };
        self.record_gap(&Gap { subject: subject(), reason });
        None
    }
}

/// Recording, observing and ignoring gaps.
impl Inquiry<'_> {
    /// Records that the answer lacks something, unless an enclosing [`Inquiry::ignoring_gaps`] or
    /// [`Inquiry::ignoring_permission_gaps`] covers the gap.
    pub fn record_gap(&self, gap: &Gap) {
        self.gap_log.borrow_mut().record(gap);
    }

    /// Runs `analysis`, and returns its result with the first gaps that it ran into. The gaps are
    /// still recorded as usual, so an enclosing call sees them too.
    pub fn track_gaps<T>(&self, analysis: impl FnOnce() -> T) -> (T, FirstGaps) {
        let earlier = mem::take(&mut self.gap_log.borrow_mut().first);
        let result = analysis();

        let mut log = self.gap_log.borrow_mut();
        let during = log.first.clone();
        log.first = FirstGaps {
            any: earlier.any.or_else(|| during.any.clone()),
            deciding: earlier.deciding.or_else(|| during.deciding.clone()),
        };
        (result, during)
    }

    /// Runs a rule that returns the problems it finds. The result is `Clear` only if the rule finds
    /// none and runs into no gap.
    pub fn run_rule<T>(&self, rule: impl FnOnce() -> Vec<T>) -> RuleResult<Vec<T>> {
        let (problems, gaps) = self.track_gaps(rule);
        if !problems.is_empty() {
            RuleResult::Found(problems)
        } else if let Some(gap) = gaps.any {
            RuleResult::Unread(gap)
        } else {
            RuleResult::Clear
        }
    }

    /// Runs `analysis` for details that the answer can do without, such as a better name. The facts
    /// that it asks for are still read, but those that cannot be read are no gaps.
    pub fn ignoring_gaps<T>(&self, analysis: impl FnOnce() -> T) -> T {
        self.with_policy(GapPolicy::IgnoreAll, analysis)
    }

    /// Runs `analysis` for evidence that an ordinary user has to do without. A process that the
    /// user has no right to read is no gap, while any other failure still is.
    pub fn ignoring_permission_gaps<T>(&self, analysis: impl FnOnce() -> T) -> T {
        // Inside `ignoring_gaps`, every gap must stay ignored.
        let policy = match self.gap_log.borrow().policy {
            GapPolicy::IgnoreAll => GapPolicy::IgnoreAll,
            GapPolicy::RecordAll | GapPolicy::IgnorePermissionGaps => {
                GapPolicy::IgnorePermissionGaps
            }
        };
        self.with_policy(policy, analysis)
    }

    fn with_policy<T>(&self, policy: GapPolicy, analysis: impl FnOnce() -> T) -> T {
        let outer_policy = mem::replace(&mut self.gap_log.borrow_mut().policy, policy);
        let result = analysis();
        self.gap_log.borrow_mut().policy = outer_policy;
        result
    }
}

/// Caching answers without losing their gaps.
impl Inquiry<'_> {
    /// Runs `analysis`, and returns its result for later use. The result keeps all of its gaps,
    /// even those that the current policy ignores, because a later use may have another policy. No
    /// gap is recorded until the result is used.
    pub fn compute_cached<T>(&self, analysis: impl FnOnce() -> T) -> CachedAnswer<T> {
        let outer_log = self.gap_log.take();
        let value = Rc::new(analysis());
        let log = self.gap_log.replace(outer_log);
        let first_gaps = log.first.any.is_some().then(|| Box::new(log.first));
        CachedAnswer { value, first_gaps, unrecorded_gaps: RefCell::new(log.gaps) }
    }

    /// Returns a cached answer, and records its gaps as if it had just been worked out.
    pub fn use_cached<T>(&self, answer: &CachedAnswer<T>) -> Rc<T> {
        self.record_gaps_of(answer);
        Rc::clone(&answer.value)
    }

    /// Records the gaps of a cached answer, for a conclusion that holds only if that answer is
    /// complete.
    pub fn record_gaps_of<T>(&self, answer: &CachedAnswer<T>) {
        let policy = self.gap_log.borrow().policy;
        let Some(FirstGaps { any, deciding }) = answer.first_gaps.as_deref() else {
            return;
        };
        if policy == GapPolicy::IgnoreAll {
            return;
        }
        for gap in any.iter().chain(deciding).chain(answer.unrecorded_gaps.borrow().iter()) {
            self.record_gap(gap);
        }
        // An answer can have thousands of gaps and as many uses. Once all the gaps are in the log,
        // a later use has to repeat only the first gaps, which are all that `track_gaps` reports.
        if policy == GapPolicy::RecordAll {
            answer.unrecorded_gaps.take();
        }
    }

    /// Returns the cache's answer for `key`, running `analysis` if there is none yet. Either way
    /// the answer's gaps are recorded.
    pub(super) fn cached<K: Clone + Eq + Hash, T>(
        &self,
        cache: &Cache<K, T>,
        key: &K,
        analysis: impl FnOnce() -> T,
    ) -> Rc<T> {
        if let Some(answer) = cache.borrow().get(key) {
            return self.use_cached(answer);
        }
        let answer = self.compute_cached(analysis);
        let value = self.use_cached(&answer);
        cache.borrow_mut().insert(key.clone(), answer);
        value
    }
}
