//! The thread that reads and analyses the host, so that a key press never waits for either.
//!
//! The refresher sends a new `ViewModel` every second, and whenever the screen's `Focus` (what it
//! is showing) changes. A model has an overview of all units, the findings (warnings) from checking
//! them, and the fates of orphans: whether each detached process would die in its unit's restart.
//!
//! # What a refresh keeps
//!
//! A refresh has to cost little, so it keeps what is unlikely to have changed. The `Collector`,
//! which reads the host, skips idle units and processes. It lists the units only if systemd has
//! reported a change, and in every tenth refresh. The refresher keeps the results below. Only the
//! screen takes these short cuts: a plan and every command read the host afresh.
//!
//! - **A unit's summary** is kept while the unit is running, neither it nor any of its processes
//!   has changed, and none of its processes depends on another unit.
//! - **The fates of a unit's orphans** are kept while the unit is not selected and none of its
//!   processes has used CPU time. They are dropped whenever the units are listed.
//! - **A unit's findings** are kept until the unit changes or is selected. Otherwise they are kept
//!   for at least five seconds, and until there is time to check the unit again.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::fates_cache::FatesCache;
use super::findings_cache::FindingsCache;
use super::selection;
use super::spawn::spawn_detached;
use crate::host::{Manager, UnitId};
use crate::query::{Refusal, names};
use crate::source::{Source, ask_without_reading};
use crate::tui::event::ScreenEvent;
use crate::tui::model::focus::Focus;
use crate::tui::model::overview::Overview;
use crate::tui::model::view_model::ViewModel;

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// If systemd has not answered after this long, the screen shows what `/proc` gives meanwhile.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(200);
/// The time for checks between two models, while most units are waiting for a check or the list of
/// findings is open.
const EAGER_BUDGET: Duration = Duration::from_millis(200);
/// The time for a whole refresh otherwise. The checks get what the rest of the refresh leaves.
const IDLE_BUDGET: Duration = Duration::from_millis(30);
/// A snapshot (a host saved to a file) is never refreshed, so its units are all checked at once.
const SNAPSHOT_BUDGET: Duration = Duration::from_secs(3600);

/// A message from the screen to the refresher.
pub enum RefreshRequest {
    /// The screen now shows this focus.
    Focus(Focus),
    /// Read the host now, even if the screen is paused. This also ends a suspension.
    Refresh,
    /// Close every connection to systemd, reply on the channel, and wait for `Refresh`. systemd
    /// would otherwise queue signals while unitscope is stopped by Ctrl-Z.
    Suspend(mpsc::Sender<()>),
}

/// The screen's end of the connection to the refresher's thread.
pub struct RefresherHandle {
    requests: mpsc::Sender<RefreshRequest>,
    /// A byte written here wakes the thread, which waits on sockets and so cannot see the channel.
    waker: UnixStream,
}

impl RefresherHandle {
    /// Sends a request without blocking.
    pub fn send(&mut self, request: RefreshRequest) {
        let _ = self.requests.send(request);
        // The write fails if the socket is full, and then the thread has been woken already.
        let _ = self.waker.write(&[0]);
    }
}

/// The source of the host's data, with the results that are kept between refreshes.
pub struct Refresher {
    source: Source,
    focus: Focus,
    /// The unit that `--unit` names, which is listed even if it has nothing to show.
    pinned_unit: Option<UnitId>,
    overview: Arc<Overview>,
    findings_cache: FindingsCache,
    fates_cache: FatesCache,
    last_scan_duration: Duration,
    is_suspended: bool,
}

impl Refresher {
    /// Returns a refresher that has read nothing yet.
    pub fn new(mut source: Source) -> Self {
        if let Source::Live(collector) = &mut source {
            collector.connect_timeout = CONNECT_TIMEOUT;
            collector.enable_cgroup_counters();
        }
        Self {
            source,
            focus: Focus::default(),
            pinned_unit: None,
            overview: Arc::default(),
            findings_cache: FindingsCache::default(),
            fates_cache: FatesCache::default(),
            last_scan_duration: Duration::ZERO,
            is_suspended: false,
        }
    }

