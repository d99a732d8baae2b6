//! Tables of what comes next, after each kind of history.

use coppice_context::{
    Call, Message, Mode, POLICY_VERSION, Policy, ResultId, ResultInfo, Role, ToolResult, ToolSpec,
};
use coppice_journal::ConversationId;
use coppice_plan::{Assignment, PhaseId};
use coppice_provider::{Model, ModelInfo, ScriptedModel};

use super::*;
use crate::{
    JobKind,
    record::{Effect, Inheritance, Opening, PhaseOrder, Record, ResultRecord, Settings},
};

const MOST_STEPS: usize = 20;
const TEXT_CALL: &str = r#"<tool_call>{"name": "ls", "arguments": {"path": "."}}</tool_call>"#;

/// Something that happens in a conversation, in as few words as a table needs.
#[derive(Clone, Copy, Debug)]
enum Happening {
    Says(&'static str),
    IsCutOff,
    /// A call that has no result yet.
    Calls,
    /// A call, with a result that has this fingerprint.
    Gets(&'static str),
    IsDenied,
    Reports(Status),
    IsTold,
    UserSpeaks,
    CheckPasses,
    /// A check passes, and only a test has changed.
    BentCheckPasses,
    CheckFails,
    IsChallenged,
    Commits,
    IsConstrained,
}
use Happening::*;

fn phase(kind: JobKind, checks: &[&str], commit: Option<&str>) -> Purpose {
    let assignment = Assignment {
        follows: None,
        site: Default::default(),
        id: PhaseId(1),
        phase: 0,
        label: "1".into(),
        title: "Phase 1".into(),
        body: "Do it.".into(),
        attempt: 0,
        completes_phase: true,
    };
    let checks = checks.iter().map(|check| check.to_string()).collect();
    Purpose::Phase(PhaseOrder {
        wants_subject: false,
        has_earlier_work: false,
        finished: None,
        tries: Default::default(),
        assignment,
        kind,
        checks,
        commit: commit.map(Into::into),
    })
}

fn open(purpose: &Purpose, tool_calls: ToolCalls) -> ConversationState {
    let model = ModelInfo {
        tool_calls,
        ..ScriptedModel::new(32_000, []).info()
    };
    let parameters =
        serde_json::json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let opening = Opening {
        purpose: purpose.clone(),
        settings: Settings {
            policy_version: POLICY_VERSION,
            policy: Policy::new(Mode::Cached, 32_000),
            model,
        },
        inherited: Inheritance::default(),
        tools: vec![ToolSpec {
            name: "ls".into(),
            description: String::new(),
            parameters,
        }],
        messages: vec![
            Message::pinned(Role::System, "Work."),
            Message::pinned(Role::User, "Do it."),
        ],
        instructions: Vec::new(),
        branch: None,
        handoff: None,
    };
    ConversationState::open(ConversationId::default().child(1), opening).unwrap()
}

fn records(happening: Happening, id: ResultId) -> Vec<Record> {
    let reply = |text: &str, calls, cut_short| Record::Reply {
        reply: Reply {
            text: text.into(),
            calls,
            reasoning: None,
        },
        usage: None,
        cut_short,
    };
    let call = || {
        reply(
            "",
            vec![Call {
                id: id.to_string(),
                name: "ls".into(),
                arguments: "{}".into(),
            }],
            false,
        )
    };
    let result = |fingerprint: Option<&str>, effect| {
        Record::Result(ResultRecord {
            result: ToolResult {
                id,
                info: ResultInfo::default(),
                text: "text".into(),
                ..ToolResult::default()
            },
            stored: String::new(),
            text_is_stored: false,
            is_interrupted: None,
            halt: None,
            fingerprint: fingerprint.map(Into::into),
            effect,
        })
    };
    let message = |role| Message::new(role, "Mind this.");
    let check = |failure, only_changed| Record::Check {
        command: String::new(),
        kept: id,
        failure,
        denied: None,
        only_changed,
    };
    match happening {
        Says(text) => vec![reply(text, Vec::new(), false)],
        IsCutOff => vec![reply("As I was", Vec::new(), true)],
        Calls => vec![call()],
        Gets(fingerprint) => vec![call(), result(Some(fingerprint), None)],
        IsDenied => vec![
            call(),
            result(None, Some(Effect::Denied("the network".into()))),
        ],
        Reports(status) => vec![
            call(),
            result(None, Some(Effect::Finish(Finish::new(status, "So.")))),
        ],
        IsTold => vec![Record::Message {
            message: message(Role::Runtime),
            kept: None,
            told: None,
        }],
        UserSpeaks => vec![Record::Message {
            message: message(Role::User),
            kept: None,
            told: None,
        }],
        CheckPasses => vec![check(None, Vec::new())],
        BentCheckPasses => vec![check(None, vec!["test_a.py".into()])],
        CheckFails => vec![check(Some(message(Role::Runtime)), Vec::new())],
        IsChallenged => vec![Record::Challenge {
            message: message(Role::Runtime),
        }],
        Commits => vec![Record::Commit {
            message: "m".into(),
            paths: Vec::new(),
            left: Vec::new(),
            failure: None,
        }],
        IsConstrained => vec![Record::Constrained {
            reason: String::new(),
        }],
    }
}

#[track_caller]
fn assert_table(purpose: &Purpose, tool_calls: ToolCalls, table: &[(&[Happening], Action)]) {
    for (history, expected) in table {
        let mut state = open(purpose, tool_calls);
        for happening in *history {
            for record in records(*happening, state.next_id()) {
                state.apply(record).unwrap();
            }
        }
        assert_eq!(&state.next(MOST_STEPS), expected, "after {history:?}");
    }
}

fn close(status: Status, summary: &str) -> Action {
    Action::Close(Finish::new(status, summary))
}

#[test]
fn a_chat_returns_to_the_user() {
    let stop = |why: &str| Action::Stop(Ending::NeedsPerson(why.into()));
    let table: &[(&[_], _)] = &[
        (&[], Action::Request),
        (&[Calls], Action::RunCalls),
        (&[Gets("a")], Action::Request),
        (&[Says("Here.")], Action::Stop(Ending::Done)),
        (&[Says("Here."), UserSpeaks], Action::Request),
        (&[Says(" ")], stop("the model's reply was empty or cut off")),
        (&[IsCutOff], Action::Remind(prompt!("cut-short"))),
        (&[Says(TEXT_CALL)], Action::Remind(prompt!("text-call"))),
        (
            &[
                Says(TEXT_CALL),
                IsTold,
                Says(TEXT_CALL),
                IsTold,
                Says(TEXT_CALL),
            ],
            stop("the model keeps writing its tool calls as text, so none of them ran"),
        ),
        (&[Gets("a"); 3], Action::Remind(prompt!("repeating"))),
        (&[Gets("a"), Gets("b"), Gets("c")], Action::Request),
        (
            &[Gets("a"), Gets("a"), UserSpeaks, Gets("a")],
            Action::Request,
        ),
    ];
    assert_table(&Purpose::Chat { number: 1 }, ToolCalls::Native, table);
}

#[test]
fn a_phase_is_done_only_past_its_checks_and_its_commit() {
    const DONE: Happening = Reports(Status::Done);
    let check = |command: &str| Action::Check(command.into());
    let challenge = format!("{}\n\ntest_a.py", prompt!("only-checks-changed"));
    let table: &[(&[_], _)] = &[
        (&[DONE], check("first")),
        (&[DONE, CheckPasses], check("second")),
        (
            &[DONE, CheckPasses, CheckPasses],
            Action::Commit("Add it\n\nSo.".into()),
        ),
        (
            &[DONE, CheckPasses, CheckPasses, Commits],
            close(Status::Done, "So."),
        ),
        (&[DONE, CheckPasses, CheckFails], Action::Request),
        (&[DONE, CheckPasses, CheckFails, DONE], check("first")),
        (
            &[DONE, CheckFails, DONE, CheckFails, DONE, CheckFails],
            partial("It was stopped, since its checks kept failing."),
        ),
        (
            &[DONE, BentCheckPasses, CheckPasses],
            Action::Challenge(challenge),
        ),
        (
            &[DONE, BentCheckPasses, CheckPasses, IsChallenged],
            Action::Request,
        ),
        (
            &[
                DONE,
                BentCheckPasses,
                CheckPasses,
                IsChallenged,
                DONE,
                BentCheckPasses,
                CheckPasses,
            ],
            Action::Commit("Add it\n\nSo.".into()),
        ),
        (
            &[Reports(Status::BlockedPrereq)],
            close(Status::BlockedPrereq, "So."),
        ),
        (&[Says("All done.")], Action::Remind(prompt!("silent"))),
        (
            &[Says(""), IsTold, Says("")],
            partial("It stopped without calling `finish`."),
        ),
        (&[IsDenied; MOST_STEPS - 1], Action::Request),
        (
            &[IsDenied; MOST_STEPS],
            partial("It reached its step limit."),
        ),
    ];
    assert_table(
        &phase(JobKind::Plan, &["first", "second"], Some("Add it")),
        ToolCalls::Native,
        table,
    );
}

#[test]
fn a_single_task_may_end_with_an_answer() {
    let table: &[(&[_], _)] = &[
        (&[Says("Fixed.")], Action::Check("check".into())),
        (
            &[Says("Fixed."), CheckPasses],
            close(Status::Done, "Fixed."),
        ),
        (
            &[IsDenied, Says("I cannot.")],
            close(
                Status::BlockedPrereq,
                "The sandbox denied the network.\nI cannot.",
            ),
        ),
        (&[IsDenied; MOST_STEPS], Action::Request),
    ];
    assert_table(
        &phase(JobKind::Task, &["check"], None),
        ToolCalls::Native,
        table,
    );
}

#[test]
fn a_local_model_is_constrained_once_it_shows_the_need() {
    let table: &[(&[_], _)] = &[
        (
            &[Says(TEXT_CALL)],
            Action::Constrain("The model wrote a tool call as text"),
        ),
        (
            &[Says("Fixed.")],
            Action::Constrain("The model made no tool call"),
        ),
        (&[Says("Fixed."), IsConstrained], Action::Rebrief),
        (&[Gets("a"), Says("Fixed.")], close(Status::Done, "Fixed.")),
    ];
    assert_table(&phase(JobKind::Task, &[], None), ToolCalls::Auto, table);
    assert_table(
        &Purpose::Chat { number: 1 },
        ToolCalls::Constrained,
        &[(&[], Action::Rebrief)],
    );
}
