//! `agent replay`.

use std::io::Write;

use coppice_context::{Edit, Mode, Quotes, Role, Shown, tokens::short};
use coppice_journal::transcript::History;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    play::{Moment, Prefix, SUMMARY_TOKENS, Setting, play},
    source::Source,
};
use crate::{app::App, exit::Exit, terminal};

/// The price of output, as a multiple of that of input.
const OUTPUT_PRICE: f64 = 5.0;

pub fn setting(app: &App, mode: Option<Mode>) -> anyhow::Result<Setting> {
    let (policy, cache_life_s) = app.agent.offline_policy(mode)?;
    Ok(Setting {
        policy,
        cache_life_s,
    })
}

pub fn replay(app: &App, name: &str, requests: bool) -> anyhow::Result<Exit> {
    std::thread::spawn(coppice_context::tokens::preload);
    let histories = Source::find(app, name)?.histories()?;
    if requests {
        return print_requests(&histories, &setting(app, None)?).map(|()| Exit::DONE);
    }
    let modes = [Mode::Cached, Mode::Eager, Mode::Off].into_par_iter();
    let scores: Vec<Score> = modes
        .map(|mode| score(&histories, &setting(app, Some(mode))?))
        .collect::<anyhow::Result<_>>()?;
    if app.json {
        terminal::print_json(&scores);
        return Ok(Exit::DONE);
    }
    let header = [
        "policy",
        "cost",
        "ratio",
        "mean context",
        "peak context",
        "summaries",
        "mid-turn edits",
        "quotes lost",
    ]
    .map(String::from)
    .to_vec();
    let rows = scores.iter().map(|score| {
        let name = if score.policy == Mode::Off {
            "summarizing (off)".into()
        } else {
            score.policy.to_string()
        };
        let ratio = format!("{:.2}", score.cost / scores[2].cost.max(1.0));
        let figures = [score.mean_context, score.peak_context]
            .map(short)
            .into_iter()
            .chain(
                [score.summaries, score.mid_turn_edits, score.quotes_lost]
                    .map(|count| count.to_string()),
            );
        [name, short(score.cost as usize), ratio]
            .into_iter()
            .chain(figures)
            .collect()
    });
    let window = short(setting(app, None)?.policy.window);
    terminal::print(&format!(
        "{} requests in a window of {window} tokens\n",
        scores[0].requests
    ));
    terminal::print(&terminal::table(
        &[header].into_iter().chain(rows).collect::<Vec<_>>(),
        1,
    ));
    terminal::print(
        "\nCost is in input tokens, with an ideal prompt cache. A mid-turn edit is one that does not come at\n\
         a user's message; some models lose their reasoning by it. A quote is lost when a call uses a name\n\
         or lines that a result once showed and the request no longer does; offline, a summary keeps none.",
    );
    Ok(Exit::DONE)
}

#[derive(Default, Serialize)]
struct Score {
    policy: Mode,
    requests: usize,
    cost: f64,
    mean_context: usize,
    peak_context: usize,
    summaries: usize,
    mid_turn_edits: usize,
    quotes_lost: usize,
}

fn score(histories: &[History], setting: &Setting) -> anyhow::Result<Score> {
    let policy = &setting.policy;
    let mut score = Score {
        policy: policy.mode,
        ..Score::default()
    };
    let mut total = 0;
    for history in histories {
        let mut quotes = Quotes::default();
        let mut prefix = Prefix::default();
        let mut opens_turn = false;
        let mut has_expired = false;
        play(history, setting, |moment| match moment {
            Moment::Result(text) => quotes.saw(text),
            Moment::Edit(conversation, Edit::Summarize { entries, .. }) => {
                score.summaries += 1;
                score.cost +=
                    conversation.tokens_of(entries) as f64 + SUMMARY_TOKENS as f64 * OUTPUT_PRICE;
            }
            Moment::Message(role) => opens_turn |= role == Role::User,
            Moment::Edit(_, edit) => has_expired |= matches!(edit, Edit::CacheExpired {}),
            Moment::Request(conversation, reply) => {
                let tokens = conversation.tokens();
                let earlier = prefix.messages();
                let kept = prefix.advance(&conversation.view());
                score.mid_turn_edits += usize::from(kept < earlier && !opens_turn);
                let cached = if has_expired {
                    0
                } else {
                    conversation.tokens_before(kept)
                };
                opens_turn = false;
                has_expired = false;
                score.cost += cached as f64 * policy.prices.read
                    + (tokens - cached) as f64 * policy.prices.write;
                (score.requests, score.peak_context, total) = (
                    score.requests + 1,
                    score.peak_context.max(tokens),
                    total + tokens,
                );
                score.quotes_lost += usize::from(quotes.are_lost(conversation, reply));
            }
        })?;
    }
    Ok(Score {
        mean_context: total / score.requests.max(1),
        ..score
    })
}

fn print_requests(histories: &[History], setting: &Setting) -> anyhow::Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    for history in histories {
        let mut prefix = Prefix::default();
        play(history, setting, |moment| {
            if let Moment::Request(conversation, _) = moment {
                let view = conversation.view();
                let keep = prefix.advance(&view);
                writeln!(
                    out,
                    "{}",
                    json!({"keep": keep, "append": view[keep..].iter().map(message).collect::<Vec<_>>()})
                )
                .ok();
            }
        })?;
    }
    Ok(())
}

fn message(shown: &Shown) -> Value {
    match *shown {
        Shown::System(text) => json!({"role": "system", "content": text}),
        Shown::User(text) => json!({"role": "user", "content": text}),
        Shown::Result { call_id, text, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": text})
        }
        Shown::Assistant {
            text, calls: [], ..
        } => json!({"role": "assistant", "content": text}),
        Shown::Assistant { text, calls, .. } => {
            let calls = calls.iter().map(|call| {
                json!({
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                })
            });
            json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Vec<_>>()})
        }
    }
}