    /// Moves the refresher to a thread of its own. `unit` is the argument of `--unit` as it was
    /// typed, with the manager to look it up in.
    pub fn spawn(
        mut self,
        unit: Option<(Manager, String)>,
        send: impl Fn(ScreenEvent) + Send + 'static,
    ) -> io::Result<RefresherHandle> {
        let (requests, inbox) = mpsc::channel();
        let (waker, wakeups) = UnixStream::pair()?;
        waker.set_nonblocking(true)?;
        wakeups.set_nonblocking(true)?;

        spawn_detached(move || {
            let first_refresh = Instant::now() + REFRESH_INTERVAL;
            match self.send_first_model(unit, &send) {
                Ok(()) => self.run(first_refresh, &inbox, &wakeups, &send),
                Err(refusal) => send(ScreenEvent::Fatal(refusal)),
            }
        })?;
        Ok(RefresherHandle { requests, waker })
    }

    /// Reads the host for the first time, and sends a model that has no findings yet. Fails if
    /// `unit` cannot be resolved.
    fn send_first_model(
        &mut self,
        unit: Option<(Manager, String)>,
        send: &dyn Fn(ScreenEvent),
    ) -> Result<(), Refusal> {
        if let Some((manager, name)) = &unit
            && let Some(id) = UnitId::from_argument(*manager, name)
            && let Some(preview) = self.preview(&id)
        {
            send(ScreenEvent::Refreshed(Box::new(preview)));
        }

        self.source.refresh_for_listing();
        if let Some((manager, name)) = unit {
            let id = self.source.ask(|inquiry| names::resolve(inquiry, manager, &name)).value?;
            self.pinned_unit = Some(id.clone());
            send(ScreenEvent::Pinned(id));
        }

        self.update_overview();
        let top_unit = self.overview.units.first().map(|row| row.id().clone());
        self.focus.unit = self.pinned_unit.clone().or(top_unit);
        send(ScreenEvent::Refreshed(Box::new(self.view_model())));
        Ok(())
    }

    /// Returns a model of this unit's processes alone, if the host is so large that a full reading
    /// would keep the operator waiting.
    fn preview(&self, unit: &UnitId) -> Option<ViewModel> {
        let Source::Live(collector) = &self.source else {
            return None;
        };
        let host = collector.preview(unit)?;
        let overview = ask_without_reading(&host, |inquiry| Overview::preview(inquiry, unit)).value;
        let overview = Arc::new(overview);
        Some(ViewModel { host, overview, is_preview: true, ..ViewModel::default() })
    }

    /// Sends a model for each refresh and for each change of focus, until the process ends.
    fn run(
        &mut self,
        mut next_refresh: Instant,
        inbox: &mpsc::Receiver<RefreshRequest>,
        mut wakeups: &UnixStream,
        send: &dyn Fn(ScreenEvent),
    ) {
        let is_live = matches!(self.source, Source::Live(_));
        loop {
            // Discard the bytes that woke the thread. The requests themselves are in `inbox`.
            let _ = wakeups.read(&mut [0; 256]);
            let old_focus = self.focus.clone();
            let mut must_scan = self.handle_requests(inbox);
            if Instant::now() >= next_refresh {
                next_refresh = Instant::now() + REFRESH_INTERVAL;
                must_scan |= is_live && !self.focus.is_paused;
            }

            let is_catching_up = self.is_catching_up();
            if !self.is_suspended && (must_scan || is_catching_up || self.focus != old_focus) {
                if must_scan {
                    self.scan();
                }
                let mut is_overview_outdated = must_scan;
                let has_opened_findings = self.focus.shows_findings && !old_focus.shows_findings;
                // A new selection gets its forecast before the catching up goes on.
                if must_scan || has_opened_findings || self.focus == old_focus {
                    let is_eager = is_catching_up || self.focus.shows_findings;
                    is_overview_outdated |= self.update_findings(is_eager);
                }
                if is_overview_outdated {
                    self.update_overview();
                }
                send(ScreenEvent::Refreshed(Box::new(self.view_model())));
            }
            if self.is_catching_up() {
                continue;
            }

            match &mut self.source {
                // Wait for the next refresh or a request, and read systemd's signals meanwhile.
                Source::Live(collector) => collector.idle(next_refresh, wakeups.as_fd()),
                // A snapshot never changes, so only a request ends the wait.
                Source::Saved(..) => _ = poll(&mut [PollFd::new(&wakeups, PollFlags::IN)], None),
            }
        }
    }

