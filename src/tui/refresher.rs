//! The thread that reads and analyses, so that a key press never waits for either.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::ScreenEvent;
use super::fates_cache::FatesCache;
use super::findings_cache::FindingsCache;
use super::overview::Overview;
use super::view_model::{self, Focus, ViewModel};
use crate::host::{Manager, UnitId};
use crate::query::names;
use crate::source::{Source, ask_without_reading};

const REFRESH: Duration = Duration::from_secs(1);
/// After this the screen shows what /proc gives, while systemd is still being waited for.
const CONNECT_PATIENCE: Duration = Duration::from_millis(200);
/// Time for findings in one refresh, at first and while they are on screen.
const EAGER_BUDGET: Duration = Duration::from_millis(400);
/// Otherwise they get what is left of this. The rest of a refresh takes about twice as long as its scan.
const IDLE_BUDGET: Duration = Duration::from_millis(30);

pub enum RefreshRequest {
    Focus(Focus),
    Refresh,
    /// Close every connection, say so, and wait for `Refresh`.
    Suspend(mpsc::Sender<()>),
}

pub struct RefresherHandle {
    orders: mpsc::Sender<RefreshRequest>,
    bell: UnixStream,
}

impl RefresherHandle {
    pub fn send(&mut self, order: RefreshRequest) {
        let _ = self.orders.send(order);
        let _ = self.bell.write(&[0]);
    }
}

pub struct Refresher {
    source: Source,
    focus: Focus,
    /// From --unit: listed even if it has nothing to show.
    pinned: Option<UnitId>,
    overview: Arc<Overview>,
    findings_cache: FindingsCache,
    fates_cache: FatesCache,
    /// How long the last scan took.
    upkeep: Duration,
}

impl Refresher {
    pub fn new(mut source: Source) -> Self {
        if let Source::Live(collector) = &mut source {
            collector.timeout = CONNECT_PATIENCE;
            collector.start_metering();
        }
        Self {
            source,
            focus: Focus::default(),
            pinned: None,
            overview: Arc::default(),
            findings_cache: FindingsCache::default(),
            fates_cache: FatesCache::default(),
            upkeep: Duration::ZERO,
        }
    }

    pub fn spawn(
        self,
        unit: Option<(Manager, String)>,
        send: impl Fn(ScreenEvent) + Send + 'static,
    ) -> std::io::Result<RefresherHandle> {
        let ((orders, inbox), (bell, ear)) = (mpsc::channel(), UnixStream::pair()?);
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        super::spawn(move || self.run(unit, &inbox, &ear, &send))?;
        Ok(RefresherHandle { orders, bell })
    }

    fn run(
        mut self,
        unit: Option<(Manager, String)>,
        inbox: &mpsc::Receiver<RefreshRequest>,
        mut ear: &UnixStream,
        send: &dyn Fn(ScreenEvent),
    ) {
        let mut due = Instant::now() + REFRESH;
        let named =
            unit.as_ref().and_then(|(manager, typed)| UnitId::from_argument(*manager, typed));
        if let Some(preview) = named.and_then(|unit| self.preview(&unit)) {
            send(ScreenEvent::Refreshed(Box::new(preview)));
        }
        self.source.glance();
        if let Some((manager, typed)) = unit {
            match self.source.ask(|inquiry| names::resolve(inquiry, manager, &typed)).value {
                Ok(unit) => self.pin(unit, send),
                Err(refusal) => return send(ScreenEvent::Fatal(refusal)),
            }
        }
        self.look_around();
        self.focus.unit =
            self.pinned.clone().or_else(|| Some(self.overview.units.first()?.id().clone()));
        send(ScreenEvent::Refreshed(Box::new(self.view_model())));
        let (mut is_suspended, mut is_first) = (false, true);
        loop {
            let _ = ear.read(&mut [0; 256]);
            let (before, mut must_refresh) = (self.focus.clone(), false);
            for order in inbox.try_iter() {
                match order {
                    RefreshRequest::Focus(focus) => self.look_at(focus),
                    RefreshRequest::Refresh => (must_refresh, is_suspended) = (true, false),
                    RefreshRequest::Suspend(done) => {
                        is_suspended = true;
                        if let Source::Live(collector) = &mut self.source {
                            collector.disconnect();
                        }
                        let _ = done.send(());
                    }
                }
            }
            let is_due = Instant::now() >= due;
            if is_due {
                due = Instant::now() + REFRESH;
            }
            let refreshes = must_refresh
                || is_due && !self.focus.is_paused && matches!(self.source, Source::Live(_));
            if !is_suspended && (refreshes || is_first || self.focus != before) {
                if refreshes {
                    self.refresh();
                }
                let opens_findings = self.focus.shows_findings && !before.shows_findings;
                let has_news = (refreshes || is_first || opens_findings)
                    && self.check(
                        is_first
                            || self.focus.shows_findings
                            || self.findings_cache.is_nearly_through(),
                    );
                if refreshes || has_news {
                    self.look_around();
                }
                send(ScreenEvent::Refreshed(Box::new(self.view_model())));
                is_first = false;
            }
            match &mut self.source {
                Source::Live(collector) => collector.idle(due, ear.as_fd()),
                Source::Saved(..) => drop(rustix::event::poll(
                    &mut [rustix::event::PollFd::new(&ear, rustix::event::PollFlags::IN)],
                    None,
                )),
            }
        }
    }

