//! What must hold for any history, budget and policy. Each case comes from a seed, which a failure
//! names.

use std::collections::HashMap;

use coppice_context::{
    Call, ContextManager, Conversation, Edit, Input, Kind, Message, Mode, Pin, Policy, Reasoning,
    Reply, ResultId, ResultInfo, Role, Shown, ToolResult, cut, tokens,
};
use fastrand::Rng;

const CASES: u64 = 60;
const KINDS: [Kind; 6] = [
    Kind::Read,
    Kind::Search,
    Kind::Command,
    Kind::Edit,
    Kind::Write,
    Kind::Other,
];

/// Runs of lines from a small stock, so that results repeat and quote each other.
fn text(random: &mut Rng, most_lines: usize) -> String {
    let first = random.usize(..300);
    let scale = random.usize(1..=most_lines);
    (first..first + random.usize(..=scale))
        .map(|line| format!("let stock_value_{line} = measure(é, {line});\n"))
        .collect()
}

fn result(random: &mut Rng, id: u32) -> ToolResult {
    let kind = KINDS[random.usize(..KINDS.len())];
    let path = format!("f{}.rs", random.u8(..6));
    let pin = (random.u8(..40) == 0).then_some(Pin::Kept);
    let info = ResultInfo {
        kind,
        label: format!("tool {path}"),
        paths: vec![path],
        pin,
        ..ResultInfo::default()
    };
    let most_lines = if random.u8(..12) == 0 { 900 } else { 60 };
    ToolResult {
        id: ResultId(id),
        info,
        text: text(random, most_lines),
        ..ToolResult::default()
    }
}

#[derive(Default)]
struct Played {
    requests: Vec<String>,
    /// Each result's text as it was admitted, by its call's id.
    admitted: HashMap<String, String>,
    pinned: Vec<(ResultId, String)>,
    unseen: Vec<String>,
}

impl Played {
    fn check(&mut self, conversation: &Conversation) {
        let view = conversation.view();
        let mut waiting = Vec::new();
        let mut shown: HashMap<&str, &str> = HashMap::new();
        for message in &view {
            match message {
                Shown::Result { call_id, text, .. } => {
                    assert_eq!(waiting.pop(), Some(*call_id), "a result has no call");
                    shown.insert(call_id, text);
                }
                _ if !waiting.is_empty() => panic!("a call has no result"),
                Shown::Assistant { calls, .. } => {
                    waiting.extend(calls.iter().rev().map(|call| call.id.as_str()))
                }
                _ => {}
            }
        }
        assert!(waiting.is_empty() && view.contains(&Shown::User("the task")));
        let is_too_large = view
            .iter()
            .rev()
            .take(2)
            .any(|it| it.text().contains("too large to show"));
        let unseen = self.unseen.iter().filter(|_| !is_too_large);
        self.pinned
            .retain(|(_, id)| !is_too_large || !self.unseen.contains(id));
        for id in self.pinned.iter().map(|(_, id)| id).chain(unseen) {
            assert!(
                shown
                    .get(id.as_str())
                    .is_some_and(|text| !text.starts_with("[pruned")),
                "{id} is gone"
            );
        }
        let everything: std::collections::HashSet<&str> =
            shown.values().flat_map(|text| text.lines()).collect();
        for (id, _) in shown
            .iter()
            .filter(|(_, text)| !text.starts_with("[pruned"))
        {
            assert!(
                self.admitted[*id]
                    .lines()
                    .all(|line| everything.contains(line)),
                "a pointer of {id} leads nowhere"
            );
        }
        self.requests.push(format!("{view:?}"));
    }
}

/// Returns false if the run has to stop.
fn prepare(context: &mut ContextManager, copy: &mut ContextManager, played: &mut Played) -> bool {
    let mut edits = 0;
    let summarize = |policy: &Policy, entries| {
        policy.summary(entries, &"What happened. ".repeat(60), ResultId(0))
    };
    let copy_edit = |_: &Conversation, edit: &Edit| {
        edits += 1;
        if let Edit::Release { ids } = edit {
            played.pinned.retain(|(id, _)| !ids.contains(id));
        }
        assert!(edits < 50, "the ladder does not end");
        let stored: Edit =
            serde_json::from_value(serde_json::json!(edit)).expect("an edit reads back");
        copy.add(Input::Edit(stored))
            .expect("a stored edit applies");
    };
    let Some(stuck) = context
        .prepare(summarize, copy_edit)
        .expect("the policy's own edit applies")
    else {
        return true;
    };
    assert!(stuck.tokens > stuck.budget && !stuck.held.is_empty());
    false
}