    fn is_catching_up(&self) -> bool {
        self.findings_cache.is_catching_up() && !self.is_suspended && !self.focus.is_paused
    }

    /// Handles every waiting request. Returns whether any of them asks for a refresh.
    fn handle_requests(&mut self, inbox: &mpsc::Receiver<RefreshRequest>) -> bool {
        let mut is_refresh_requested = false;
        for request in inbox.try_iter() {
            match request {
                RefreshRequest::Focus(focus) => self.set_focus(focus),
                RefreshRequest::Refresh => {
                    is_refresh_requested = true;
                    self.is_suspended = false;
                }
                RefreshRequest::Suspend(done) => {
                    self.is_suspended = true;
                    if let Source::Live(collector) = &mut self.source {
                        collector.disconnect();
                    }
                    let _ = done.send(());
                }
            }
        }
        is_refresh_requested
    }

    /// Reads what may have changed on a live host.
    fn scan(&mut self) {
        let Source::Live(collector) = &mut self.source else {
            return;
        };
        let began = Instant::now();
        let has_listed_units =
            collector.refresh_for_screen(self.focus.unit.as_ref(), &self.focus.orphan_units);
        if has_listed_units {
            self.fates_cache.clear();
        }
        self.last_scan_duration = began.elapsed();
    }

    /// Checks some more units for findings, or many more if `is_eager`. Returns whether any result
    /// has changed.
    pub fn update_findings(&mut self, is_eager: bool) -> bool {
        let budget = match &mut self.source {
            Source::Live(collector) => {
                self.findings_cache.mark_outdated(collector.changed_units.drain(..));
                if is_eager {
                    EAGER_BUDGET
                } else {
                    // The rest of a refresh takes about twice as long as its scan.
                    IDLE_BUDGET.saturating_sub(self.last_scan_duration * 2)
                }
            }
            Source::Saved(..) => SNAPSHOT_BUDGET,
        };
        self.findings_cache.update(&mut self.source, self.focus.unit.as_ref(), budget)
    }

    /// Brings the lists of units and orphans in line with the host and the findings.
    pub fn update_overview(&mut self) {
        self.source.ask(|inquiry| self.overview.prefetch(inquiry));
        let findings = |unit: &UnitId| self.findings_cache.unit_findings(unit);
        let pinned = self.pinned_unit.as_ref();
        let answer = self.source.ask(|inquiry| self.overview.updated(inquiry, pinned, &findings));
        self.overview = Arc::new(answer.value);
    }

    /// Sets what the next model analyses in depth.
    pub fn set_focus(&mut self, focus: Focus) {
        self.focus = focus;
    }

    /// Analyses what is in focus, and returns a model with the latest overview and findings.
    pub fn view_model(&mut self) -> ViewModel {
        let details = self.source.ask(|inquiry| selection::analyse(inquiry, &self.focus));
        let orphan_fates = self.fates_cache.fates(
            &mut self.source,
            &self.focus.orphan_units,
            self.focus.unit.as_ref(),
        );

        // Asking for the system manager yields only why systemd cannot be read, if it cannot. That
        // reason goes first, since it matters more than what one forecast lacks.
        let host = self.source.host();
        let mut unread =
            ask_without_reading(host, |inquiry| inquiry.manager(Manager::System).is_some()).unread;
        unread.extend(details.unread);

        ViewModel {
            host: host.clone(),
            overview: Arc::clone(&self.overview),
            check_results: Arc::clone(&self.findings_cache.results),
            check_coverage: self.findings_cache.coverage(),
            selection_details: details.value,
            orphan_fates,
            unread,
            is_preview: false,
        }
    }
}
