//! What a tool is.

use std::sync::Arc;

use coppice_context::{Call, ToolSpec};
use coppice_workspace::Workspace;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Normalized, Output, ToolContext, arguments, schema};

/// A call's arguments, before they are fitted to the schema.
pub type RawArguments = serde_json::Map<String, serde_json::Value>;

/// An output that tells the model what went wrong. A `String` converts into it.
pub type ToolError = Box<Output>;

/// What a tool's calls may do. This decides which conversations get the tool, and how it is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effects {
    /// It changes nothing, so its calls run side by side.
    Reads,
    /// It may change files or the world. A subagent that only reads lacks it.
    Writes,
    /// It may change files, but all that it does is confined, so a subagent that only reads gets it in a
    /// read-only sandbox.
    RunsCommands,
    /// It hands work to a subagent.
    Delegates,
    /// It asks the user, so only their own conversation has it.
    Asks,
    /// It reports a subagent's progress. Its whole effect is its line in the log.
    Reports,
    /// It reports what a reviewer has found, so only reviewers have it.
    Judges,
    /// It gives an opinion on which phases can run side by side.
    Advises,
    /// It asks for a phase's files to be put back, so only a further try at that phase has it.
    StartsOver,
}

impl Effects {
    /// Whether a call's whole effect is its line in the log.
    pub fn is_only_logged(self) -> bool {
        matches!(
            self,
            Self::Reports | Self::Judges | Self::Advises | Self::StartsOver
        )
    }
}

/// How a tool changes files, and so how its changes are told from anybody else's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangesBy {
    /// In any way. The whole tree is compared before and after each call.
    AnyMeans,
    /// Only at paths that it has from `Workspace::writable`.
    Paths,
    /// Only through commands that it starts in the workspace.
    Commands,
}

/// What a tool says of one of its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Nothing that makes a difference.
    None,
    /// It changes nothing.
    OnlyReads,
    /// It may destroy something.
    Destructive,
}

/// Something that a model can call.
pub trait Tool: Send + Sync + 'static {
    /// Its schema is derived from this type, and doc comments on the fields are shown to the model.
    type Arguments: DeserializeOwned + JsonSchema + Send;

    /// What the model calls it.
    const NAME: &'static str;
    /// When and how to use it.
    const DESCRIPTION: &'static str;
    /// What its calls may do.
    const EFFECTS: Effects;
    /// How they change files, if they do.
    const CHANGES_BY: ChangesBy = ChangesBy::AnyMeans;
    /// Whether it gives its diff and changes nothing, if [`ToolContext::is_preview`] says so.
    const HAS_PREVIEW: bool = false;
    /// What the user's rules, hooks and subagent files call it. The built-in tools have Claude
    /// Code's names here. A tool that says `Bash` is held to the rules about its `command` argument.
    const RULE_NAME: &'static str = Self::NAME;
    /// Whether its calls pass by the user's rules, hooks and mode. This is for a tool that only
    /// steers the run, or that no model is offered.
    const IS_EXEMPT: bool = false;

    /// Whether this call changes nothing, although others may. No mode asks about such a call.
    fn only_reads(_arguments: &Self::Arguments) -> bool {
        false
    }

    /// Rewrites arguments that other agents' tools have and this one can honour. The error says
    /// what is ambiguous.
    fn translate(_arguments: &mut RawArguments) -> Result<(), String> {
        Ok(())
    }

    /// Adds the arguments that the tool would otherwise choose by itself, so that rules and hooks see
    /// them.
    fn fill_in(
        _arguments: &mut RawArguments,
        _workspace: &Workspace,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Answers one call. The future is dropped if the user interrupts it.
    fn run(
        &self,
        arguments: Self::Arguments,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Output, ToolError>> + Send;
}

/// A tool without its types. Implement it directly only where the schema is not known until the
/// program runs.
pub trait DynTool: Send + Sync {
    /// How it is described to the model.
    fn spec(&self) -> &ToolSpec;

    /// What its calls may do.
    fn effects(&self) -> Effects;

    /// How they change files, if they do.
    fn changes_by(&self) -> ChangesBy {
        ChangesBy::AnyMeans
    }

    /// Whether it can give its diff without changing anything. See [`Tool::HAS_PREVIEW`].
    fn has_preview(&self) -> bool {
        false
    }

    /// What the user's rules, hooks and subagent files call it.
    fn rule_name(&self) -> &str {
        &self.spec().name
    }

    /// Whether its calls pass by the user's rules, hooks and mode.
    fn is_exempt(&self) -> bool {
        false
    }

    /// What it says of a call that has been normalized.
    fn hint(&self, _call: &Call) -> Hint {
        Hint::None
    }

    /// The call with its arguments as the schema has them. The error tells the model what is
    /// ambiguous.
    fn normalize(&self, call: &Call) -> Result<Normalized, String>;

    /// A normalized call with all that its tool would choose by itself. See [`Tool::fill_in`].
    fn filled_in<'a>(&'a self, call: &'a Call, _workspace: &'a Workspace) -> BoxFuture<'a, Call> {
        Box::pin(async { call.clone() })
    }

    /// Answers a call that has been normalized.
    fn call<'a>(
        &'a self,
        call: &'a Call,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Output, ToolError>>;
}

/// A tool in the form in which a [`Registry`](crate::Registry) holds it.
pub fn erase<T: Tool>(tool: T) -> Arc<dyn DynTool> {
    Arc::new(Erased {
        tool,
        spec: schema::spec::<T::Arguments>(T::NAME, T::DESCRIPTION),
    })
}

struct Erased<T> {
    tool: T,
    spec: ToolSpec,
}

impl<T: Tool> DynTool for Erased<T> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effects(&self) -> Effects {
        T::EFFECTS
    }

    fn changes_by(&self) -> ChangesBy {
        T::CHANGES_BY
    }

    fn has_preview(&self) -> bool {
        T::HAS_PREVIEW
    }

    fn rule_name(&self) -> &str {
        T::RULE_NAME
    }

    fn is_exempt(&self) -> bool {
        T::IS_EXEMPT
    }

    fn hint(&self, call: &Call) -> Hint {
        match schema::parse(call) {
            Ok(arguments) if T::only_reads(&arguments) => Hint::OnlyReads,
            _ => Hint::None,
        }
    }

    fn normalize(&self, call: &Call) -> Result<Normalized, String> {
        arguments::normalize(call, &self.spec, T::translate)
    }

    fn filled_in<'a>(&'a self, call: &'a Call, workspace: &'a Workspace) -> BoxFuture<'a, Call> {
        Box::pin(async move {
            let mut arguments: RawArguments =
                serde_json::from_str(&call.arguments).unwrap_or_default();
            T::fill_in(&mut arguments, workspace).await;
            Call {
                arguments: serde_json::Value::Object(arguments).to_string(),
                ..call.clone()
            }
        })
    }

    fn call<'a>(
        &'a self,
        call: &'a Call,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Output, ToolError>> {
        Box::pin(async move { self.tool.run(schema::parse(call)?, context).await })
    }
}
