//! `agent log report`: one HTML file. The run goes in as JSON, and the page only ever sets it as
//! text.

use std::{collections::HashMap, io::IsTerminal, ops::ControlFlow, path::PathBuf};

use anyhow::Context as _;
use coppice_context::{Breakdown, Conversation, Edit, Policy, Shown};
use coppice_journal::RunFolder;
use coppice_runtime::{StoredRun, Visit, record::Record};
use serde::Serialize;

use super::{
    play::{Moment, Prefix, Setting, play},
    replay::setting,
    source::Source,
};
use crate::{app::App, lines, terminal};

#[derive(Default, Serialize)]
struct Timeline {
    title: String,
    note: String,
    window: usize,
    /// Each distinct message, once: its role and its text.
    messages: Vec<(&'static str, String)>,
    reasons: Vec<String>,
    requests: Vec<Request>,
    #[serde(skip)]
    numbers: HashMap<(&'static str, String), usize>,
    #[serde(skip)]
    prefix: Prefix,
    #[serde(skip)]
    next: Request,
    /// For each open conversation, the tokens that its edits have freed.
    #[serde(skip)]
    freed: Vec<usize>,
    #[serde(skip)]
    before_edits: Option<usize>,
}

#[derive(Default, Serialize)]
struct Request {
    number: usize,
    /// The conversation that starts here.
    opens: Option<String>,
    parts: Breakdown,
    unpruned: usize,
    /// The request is this many messages of the one before, and then `append`.
    keep: usize,
    append: Vec<usize>,
    /// Each whole result's id, and the reason why it is whole.
    kept: Vec<(u32, usize)>,
    pruned: Vec<(u32, String)>,
    edits: Vec<String>,
    is_summarized: bool,
}

impl Timeline {
    fn open(&mut self, title: &str) {
        self.freed.push(0);
        self.next.opens = Some(title.into()).filter(|title: &String| !title.is_empty());
    }

    fn edit(&mut self, conversation: &Conversation, edit: &Edit) {
        self.before_edits
            .get_or_insert_with(|| conversation.tokens());
        self.next.edits.extend(lines::edit(edit));
        self.next.is_summarized |= matches!(edit, Edit::Summarize { .. });
        if let Edit::Prune { results, .. } = edit {
            self.next.pruned.extend(
                results
                    .iter()
                    .map(|pruned| (pruned.id.0, pruned.rule.to_string())),
            );
        }
    }

    fn request(&mut self, number: usize, policy: &Policy, conversation: &Conversation) {
        let view = conversation.view();
        let tokens = conversation.tokens();
        let freed = self.freed.last_mut().map_or(0, |freed| {
            *freed += self
                .before_edits
                .take()
                .map_or(0, |before| before.saturating_sub(tokens));
            *freed
        });
        let keep = self.prefix.advance(&view);
        let append = view[keep..]
            .iter()
            .map(|shown| self.number(shown))
            .collect();
        let kept = policy
            .kept_results(conversation)
            .into_iter()
            .map(|standing| {
                let why = standing.why.to_string();
                let known = self.reasons.iter().position(|known| *known == why);
                self.reasons.extend(known.is_none().then_some(why));
                (standing.id.0, known.unwrap_or(self.reasons.len() - 1))
            });
        let kept = kept.collect();
        let parts = conversation.breakdown();
        let unpruned = tokens + freed;
        self.window = policy.window;
        self.requests.push(Request {
            number,
            parts,
            unpruned,
            keep,
            append,
            kept,
            ..std::mem::take(&mut self.next)
        });
    }

    fn number(&mut self, shown: &Shown) -> usize {
        let message = match *shown {
            Shown::System(text) => ("system", text.into()),
            Shown::User(text) => ("user", text.into()),
            Shown::Result { text, .. } => ("result", text.into()),
            Shown::Assistant { text, calls, .. } => {
                let calls = calls
                    .iter()
                    .map(|call| format!("{} {}", call.name, call.arguments));
                (
                    "assistant",
                    [text.to_owned()]
                        .into_iter()
                        .filter(|text| !text.is_empty())
                        .chain(calls)
                        .collect::<Vec<_>>()
                        .join("\n"),
                )
            }
        };
        *self.numbers.entry(message).or_insert_with_key(|message| {
            self.messages.push(message.clone());
            self.messages.len() - 1
        })
    }

    fn add_run(&mut self, folder: &RunFolder) -> anyhow::Result<()> {
        let mut setup = String::new();
        let tally = StoredRun::open(folder)?.walk(
            |Visit {
                 record,
                 state,
                 request,
                 ..
             }| {
                match (record, request) {
                    (Record::Opened(opening), _) => self.open(opening.purpose.title()),
                    (Record::Closed(_), _) => drop(self.freed.pop()),
                    (
                        Record::Edit { edit, .. }
                        | Record::Summary {
                            edit: Some(edit), ..
                        },
                        _,
                    ) => self.edit(state.conversation(), edit),
                    (
                        Record::Request {
                            summarizes: None, ..
                        },
                        Some((number, _)),
                    ) => self.request(number, state.policy(), state.conversation()),
                    _ => {}
                }
                setup = format!(
                    "Model {}, policy {}",
                    state.settings.model.name,
                    state.policy().mode
                );
                Ok(ControlFlow::Continue(()))
            },
        )?;
        self.title = folder.meta()?.title;
        self.note = format!("{setup}, {}.", lines::spend(&tally.spend()));
        Ok(())
    }

    fn add_transcript(&mut self, source: &Source, setting: &Setting) -> anyhow::Result<()> {
        let policy = &setting.policy;
        self.title = source
            .path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        self.note = format!(
            "An imported transcript, as the {} policy would have shown it.",
            policy.mode
        );
        for history in source.histories()? {
            self.open("");
            play(&history, setting, |moment| match moment {
                Moment::Edit(conversation, edit) => self.edit(conversation, edit),
                Moment::Request(conversation, _) => {
                    self.request(self.requests.len() + 1, policy, conversation)
                }
                Moment::Result(_) | Moment::Message(_) => {}
            })?;
        }
        Ok(())
    }
}

pub fn report(app: &App, name: &str, output: Option<PathBuf>) -> anyhow::Result<()> {
    std::thread::spawn(coppice_context::tokens::preload);
    let mut timeline = Timeline::default();
    match Source::find(app, name)? {
        Source::Run(folder) => timeline.add_run(&folder)?,
        file => timeline.add_transcript(&file, &setting(app, None)?)?,
    }
    // Inside a script element, only `<` can start anything that HTML acts on.
    let data = serde_json::to_string(&timeline)?.replace('<', "\\u003c");
    let page = include_str!("report.html")
        .replacen("/*SCRIPT*/", include_str!("report.js"), 1)
        .replacen("/*DATA*/", &data, 1);
    let unused = (1..)
        .map(|number| {
            PathBuf::from(if number == 1 {
                "report.html".into()
            } else {
                format!("report-{number}.html")
            })
        })
        .find(|path| !path.exists());
    match output.or(unused.filter(|_| std::io::stdout().is_terminal())) {
        None => terminal::print_exact(&page),
        Some(path) => {
            std::fs::write(&path, page).with_context(|| path.display().to_string())?;
            terminal::print(&path.display().to_string());
        }
    }
    Ok(())
}
