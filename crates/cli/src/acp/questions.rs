//! What the client is asked during a turn.

use agent_client_protocol::v1::schema::*;
use coppice_runtime::{Approval, Grant, Operation, PermissionRequest, Question, ResultId};
use serde_json::json;

use super::Connection;

/// `call` holds what the client is to show of it.
pub async fn permission(
    connection: Connection,
    session: SessionId,
    request: PermissionRequest,
    call: ToolCallUpdate,
) -> Operation {
    use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
    let grant = &request.denial.grant;
    let how = if *grant == Grant::Call {
        String::new()
    } else {
        format!(" {grant}")
    };
    let mut choices = vec![
        (
            "allow_once",
            format!("Run it{how}"),
            AllowOnce,
            Approval::Once,
        ),
        (
            "allow_always",
            "Allow this for the session".into(),
            AllowAlways,
            Approval::Always,
        ),
        ("reject_once", "Do not".into(), RejectOnce, Approval::No),
    ];
    if grant.is_for_one_address() {
        choices.insert(
            2,
            (
                "whole_network",
                "Run it with the whole network".into(),
                AllowOnce,
                Approval::WholeNetwork,
            ),
        );
    }
    let options = choices
        .iter()
        .map(|(id, name, kind, _)| PermissionOption::new(*id, name, *kind));
    let asked = RequestPermissionRequest::new(session, call, options.collect());
    let approval = match connection
        .send_request(asked)
        .block_task()
        .await
        .map(|it| it.outcome)
    {
        Ok(RequestPermissionOutcome::Cancelled) => return Operation::Cancel,
        Ok(RequestPermissionOutcome::Selected(chosen)) => choices
            .iter()
            .find(|it| *it.0 == *chosen.option_id.0)
            .map(|it| it.3),
        _ => None,
    };
    Operation::Answer {
        call: request.call,
        approval: approval.unwrap_or(Approval::No),
    }
}

/// Puts the model's question to a client that can show forms.
pub async fn form(
    connection: Connection,
    session: SessionId,
    call: ResultId,
    question: Question,
) -> Operation {
    let mut fields = json!({"answer": {"type": "string", "title": "In your own words"}});
    if !question.choices.is_empty() {
        fields["choice"] =
            json!({"type": "string", "title": "Or choose", "enum": question.choices});
    }
    let request = json!({
        "sessionId": session,
        "mode": "form",
        "message": question.text,
        "requestedSchema": {"type": "object", "properties": fields},
    });
    let filled = async {
        let request: CreateElicitationRequest = serde_json::from_value(request).ok()?;
        let answer = json!(connection.send_request(request).block_task().await.ok()?);
        let given = ["choice", "answer"].map(|field| answer["content"][field].as_str());
        let given: Vec<_> = given
            .into_iter()
            .flatten()
            .filter(|it| !it.is_empty())
            .collect();
        (!given.is_empty()).then(|| given.join(". "))
    };
    Operation::Reply {
        call,
        text: filled.await,
    }
}
