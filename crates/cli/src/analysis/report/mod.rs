//! `agent log report`: one HTML file. The run goes in as JSON, and the page only ever sets it as
//! text.

mod outcome;
mod texts;
mod timeline;

use std::{
    fs::File,
    io::{self, IsTerminal, Seek, Write},
    ops::ControlFlow,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use coppice_context::{Edit, tokens::short};
use coppice_journal::RunFolder;
use coppice_runtime::{
    StoredRun, Visit,
    record::{Record, ResultRecord},
};
use serde::Serialize;

use self::{
    outcome::{Checks, Outcome},
    texts::Texts,
    timeline::Timeline,
};
use super::{
    play::{Moment, Player, Setting},
    replay::setting,
    source::Source,
};
use crate::{app::App, exit::refuse, lines, terminal};

/// The page's modules, each after those that it imports.
const MODULES: [&str; 8] = [
    include_str!("page/data.js"),
    include_str!("page/elements.js"),
    include_str!("page/change.js"),
    include_str!("page/outcome.js"),
    include_str!("page/chart.js"),
    include_str!("page/request.js"),
    include_str!("page/search.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    timeline: &'a Timeline,
}

#[derive(Serialize)]
struct Heading {
    title: String,
    note: String,
    /// A transcript has none.
    outcome: Option<Outcome>,
}

pub fn report(app: &App, name: &str, output: Option<PathBuf>) -> anyhow::Result<()> {
    std::thread::spawn(coppice_context::tokens::preload);
    let source = Source::find(app, name)?;
    if let Some(path) = output.as_ref().filter(|path| is_input(path, &source)) {
        return refuse(format!(
            "{} is what the report is made from; give -o another name",
            path.display()
        ));
    }
    let mut page = page_of(app, &source)?;
    page.rewind()?;
    match output.or_else(|| io::stdout().is_terminal().then(unused_name)) {
        // A reader that has gone, as after `| head`, is no error.
        None => match io::copy(&mut page, &mut io::stdout().lock()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
            _ => {}
        },
        Some(path) => {
            File::create(&path)
                .and_then(|mut file| io::copy(&mut page, &mut file))
                .with_context(|| path.display().to_string())?;
            terminal::print(&path.display().to_string());
        }
    }
    Ok(())
}

/// Whether writing to `path` would destroy the transcript, or a file of the run.
fn is_input(path: &Path, source: &Source) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let Ok(path) = path.canonicalize() else {
        return false;
    };
    let is_earlier_report =
        matches!(source, Source::Run(_)) && path.extension().is_some_and(|ending| ending == "html");
    let input = identity(source.path());
    !is_earlier_report && path.ancestors().any(|it| identity(it) == input)
}

fn unused_name() -> PathBuf {
    let mut path = PathBuf::from("report.html");
    let mut number = 1;
    while path.exists() {
        number += 1;
        path = format!("report-{number}.html").into();
    }
    path
}

/// The page goes to a temporary file as it is made, so a large one takes little memory, and a
/// failure leaves no half of one behind.
fn page_of(app: &App, source: &Source) -> anyhow::Result<File> {
    let mut page = tempfile::tempfile().context("making a temporary file")?;
    let style = include_str!("page/page.css");
    let top = include_str!("page/page.html").replacen("/*STYLE*/", style, 1);
    page.write_all(top.as_bytes())?;
    let mut timeline = Timeline::new(Texts::write_to(page.try_clone()?));
    let heading = match source {
        Source::Run(folder) => add_run(app, &mut timeline, folder)?,
        Source::File(_) => add_transcript(&mut timeline, source, setting(app, None)?)?,
    };
    timeline.texts.finish().context("writing the page")?;
    let data = texts::json_for_html(&Report {
        heading,
        timeline: &timeline,
    })?;
    // In one script the modules see each other, and an import would be fetched.
    let code = MODULES.iter().flat_map(|module| module.lines());
    let code = Vec::from_iter(code.filter(|line| !line.starts_with("import ")));
    write!(
        page,
        "<script id=\"data\" type=\"application/json\">{data}</script>\n\
         <script type=\"module\">\n{}\n</script>\n",
        code.join("\n")
    )?;
    Ok(page)
}

fn add_run(app: &App, timeline: &mut Timeline, folder: &RunFolder) -> anyhow::Result<Heading> {
    let mut setup = String::new();
    let mut checks = Checks::default();
    let mut is_uncounted = false;
    let retrospect = StoredRun::open(folder)?.look_back(|visit| {
        add_record(timeline, &visit, folder);
        checks.add(&visit);
        is_uncounted |= matches!(visit.record, Record::Reply { usage: None, .. });
        let model = &visit.state.settings.model.name;
        setup = format!("Model {model}, policy {}, ", visit.state.policy().mode);
        Ok(ControlFlow::Continue(()))
    })?;
    let mut spend = lines::spend(&retrospect.spend);
    if is_uncounted {
        spend = format!(
            "{}, about {} tokens in (estimated, since the provider did not report them all)",
            lines::count(retrospect.spend.steps, "step"),
            short(timeline.input_tokens())
        );
    }
    Ok(Heading {
        note: format!("{setup}{spend}."),
        outcome: Some(Outcome::of(app, folder, retrospect, &checks, timeline)?),
        title: folder.meta()?.title,
    })
}

fn add_record(timeline: &mut Timeline, visit: &Visit, folder: &RunFolder) {
    let state = visit.state;
    let conversation = state.conversation();
    timeline.enter(&state.id.to_string(), || state.purpose.label());
    let mut stored = Vec::new();
    match visit.record {
        Record::Opened(_) => timeline.count(conversation.tokens()),
        Record::Edit { edit, .. } => timeline.edit(edit),
        Record::Summary { edit, kept, .. } => {
            edit.iter().for_each(|edit| timeline.edit(edit));
            stored.push((*kept, "a summary".into()));
        }
        Record::Request {
            summarizes: None, ..
        } => {
            let number = visit.request.map_or(0, |(number, _)| number);
            timeline.request(number, state.policy(), conversation);
        }
        Record::Reply { reply, .. } => timeline.reply(reply),
        Record::Attached { calls } => timeline.count_calls(calls),
        Record::Result(ResultRecord {
            result,
            text_is_stored,
            ..
        }) => {
            timeline.result(result);
            if !text_is_stored {
                stored.push((result.id, result.info.label.clone()));
            }
        }
        Record::Check { command, kept, .. } => stored.push((*kept, format!("check: {command}"))),
        Record::Message { kept: Some(id), .. } => stored.push((*id, "a long message".into())),
        _ => {}
    }
    if let Some(message) = visit.record.message() {
        timeline.message(message);
    }
    let sent = match visit.record {
        Record::Summary {
            edit: Some(Edit::Summarize { text, .. }),
            ..
        } => Some(&**text),
        record => record.message().map(|it| &*it.text),
    };
    for (id, label) in stored {
        if let Some(text) = texts::stored_output(folder, id) {
            timeline.output(id, &label, &text);
            sent.iter().for_each(|sent| timeline.sent(id, sent));
        }
    }
}

fn add_transcript(
    timeline: &mut Timeline,
    source: &Source,
    setting: Setting,
) -> anyhow::Result<Heading> {
    let policy = setting.policy;
    let mut player = Player::new(setting);
    let mut requests = 0;
    timeline.enter("", String::new);
    source.play(|stretch| {
        player.play(stretch, |moment| match moment {
            Moment::Start(conversation) => timeline.count(conversation.tokens()),
            Moment::Edit(_, edit) => timeline.edit(edit),
            Moment::Request(conversation, reply) => {
                requests += 1;
                timeline.request(requests, &policy, conversation);
                timeline.reply(reply);
            }
            Moment::Result(result) => timeline.result(result),
            Moment::Message { whole, kept } => {
                timeline.message(whole);
                if let Some(id) = kept {
                    timeline.output(id, "a long message", &whole.text);
                    timeline.sent(id, &whole.text);
                }
            }
        })
    })?;
    let name = source.path().file_name().unwrap_or_default();
    Ok(Heading {
        title: name.to_string_lossy().into(),
        note: format!(
            "An imported transcript, as the {} policy would have shown it.",
            policy.mode
        ),
        outcome: None,
    })
}
