//! `agent stats`.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use coppice_context::{Role, tokens};
use coppice_journal::{
    RunFolder,
    transcript::{Compaction, Item},
};
use rayon::prelude::*;
use serde::Serialize;

use super::source::Source;
use crate::{
    app::App,
    exit::{Exit, refuse},
    lines::count,
    terminal,
};

const PROBLEMS_SHOWN_PER_FILE: usize = 5;

#[derive(Default, Serialize)]
struct Stats {
    files: usize,
    replies: usize,
    skipped_lines: usize,
    unreadable_files: usize,
    tokens_by_role: BTreeMap<&'static str, usize>,
    tokens_by_tool: BTreeMap<String, Tool>,
    compactions: Vec<Found>,
}

#[derive(Default, Serialize)]
struct Tool {
    calls: usize,
    arguments: usize,
    results: usize,
}

#[derive(Serialize)]
struct Found {
    file: String,
    #[serde(flatten)]
    compaction: Compaction,
    share_lost: Option<f64>,
}

pub fn stats(app: &App, names: &[String]) -> anyhow::Result<Exit> {
    let mut sources = Vec::new();
    for name in names {
        match app.locate(Path::new(name)) {
            folder if folder.is_dir() => gather(&folder, &mut sources),
            _ => sources.push(Source::find(app, name)?),
        }
    }
    let bar = if sources.len() > 1 {
        indicatif::ProgressBar::new(sources.len() as u64)
    } else {
        indicatif::ProgressBar::hidden()
    };
    let each = sources.par_iter().map(|source| {
        let stats = Stats::of(source, |problem| bar.suspend(|| terminal::warn(&problem)));
        bar.inc(1);
        stats
    });
    let stats = each.reduce(Stats::default, Stats::merge);
    bar.finish_and_clear();
    if stats.files == 0 {
        return refuse(format!(
            "no transcript or run was found in {}",
            names.join(", ")
        ));
    }
    if app.json {
        terminal::print_json(&stats)
    } else {
        terminal::print(&stats.text())
    }
    Ok(Exit::DONE)
}

fn gather(folder: &Path, sources: &mut Vec<Source>) {
    let is_outside_runs = |entry: &ignore::DirEntry| {
        entry.depth() == 0 || !entry.path().parent().is_some_and(RunFolder::exists)
    };
    for entry in ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .sort_by_file_path(Ord::cmp)
        .filter_entry(is_outside_runs)
        .build()
        .flatten()
    {
        let is_json = coppice_journal::transcript::is_transcript_name(entry.path());
        match RunFolder::open(entry.path()) {
            Ok(run) => sources.push(Source::Run(run)),
            Err(_) => sources.extend(
                (is_json && entry.path().is_file()).then(|| Source::File(entry.into_path())),
            ),
        }
    }
}

impl Stats {
    fn of(source: &Source, warn: impl Fn(String)) -> Self {
        let mut stats = Self::default();
        let mut tools = HashMap::new();
        let file = source.path().display().to_string();
        let outcome = source.read(&mut |_, item| match item {
            Item::Message(message) => {
                _ = stats.add(
                    if message.role == Role::System {
                        "system"
                    } else {
                        "user"
                    },
                    &message.text,
                );
            }
            Item::Reply { reply, continues } => {
                stats.replies += usize::from(!continues);
                stats.add("assistant", &reply.text);
                for call in reply.calls {
                    let size = stats.add("call_arguments", &call.arguments);
                    let tool = stats.tokens_by_tool.entry(call.name.clone()).or_default();
                    (tool.calls, tool.arguments) = (tool.calls + 1, tool.arguments + size);
                    tools.insert(call.id, call.name);
                }
            }
            Item::Result { call_id, text, .. } => {
                let size = stats.add("tool_results", &text);
                stats
                    .tokens_by_tool
                    .entry(tools.remove(&call_id).unwrap_or("unknown".into()))
                    .or_default()
                    .results += size;
            }
            Item::Compaction(compaction) => {
                let sizes = compaction
                    .tokens_before
                    .filter(|before| *before > 0)
                    .zip(compaction.tokens_after);
                stats.compactions.push(Found {
                    file: file.clone(),
                    compaction,
                    share_lost: sizes.map(|(before, after)| 1.0 - after as f64 / before as f64),
                });
            }
            Item::Skipped { line, why } => {
                stats.skipped_lines += 1;
                if stats.skipped_lines <= PROBLEMS_SHOWN_PER_FILE {
                    warn(format!("{file}: line {line} was skipped: {why}"));
                }
            }
            Item::Thread { .. } | Item::Time(_) | Item::Preamble(_) | Item::Edit(_) => {}
        });
        match outcome {
            Ok(()) => Self { files: 1, ..stats },
            Err(error) => {
                warn(format!("{error:#}"));
                Self {
                    unreadable_files: 1,
                    ..Self::default()
                }
            }
        }
    }

