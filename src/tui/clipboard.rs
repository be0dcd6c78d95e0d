//! What `C` copies.

use super::app::{App, Pane};
use super::update::Effect;
use crate::output::doc::Tone;
use crate::output::finding::Finding;
use crate::text::words;

impl App {
    fn text_to_copy(&self) -> Result<String, &'static str> {
        let command = |finding: &Finding| finding.fix_argv.as_deref().map(words::shell_line);
        match self.pane {
            Pane::Findings => self
                .selected_finding()
                .and_then(command)
                .ok_or("No command fixes this, so there is none to copy."),
            Pane::Forecast => self
                .findings_of(self.forecast().ok_or("There is no forecast yet.")?)
                .into_iter()
                .find_map(command)
                .ok_or("This forecast has no fix to copy."),
            Pane::Units => {
                let name =
                    self.unit.key.as_ref().map(|unit| words::shell_line(&[unit.name().into()]));
                name.ok_or("No unit is selected.")
            }
            Pane::Members | Pane::Orphans => {
                let mut pids: Vec<_> = self.marked.iter().map(|id| id.pid).collect();
                if pids.is_empty() {
                    pids = self.selected_processes();
                }
                let pids: Vec<String> = pids.iter().map(ToString::to_string).collect();
                (!pids.is_empty()).then(|| pids.join(" ")).ok_or("No process is selected.")
            }
        }
    }

    /// A terminal does not say whether it took the text, so the notice claims only that it was sent.
    pub(super) fn copy(&mut self) -> Option<Effect> {
        let text = self.text_to_copy();
        self.notice = Some(match &text {
            Ok(text) => (Tone::Plain, format!("Sent to your terminal's clipboard: {text}")),
            Err(why) => (Tone::Warn, (*why).into()),
        });
        text.ok().map(Effect::Copy)
    }
}