    pub fn pin(&mut self, unit: UnitId, send: &dyn Fn(ScreenEvent)) {
        self.pinned = Some(unit.clone());
        send(ScreenEvent::Pinned(unit));
    }

    fn preview(&self, unit: &UnitId) -> Option<ViewModel> {
        let Source::Live(collector) = &self.source else {
            return None;
        };
        let host = collector.preview(unit)?;
        let overview =
            Arc::new(ask_without_reading(&host, |inquiry| Overview::preview(inquiry, unit)).value);
        Some(ViewModel { host, overview, is_a_preview: true, ..ViewModel::default() })
    }

    fn refresh(&mut self) {
        if let Source::Live(collector) = &mut self.source {
            let began = Instant::now();
            if collector.keep_up(self.focus.unit.as_ref(), &self.focus.orphan_units) {
                self.fates_cache = FatesCache::default();
            }
            self.upkeep = began.elapsed();
        }
    }

    /// Returns whether the findings changed.
    pub fn check(&mut self, is_eager: bool) -> bool {
        let budget = match &mut self.source {
            Source::Live(collector) => {
                self.findings_cache.outdate(collector.changed.drain(..));
                if is_eager { EAGER_BUDGET } else { IDLE_BUDGET.saturating_sub(self.upkeep * 2) }
            }
            Source::Saved(..) => Duration::from_secs(3600),
        };
        self.findings_cache.advance(&mut self.source, self.focus.unit.as_ref(), budget)
    }

    pub fn look_around(&mut self) {
        self.source.ask(|inquiry| self.overview.prefetch(inquiry));
        let marks = |unit: &UnitId| self.findings_cache.marks(unit);
        let answer =
            self.source.ask(|inquiry| self.overview.next(inquiry, self.pinned.as_ref(), &marks));
        self.overview = Arc::new(answer.value);
    }

    pub fn look_at(&mut self, focus: Focus) {
        self.focus = focus;
    }

    pub fn view_model(&mut self) -> ViewModel {
        let mut answer =
            self.source.ask(|inquiry| view_model::closeup(inquiry, &self.focus, &self.overview));
        let fates = self.fates_cache.fates(
            &mut self.source,
            &self.focus.orphan_units,
            self.focus.unit.as_ref(),
        );
        let host = self.source.host();
        // What is wrong with systemd itself matters more than what one forecast lacks.
        answer.unread.splice(
            ..0,
            ask_without_reading(host, |inquiry| inquiry.manager(Manager::System).is_some()).unread,
        );
        ViewModel {
            host: host.clone(),
            overview: Arc::clone(&self.overview),
            checked: Arc::clone(&self.findings_cache.checked),
            coverage: self.findings_cache.coverage(),
            selection_details: answer.value,
            fates,
            unread: answer.unread,
            is_a_preview: false,
        }
    }
}
