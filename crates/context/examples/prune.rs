//! Prunes another agent's messages. Run it with `cargo run --example prune`.

use coppice_context::{
    Call, Conversation, Decision, Kind, Message, Mode, Policy, Reply, ResultId, ResultInfo, Role, ToolResult,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (policy, mut conversation) = (Policy::new(Mode::Eager, 32_000), Conversation::new("your tool schemas"));
    conversation.push_message(Message::new(Role::User, "Find the slow query."))?;
    for number in 1..=6 {
        let call = Call { id: format!("call_{number}"), name: "view".into(), arguments: "{}".into() };
        conversation.push_reply(Reply { calls: vec![call], ..Reply::default() }, None)?;
        let info = ResultInfo { kind: Kind::Read, label: format!("view db{number}.py"), ..ResultInfo::default() };
        let text = (0..40).map(|line| format!("def query_{number}_{line}(): ...\n")).collect();
        let result = ToolResult { id: ResultId(number), info, text, ..ToolResult::default() };
        conversation.push_result(policy.admit(&conversation, result))?;
        // A real client also answers `Decision::Summarize`, and stops at `Decision::Stuck`.
        while let Decision::Edit(edit) = policy.next(&conversation) {
            conversation.apply(edit)?;
        }
    }
    conversation.view().iter().filter_map(|message| message.text().lines().next()).for_each(|line| println!("{line}"));
    Ok(())
}
