//! Divides a plan into its phases and the text that they share.

use crate::{
    Phase, Plan, checks, commits,
    outline::{Block, Kind, outline},
    series::Document,
    words,
};

/// `text` has line feeds only.
pub fn parse(text: &str) -> Plan {
    let blocks = outline(text);
    let series = match Document::new(&blocks, text.len()).phases() {
        Ok(series) => series,
        Err(reason) => {
            return Plan {
                shared: text.into(),
                basis: reason.into(),
                phases: Vec::new(),
            };
        }
    };
    let mut titles = std::collections::HashMap::new();
    let messages = commits::rows(&blocks);
    let mut plan = Plan {
        basis: series.basis,
        ..Plan::default()
    };
    let mut taken = 0;
    let mut line = 1;
    for span in series.spans {
        let between = &text[taken..span.range.start];
        let body = &text[span.range.clone()];
        plan.shared += between;
        line += between.matches('\n').count();
        let place = |offset: usize| blocks.partition_point(|block| block.range.start < offset);
        let own = &blocks[place(span.range.start)..place(span.range.end)];
        let checks::Checks { commands, manual } = checks::find(text, own);
        let row = messages.iter().find(|row| row.span.number == span.number);
        // A run knows its phases by their titles.
        let uses = titles
            .entry(span.title.clone())
            .and_modify(|uses| *uses += 1)
            .or_insert(1);
        let title = if *uses == 1 {
            span.title.clone()
        } else {
            format!("{} ({uses})", span.title)
        };
        plan.phases.push(Phase {
            done: words::says_done(&span.title) || is_finished(own),
            title,
            line,
            body: body.into(),
            checks: commands,
            manual,
            commit: row
                .map(|row| row.message.clone())
                .filter(|message| message.contains(char::is_alphanumeric)),
        });
        line += body.matches('\n').count();
        taken = span.range.end;
    }
    plan.shared += &text[taken..];
    // A mark that every phase has is an ornament, unless their text says otherwise.
    if plan
        .phases
        .iter()
        .all(|phase| phase.done && phase.body.contains("[ ]"))
    {
        plan.phases.iter_mut().for_each(|phase| phase.done = false);
    }
    // What the plan asks for outside its phases must hold at the end.
    let overall = checks::find(&plan.shared, &outline(&plan.shared));
    if let Some(last) = plan.phases.iter_mut().rfind(|phase| !phase.done) {
        last.checks.extend(
            overall
                .commands
                .into_iter()
                .filter(|check| !last.checks.contains(check))
                .collect::<Vec<_>>(),
        );
        last.manual.extend(overall.manual);
    }
    plan
}

fn is_finished(blocks: &[Block]) -> bool {
    let mut boxes = Vec::new();
    let mut is_prerequisite = false;
    for block in blocks {
        match block.kind {
            Kind::Item { ticked, .. } => {
                boxes.extend(ticked.filter(|ticked| !ticked || !is_prerequisite))
            }
            _ => is_prerequisite = words::is_about_prerequisites(&block.text),
        }
    }
    let mut opening = blocks
        .iter()
        .skip(1)
        .take_while(|block| block.level().is_none());
    let says_so = |block: &Block| {
        !matches!(block.kind, Kind::Code { .. }) && words::has_done_status(&block.text)
    };
    (!boxes.is_empty() && boxes.iter().all(|ticked| *ticked)) || opening.any(says_so)
}

impl Plan {
    /// The plan as it is run: a document without phases is one phase, with the checks that it
    /// names.
    pub fn runnable(self) -> Self {
        if !self.phases.is_empty() {
            return self;
        }
        let blocks = outline(&self.shared);
        let title = blocks
            .iter()
            .find(|block| block.level().is_some())
            .map_or("The plan".into(), |heading| {
                heading.title().replace('`', "")
            });
        let checks::Checks { commands, manual } = checks::find(&self.shared, &blocks);
        let mut plan = Self {
            basis: self.basis,
            ..Self::single(&title, &self.shared)
        };
        (plan.phases[0].checks, plan.phases[0].manual) = (commands, manual);
        plan
    }
}