/// With `rewinds`, the user goes back to an earlier message now and then.
fn play(seed: u64, steps: usize, rewinds: bool) -> Result<Played, coppice_context::HistoryError> {
    let mut random = Rng::with_seed(seed);
    let policy = Policy::new(
        [Mode::Cached, Mode::Eager, Mode::Off][seed as usize % 3],
        random.usize(3_000..20_000),
    );
    let policy = Policy {
        keep_last: random.usize(0..12),
        bound_reasoning: random.bool(),
        ..policy
    };
    // The copy is only ever folded, as a log is when it is read back.
    let mut context = ContextManager::new(policy, "");
    let mut copy = context.clone();
    let mut played = Played::default();
    // Each message's entry, and the calls before it.
    let mut messages: Vec<(usize, Vec<String>)> = Vec::new();
    for step in 0..steps {
        if step == 0 || random.u8(..10) == 0 {
            messages.retain(|(entry, _)| context.conversation().can_rewind_to(*entry));
            if rewinds && !messages.is_empty() && random.bool() {
                let (entry, earlier) = messages.swap_remove(random.usize(..messages.len()));
                let rewind = Input::Edit(Edit::Rewind { entry });
                context.add(rewind.clone()).and(copy.add(rewind))?;
                played.pinned.retain(|(_, call)| earlier.contains(call));
                played.unseen.clear();
                let is_later = |shown: &Shown| matches!(shown, Shown::Result { call_id, .. } if !earlier.iter().any(|it| it == call_id));
                assert!(!context.conversation().view().iter().any(is_later));
            }
            let calls = played.admitted.keys().cloned().collect();
            messages.push((context.conversation().next_entry(), calls));
            let message = Message::new(
                Role::User,
                if step == 0 {
                    "the task".into()
                } else {
                    text(&mut random, 10)
                },
            );
            context
                .add(Input::Message(message.clone()))
                .and(copy.add(Input::Message(message)))?;
        }
        if !prepare(&mut context, &mut copy, &mut played) {
            break;
        }
        let conversation = context.conversation();
        assert!(conversation.tokens() <= policy.budget(conversation));
        assert!(conversation.view() == copy.conversation().view());
        played.check(conversation);
        let call = |at| Call {
            id: format!("{step}.{at}"),
            name: "tool".into(),
            arguments: serde_json::json!({"text": text(&mut random.fork(), 20)}).to_string(),
        };
        let calls: Vec<Call> = (0..[1, 1, 2, 4, 0][step * 7 % 5]).map(call).collect();
        let reasoning = random.bool().then(|| Reasoning {
            origin: String::new(),
            data: step.into(),
            tokens: 30,
        });
        let reply = Reply {
            text: text(&mut random, 25),
            calls: calls.clone(),
            reasoning,
        };
        let reply = Input::Reply {
            reply,
            reported: None,
        };
        context.add(reply.clone()).and(copy.add(reply))?;
        played.unseen = calls.into_iter().map(|call| call.id).collect();
        for id in &played.unseen {
            let result = context.admit(result(&mut random, played.admitted.len() as u32 + 1));
            played
                .pinned
                .extend(result.info.pin.map(|_| (result.id, id.clone())));
            played.admitted.insert(id.clone(), result.text.clone());
            context
                .add(Input::Result(result.clone()))
                .and(copy.add(Input::Result(result)))?;
        }
    }
    Ok(played)
}

#[test]
fn calls_stay_paired_pins_survive_requests_fit_and_the_past_does_not_change() {
    let mut finished = 0;
    for seed in 0..CASES {
        println!("seed {seed}");
        let long = play(seed, 50, seed % 2 == 1).unwrap();
        let short = play(seed, 20, seed % 2 == 1).unwrap();
        assert!(long.requests.starts_with(&short.requests));
        finished += u64::from(long.requests.len() == 50);
    }
    assert_eq!(finished, CASES, "some runs came to a dead end");
}

#[test]
fn a_cut_fits_and_its_marks_name_exactly_the_lines_that_are_missing() {
    for seed in 0..CASES {
        let mut random = Rng::with_seed(seed);
        let original = text(&mut random, 300) + "error: it broke\n" + &text(&mut random, 300);
        let lines: Vec<&str> = original.lines().collect();
        let limit = random.usize(200..3_000);
        let shown = cut(&original, limit, ResultId(1));
        let restored = shown.lines().flat_map(|line| {
            let range = line
                .strip_prefix("[cut: lines ")
                .and_then(|mark| mark.split(' ').next()?.split_once('-'));
            range.map_or(vec![line], |(first, last)| {
                lines[first.parse::<usize>().unwrap() - 1..last.parse().unwrap()].to_vec()
            })
        });
        assert_eq!(restored.collect::<Vec<_>>(), lines, "seed {seed}");
        assert!(
            tokens::count(&shown) <= limit && shown.contains("error: it broke"),
            "seed {seed}"
        );
    }
}

#[test]
fn a_cut_of_one_long_line_uses_its_room() {
    let line: String = (0..5_000)
        .map(|field| format!("\"field{field}\": \"é\", "))
        .collect();
    let shown = cut(&line, 2_000, ResultId(1));
    assert!(
        (1_500..=2_000).contains(&tokens::count(&shown)),
        "{}",
        tokens::count(&shown)
    );
    assert!(
        shown.starts_with("\"field0\"")
            && shown.contains("field4999")
            && shown.contains(" bytes in lines 1-1 of 1;")
    );
}