    fn add(&mut self, role: &'static str, text: &str) -> usize {
        let size = tokens::count(text);
        *self.tokens_by_role.entry(role).or_default() += size;
        size
    }

    fn merge(mut self, other: Self) -> Self {
        self.files += other.files;
        self.replies += other.replies;
        self.skipped_lines += other.skipped_lines;
        self.unreadable_files += other.unreadable_files;
        other
            .tokens_by_role
            .into_iter()
            .for_each(|(role, size)| *self.tokens_by_role.entry(role).or_default() += size);
        for (name, more) in other.tokens_by_tool {
            let tool = self.tokens_by_tool.entry(name).or_default();
            *tool = Tool {
                calls: tool.calls + more.calls,
                arguments: tool.arguments + more.arguments,
                results: tool.results + more.results,
            };
        }
        self.compactions.extend(other.compactions);
        self
    }

    fn text(&self) -> String {
        const ROWS: usize = 15;
        let total: usize = self.tokens_by_role.values().sum();
        let row = |cells: &[&str]| {
            cells
                .iter()
                .map(|cell| cell.to_string())
                .collect::<Vec<_>>()
        };
        let share = |size: usize| format!("{:.1}%", size as f64 * 100.0 / total.max(1) as f64);
        let mut roles: Vec<_> = self.tokens_by_role.iter().collect();
        roles.sort_by_key(|(_, size)| std::cmp::Reverse(**size));
        let roles = roles
            .iter()
            .map(|(role, size)| vec![role.replace('_', " "), tokens::short(**size), share(**size)]);
        let mut tools: Vec<_> = self.tokens_by_tool.iter().collect();
        tools.sort_by_key(|(_, tool)| std::cmp::Reverse(tool.arguments + tool.results));
        let tools = tools.iter().take(ROWS).map(|(name, tool)| {
            vec![
                name.to_string(),
                tool.calls.to_string(),
                tokens::short(tool.arguments),
                tokens::short(tool.results),
                share(tool.arguments + tool.results),
            ]
        });
        let mut parts = vec![
            format!(
                "{}, {}, {} tokens",
                count(self.files, "file"),
                count(self.replies, "request"),
                tokens::short(total)
            ),
            terminal::table(
                &[row(&["role", "tokens", "share"])]
                    .into_iter()
                    .chain(roles)
                    .collect::<Vec<_>>(),
                1,
            ),
            terminal::table(
                &[row(&["tool", "calls", "arguments", "results", "share"])]
                    .into_iter()
                    .chain(tools)
                    .collect::<Vec<_>>(),
                1,
            ),
            self.compactions(),
        ];
        if self.skipped_lines + self.unreadable_files > 0 {
            parts.push(format!(
                "Skipped: {} and {}.",
                count(self.skipped_lines, "line"),
                count(self.unreadable_files, "file")
            ));
        }
        parts.join("\n\n")
    }

    fn compactions(&self) -> String {
        let all = &self.compactions;
        let Some(period) = self.replies.checked_div(all.len()) else {
            return "No compactions.".into();
        };
        let among = |is: &dyn Fn(&Compaction) -> bool| {
            all.iter().filter(|found| is(&found.compaction)).count()
        };
        let [automatic, manual] =
            ["auto", "manual"].map(|trigger| among(&|it| it.trigger.as_deref() == Some(trigger)));
        let subagents = among(&|it| it.subagent);
        let median =
            |name: &str, figure: &dyn Fn(&Found) -> Option<f64>, show: &dyn Fn(f64) -> String| {
                let mut known: Vec<f64> = all.iter().filter_map(figure).collect();
                known.sort_by(f64::total_cmp);
                let middle = known
                    .get(known.len() / 2)
                    .map(|upper| (upper + known[(known.len() - 1) / 2]) / 2.0);
                vec![
                    name.into(),
                    middle.map_or("unknown".into(), |middle| {
                        format!("{} (median of the {} known)", show(middle), known.len())
                    }),
                ]
            };
        let size = |tokens: f64| tokens::short(tokens as usize);
        let rows = [
            vec![
                "compactions".into(),
                format!("{}, one in {period} requests", all.len()),
            ],
            vec![
                "trigger".into(),
                format!(
                    "{automatic} automatic, {manual} manual, {} unknown",
                    all.len() - automatic - manual
                ),
            ],
            vec![
                "where".into(),
                format!(
                    "{} in a main conversation, {subagents} in a subagent",
                    all.len() - subagents
                ),
            ],
            median(
                "tokens before",
                &|found| Some(found.compaction.tokens_before? as f64),
                &size,
            ),
            median(
                "tokens after",
                &|found| Some(found.compaction.tokens_after? as f64),
                &size,
            ),
            median("share lost", &|found| found.share_lost, &|share| {
                format!("{:.0}%", share * 100.0)
            }),
            median(
                "time taken",
                &|found| Some(found.compaction.duration_ms? as f64),
                &|ms| format!("{:.1} s", ms / 1e3),
            ),
        ];
        terminal::table(&rows, 2)
    }
}
