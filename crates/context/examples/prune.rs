//! Prunes another agent's messages. Run it with `cargo run --example prune`.

use coppice_context::{
    Call, ContextManager, Input, Kind, Message, Mode, Policy, Reply, ResultId, ResultInfo, Role,
    ToolResult,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut context = ContextManager::new(Policy::new(Mode::Eager, 32_000), "your tool schemas");
    context.add(Input::Message(Message::new(
        Role::User,
        "Find the slow query.",
    )))?;
    for number in 1..=6 {
        let call = Call {
            id: format!("call_{number}"),
            name: "view".into(),
            arguments: "{}".into(),
        };
        let reply = Reply {
            calls: vec![call],
            ..Reply::default()
        };
        context.add(Input::Reply {
            reply,
            reported: None,
        })?;

        let info = ResultInfo {
            kind: Kind::Read,
            label: format!("view db{number}.py"),
            ..ResultInfo::default()
        };
        let text = (0..40)
            .map(|line| format!("def query_{number}_{line}(): ...\n"))
            .collect();
        let result = ToolResult {
            id: ResultId(number),
            info,
            text,
            ..ToolResult::default()
        };
        context.add(Input::Result(context.admit(result)))?;

        // A real client has its model write the summary.
        let summarize = |policy: &Policy, entries| policy.summary(entries, "So far.", ResultId(0));
        if let Some(stuck) = context.prepare(summarize, |_, _| {})? {
            return Err(stuck.into());
        }
    }
    for message in context.conversation().view() {
        println!("{}", message.text().lines().next().unwrap_or_default());
    }
    Ok(())
}
