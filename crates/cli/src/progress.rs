//! The front end of unattended runs: lines on standard error, or events on standard output.

use coppice_runtime::{Event, Front};

use crate::{lines, terminal};

const COLUMNS: usize = 200;

pub struct Progress {
    pub json: bool,
}

impl Front for Progress {
    fn tell(&self, event: &Event) {
        match event {
            // The reply follows whole.
            Event::Text { .. } => {}
            _ if self.json => terminal::print_json(event),
            Event::Reply { text, .. } if !text.trim().is_empty() => {
                terminal::warn(&format!("  {}", terminal::clip(text.trim(), COLUMNS)))
            }
            _ => lines::event(event, COLUMNS).iter().for_each(|(style, line)| terminal::report(*style, line)),
        }
    }
}
