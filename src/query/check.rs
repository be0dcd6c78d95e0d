//! Keeping track of the gaps that a piece of analysis runs into, so that no rule has to remember to report one.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::Gap;
use super::inquiry::Inquiry;

/// What a rule answers.
#[derive(Clone, Debug, PartialEq)]
pub enum Check<T> {
    Clear,
    Found(T),
    Unread(Gap),
}

/// The first gap that something ran into, and the first that is deciding.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FirstGaps {
    pub any: Option<Gap>,
    pub deciding: Option<Gap>,
}

/// Which gaps count just now.
#[derive(Clone, Copy, Default, PartialEq)]
enum GapPolicy {
    #[default]
    Everything,
    WhatIsPermitted,
    Nothing,
}

#[derive(Default)]
pub(super) struct GapLog {
    demand: GapPolicy,
    pub(super) gaps: FxHashSet<Gap>,
    watched: FirstGaps,
}

/// A cached result. Each use runs into the gaps that making it did.
pub struct CachedAnswer<T> {
    value: Rc<T>,
    missing: FirstGaps,
    /// Until a use that demands everything has reported them.
    unreported: RefCell<FxHashSet<Gap>>,
}

impl<T> CachedAnswer<T> {
    /// For what holds whatever its gaps would have added.
    pub fn peek(&self) -> &T {
        &self.value
    }

    pub fn first_gap(&self) -> Option<&Gap> {
        self.missing.any.as_ref()
    }
}

impl Inquiry<'_> {
    pub fn note(&self, gap: &Gap) {
        let mut ledger = self.ledger.borrow_mut();
        if ledger.demand == GapPolicy::Nothing
            || ledger.demand == GapPolicy::WhatIsPermitted && gap.is_forbidden()
        {
            return;
        }
        ledger.watched.any.get_or_insert_with(|| gap.clone());
        if gap.is_deciding() {
            ledger.watched.deciding.get_or_insert_with(|| gap.clone());
        }
        ledger.gaps.insert(gap.clone());
    }

    /// Runs a rule. It is clear only if it finds nothing and every fact that it asked for was there.
    pub fn check<T>(&self, rule: impl FnOnce() -> Vec<T>) -> Check<Vec<T>> {
        match self.watch(rule) {
            (found, _) if !found.is_empty() => Check::Found(found),
            (_, FirstGaps { any: Some(gap), .. }) => Check::Unread(gap),
            (_, FirstGaps { any: None, .. }) => Check::Clear,
        }
    }

    pub fn watch<T>(&self, ask: impl FnOnce() -> T) -> (T, FirstGaps) {
        let outer = std::mem::take(&mut self.ledger.borrow_mut().watched);
        let answer = ask();
        let watched = &mut self.ledger.borrow_mut().watched;
        let inner = watched.clone();
        *watched = FirstGaps {
            any: outer.any.or(inner.any.clone()),
            deciding: outer.deciding.or(inner.deciding.clone()),
        };
        (answer, inner)
    }

    /// For what an answer can do without: it is read, but its absence is no gap.
    pub fn optional<T>(&self, ask: impl FnOnce() -> T) -> T {
        self.demanding(GapPolicy::Nothing, ask)
    }

    /// For evidence that an ordinary user has to do without. Any other failure to read it is a gap.
    pub fn if_permitted<T>(&self, ask: impl FnOnce() -> T) -> T {
        let is_optional = self.ledger.borrow().demand == GapPolicy::Nothing;
        self.demanding(
            if is_optional { GapPolicy::Nothing } else { GapPolicy::WhatIsPermitted },
            ask,
        )
    }

    fn demanding<T>(&self, demand: GapPolicy, ask: impl FnOnce() -> T) -> T {
        let before = std::mem::replace(&mut self.ledger.borrow_mut().demand, demand);
        let answer = ask();
        self.ledger.borrow_mut().demand = before;
        answer
    }

    pub fn remember<T>(&self, make: impl FnOnce() -> T) -> CachedAnswer<T> {
        let outer = self.ledger.take();
        let value = Rc::new(make());
        let inner = self.ledger.replace(outer);
        CachedAnswer { value, missing: inner.watched, unreported: RefCell::new(inner.gaps) }
    }

    pub fn recall<T>(&self, remembered: &CachedAnswer<T>) -> Rc<T> {
        self.require(remembered);
        Rc::clone(&remembered.value)
    }

    /// Runs into its gaps.
    pub fn require<T>(&self, remembered: &CachedAnswer<T>) {
        let demand = self.ledger.borrow().demand;
        if remembered.missing.any.is_some() && demand != GapPolicy::Nothing {
            let FirstGaps { any, deciding } = &remembered.missing;
            for gap in any.iter().chain(deciding).chain(remembered.unreported.borrow().iter()) {
                self.note(gap);
            }
            if demand == GapPolicy::Everything {
                remembered.unreported.take();
            }
        }
    }

    pub(super) fn cached<K: Clone + Eq + std::hash::Hash, T>(
        &self,
        cache: &Cache<K, T>,
        key: &K,
        make: impl FnOnce() -> T,
    ) -> Rc<T> {
        if let Some(known) = cache.borrow().get(key) {
            return self.recall(known);
        }
        let fresh = self.remember(make);
        let value = self.recall(&fresh);
        cache.borrow_mut().insert(key.clone(), fresh);
        value
    }
}

pub(super) type Cache<K, T> = RefCell<FxHashMap<K, CachedAnswer<T>>>;
