//! Whether a call of the model may run: by the user's rules, their hooks, the mode and their word.

use coppice_context::{Kind, Pin, ResultId};
use coppice_sandbox::{Denial, Grant};
use coppice_tools::{ChangesBy, Directive, Hint, Output, OutputBudget, ToolState};
use tokio::task::JoinHandle;

use super::{Authority, Dispatcher, Invocation};
use crate::{
    PermissionRequest, Preview, Question, Result, WorkMode,
    permissions::{HookEvent, HookTrigger, RuleCall, Verdict},
    prompt,
    tracker::track,
};

impl Dispatcher {
    /// With nobody there, it is the mode that asks nothing.
    pub fn mode(&self) -> WorkMode {
        self.person
            .as_ref()
            .map_or(WorkMode::Auto, super::Person::mode)
    }

    pub(super) async fn run_if_permitted(
        &self,
        invocation: &Invocation,
        authority: Authority,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Result<Output> {
        if authority == Authority::User {
            let grants = vec![Grant::Everything];
            return self
                .run_with_approvals(invocation, grants, state, budget)
                .await;
        }
        let tool = &invocation.tool;
        let call = self.rule_call(invocation).await;
        let mode = if tool.is_exempt() {
            WorkMode::Auto
        } else {
            self.mode()
        };
        let mut verdicts = Vec::new();
        verdicts.extend(
            call.iter()
                .map(|it| self.permissions.by_rules(it, &self.workspace)),
        );
        verdicts.extend((!tool.is_exempt()).then(|| by_mode(invocation, mode, authority)));
        if let Some(call) = call.as_ref().filter(|_| denial(&verdicts).is_none()) {
            verdicts.extend(
                self.run_hooks(HookTrigger::BeforeCall(call), &invocation.transcript)
                    .await?,
            );
        }
        if let Some(why) = denial(&verdicts) {
            return Ok(Output {
                halt: halt(&verdicts),
                ..self.refusal(why)
            });
        }
        let mut grants = Vec::new();
        if let Some(reason) = question(&verdicts) {
            if let Some(refusal) = self.seek_consent(reason, invocation, state, budget).await {
                return Ok(refusal);
            }
            // To allow a command is not to allow it every file that a rule asks about.
            grants.extend(
                (invocation.tool.changes_by() != ChangesBy::Commands).then_some(Grant::Call),
            );
        }
        let only_reads = authority == Authority::ReadOnly || mode == WorkMode::Plan;
        let mut output = if invocation.may_change_files() && only_reads {
            self.run_read_only(invocation, state, budget).await
        } else {
            self.run_with_approvals(invocation, grants, state, budget)
                .await?
        };
        if let Some(Directive::Ask(question)) = &output.directive {
            output = self.put_question(budget.id, question.clone()).await;
        }
        if let Some(call) = call.as_ref().filter(|_| !output.info.failed) {
            verdicts.extend(
                self.run_hooks(
                    HookTrigger::AfterCall(call, output.whole()),
                    &invocation.transcript,
                )
                .await?,
            );
        }
        output.halt = halt(&verdicts);
        for verdict in &verdicts {
            if let Verdict::Replace(text) = verdict {
                // Nothing of the original is stored, so it cannot be recalled either.
                output = Output {
                    text: text.clone(),
                    full: None,
                    image: None,
                    diff: None,
                    ..output
                };
                state.forget(&self.workspace, &output.info.paths);
            }
        }
        for verdict in verdicts {
            if let Verdict::Remark(text) | Verdict::Deny(text) | Verdict::Halt(text) = verdict {
                output.add_remark(&format!("[hook: {text}]"));
            }
        }
        Ok(output)
    }

    /// The call as rules and hooks see it, if there are any and its tool is not exempt.
    async fn rule_call(&self, invocation: &Invocation) -> Option<RuleCall> {
        let Invocation { tool, .. } = invocation;
        if tool.is_exempt() || self.permissions.is_empty() {
            return None;
        }
        let workspace = &self.workspace;
        let call = tool.filled_in(invocation.call(), workspace).await;
        let locate = |path: &str| {
            workspace
                .locate(path)
                .unwrap_or_else(|_| workspace.folder.join(path))
        };
        Some(RuleCall::new(&**tool, &call, locate))
    }

    fn refusal(&self, why: &str) -> Output {
        Output {
            directive: Some(Directive::Refused),
            ..Output::failure(format!("Not run. {why}"))
        }
    }

    /// The call's result, unless the user lets it run. With nobody to ask, a question is a denial.
    async fn seek_consent(
        &self,
        reason: &str,
        invocation: &Invocation,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Option<Output> {
        let Some(person) = &self.person else {
            return Some(self.refusal(&format!("{reason}, and nobody is there to allow it.")));
        };
        let subject = invocation.subject();
        if person.standing_grants(&subject).contains(&Grant::Call) {
            return None;
        }
        let preview = match self.preview(invocation, state, budget).await {
            Ok(preview) => preview,
            // There is no point in asking about an edit that cannot be made.
            Err(failure) => return Some(*failure),
        };
        let request = PermissionRequest {
            call: budget.id,
            subject,
            denial: Denial::new(reason, Grant::Call),
            preview,
        };
        let is_refused = self.ask_permission(request).await.is_none();
        is_refused.then(|| self.refusal(&format!("{reason}, and the user did not allow it.")))
    }

    /// What an edit would change, or the arguments of a tool whose effect is not known.
    async fn preview(
        &self,
        invocation: &Invocation,
        state: &ToolState,
        budget: OutputBudget,
    ) -> std::result::Result<Option<Preview>, Box<Output>> {
        let (tool, call) = (&invocation.tool, invocation.call());
        if !tool.has_preview() {
            let is_opaque =
                tool.changes_by() == ChangesBy::AnyMeans && invocation.may_change_files();
            return Ok(is_opaque.then(|| Preview::Arguments(call.arguments.clone())));
        }
        let workspace = self.workspace.widened(&[Grant::Call]);
        let context = state.context(workspace, budget).for_preview();
        match tool.call(call, &context).await {
            Ok(output) => Ok(output.diff.map(Preview::Diff)),
            Err(failure) if failure.denial.is_some() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// What the user allows, if anything.
    pub(super) async fn ask_permission(&self, request: PermissionRequest) -> Option<Grant> {
        let person = self.person.as_ref()?;
        self.notify("permission_prompt", "Coppice needs your permission");
        person.permit(request).await
    }

    async fn put_question(&self, call: ResultId, question: Question) -> Output {
        self.notify("elicitation_dialog", "Coppice has a question");
        let reply = match &self.person {
            Some(person) => person.reply_to(call, question).await,
            None => None,
        };
        let Some(reply) = reply else {
            return Output::new(Kind::Other, prompt!("no-reply"));
        };
        let mut output = Output::new(Kind::Other, format!("The user says: {reply}"));
        // The user's words are never pruned.
        output.info.pin = Some(Pin::Kept);
        output
    }

    /// Starts the hooks that call the user back, if there are any. They need not be waited for.
    pub fn notify(&self, kind: &'static str, message: &str) -> Option<JoinHandle<()>> {
        if !self.permissions.listens_to(HookEvent::Notification) {
            return None;
        }
        let (permissions, workspace) = (self.permissions.clone(), self.workspace.clone());
        let (mode, events) = (self.mode(), self.events.clone());
        let message = workspace
            .secrets
            .mask(message.to_owned(), coppice_workspace::Source::Words);
        Some(tokio::spawn(async move {
            let trigger = HookTrigger::Notification {
                kind,
                message: &message,
            };
            permissions
                .by_hooks(trigger, "", mode, &workspace, &events)
                .await;
        }))
    }

    /// What a hook changes, as a formatter does, is the run's own change.
    pub async fn run_hooks(
        &self,
        trigger: HookTrigger<'_>,
        transcript: &str,
    ) -> Result<Vec<Verdict>> {
        if !self.permissions.has_hooks(trigger) {
            return Ok(Vec::new());
        }
        let workspace = self.workspace.for_hooks();
        let hooks =
            self.permissions
                .by_hooks(trigger, transcript, self.mode(), &workspace, &self.events);
        let tracker = self.tracker.as_ref();
        let (verdicts, put_back) = track(tracker, ChangesBy::Commands, &workspace, hooks).await?;
        put_back
            .into_iter()
            .for_each(|text| self.events.notice(text));
        Ok(verdicts)
    }
}

/// What the mode, and what a tool says of itself, make of a call.
fn by_mode(invocation: &Invocation, mode: WorkMode, authority: Authority) -> Verdict {
    let tool = &invocation.tool;
    let hint = tool.hint(invocation.call());
    if !invocation.may_change_files() || hint == Hint::OnlyReads {
        return Verdict::Allow;
    }
    let is_confined = tool.changes_by() == ChangesBy::Commands;
    match mode {
        WorkMode::Plan if !is_confined => Verdict::Deny("In plan mode you can only read.".into()),
        _ if hint == Hint::Destructive => {
            Verdict::Ask("Its server says that this tool is destructive".into())
        }
        WorkMode::Ask if authority != Authority::ReadOnly => Verdict::Ask("Ask mode is on".into()),
        _ => Verdict::Allow,
    }
}

fn denial(verdicts: &[Verdict]) -> Option<&str> {
    verdicts.iter().find_map(Verdict::denial)
}

fn question(verdicts: &[Verdict]) -> Option<&str> {
    verdicts.iter().find_map(|verdict| match verdict {
        Verdict::Ask(why) => Some(why.as_str()),
        _ => None,
    })
}

fn halt(verdicts: &[Verdict]) -> Option<String> {
    verdicts.iter().find_map(|verdict| match verdict {
        Verdict::Halt(why) => Some(format!("a hook ended the work: {why}")),
        _ => None,
    })
}
