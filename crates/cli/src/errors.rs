//! The library's errors, warnings and endings, worded with the flags and commands that mend them.

use coppice_runtime::{Ending, Error, Limit, UsageError, Warning};

use crate::{exit::Exit, terminal};

/// Shows the error that a command ends with.
pub fn print(error: &anyhow::Error, as_event: bool) -> Exit {
    let exit = Exit::of_error(error);
    let reason = describe(error);
    terminal::warn(&format!("error: {reason}"));
    if as_event {
        terminal::print_json(
            &serde_json::json!({"event": "finished", "exit": exit.0, "reason": reason, "phases": []}),
        );
    }
    exit
}

pub fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(Error::Usage(error)) => usage(error),
        Some(error @ Error::UnknownResult(_)) => format!("{error}; /context lists the results"),
        _ => format!("{error:#}"),
    }
}

#[warn(clippy::wildcard_enum_match_arm)]
fn usage(error: &UsageError) -> String {
    match error {
        UsageError::NoModel => format!(
            "{error}. Pass --model PROVIDER/NAME or set AGENT_MODEL, with that provider's key: for example \
             --model anthropic/claude-sonnet-5-5 and ANTHROPIC_API_KEY. For your own server, pass \
             --base-url URL --model NAME. `agent demo` needs no model"
        ),
        UsageError::NoKey(_) => format!("{error}, or save one with `agent login`"),
        UsageError::UnknownPrice(_) => {
            format!(
                "{error}, so --max-cost cannot be enforced; run `agent update-prices`, or give it with --prices INPUT,OUTPUT"
            )
        }
        UsageError::UnknownSubagentPrice(_) => {
            format!(
                "{error}, so --max-cost cannot be enforced; run `agent update-prices`, or use --max-tokens"
            )
        }
        UsageError::CannotConstrain => "--tool-calls constrained needs --api chat".into(),
        UsageError::HomeFolder(root) => {
            format!(
                "{error}; start in a project's folder, or allow changes there with --allow-write {}",
                root.display()
            )
        }
        UsageError::NoSandbox(_) => {
            format!(
                "{error}; docs/security.md says how to get one, or use --sandbox off to run without one"
            )
        }
        UsageError::AddressWithheld => format!("{error}; give it again with --base-url"),
        UsageError::ForeignAddress(_) => {
            format!("{error}; if you trust it, give it with --base-url")
        }
        UsageError::MissingWork { .. } => {
            format!("{error}. Restore it, name another checkout with -C, or pass --force")
        }
        UsageError::EmptyCheck => "--verify is empty, and an empty check would always pass".into(),
        UsageError::UnknownPhase(_) => format!("{error}; `agent plan` lists them"),
        UsageError::NoRepository(root) => {
            format!(
                "--commit needs a git repository, and {} is not in one",
                root.display()
            )
        }
        UsageError::ReadOnlyCommit => "--commit cannot work under --sandbox read-only".into(),
        UsageError::NotRunning(_) => {
            format!("{error}; `agent resume -p TEXT` goes on with a message")
        }
        UsageError::NeverBegan => format!("{error}; start it again with `agent exec`"),
        UsageError::NoSingleHosts => format!("{error}; use --allow-network"),
        UsageError::CannotSign(_) => format!("{error}\nFix the signing, or leave out --commit."),
        UsageError::CannotIsolate => format!("{error}; use --jobs 1"),
        UsageError::NeedsConversation(_) => {
            format!(
                "{error}; unattended, `agent plan --write` drafts a plan and --sandbox read-only changes nothing"
            )
        }
        UsageError::Invalid(_)
        | UsageError::NoStartingCommit
        | UsageError::NothingToUndo
        | UsageError::NothingToRedo => error.to_string(),
        _ => error.to_string(),
    }
}

#[warn(clippy::wildcard_enum_match_arm)]
pub fn warning(warning: &Warning) -> String {
    match warning {
        Warning::Untrusted { .. } => format!("{warning} Read it, then run `agent trust`."),
        Warning::UnknownWindow(_) => {
            format!("{warning} --window sets it, and `agent update-prices` may find it.")
        }
        Warning::Constrained(_) => format!("{warning} --tool-calls auto tests it again."),
        Warning::Unread(_)
        | Warning::UnreadableRun(_)
        | Warning::TestsDenied(_)
        | Warning::PartlyHeld(_)
        | Warning::ChangesetsKept
        | Warning::NotRegistered(_)
        | Warning::Unsupported(_)
        | Warning::GlobMatchesNothing(_)
        | Warning::Upgraded => warning.to_string(),
        _ => warning.to_string(),
    }
}

pub fn ending(ending: &Ending) -> String {
    match ending {
        Ending::Limit(Limit::Steps(_)) => format!("{ending} (--max-steps)"),
        Ending::Limit(Limit::Cost { .. }) => format!("{ending} (--max-cost)"),
        Ending::Limit(Limit::Tokens(_)) => format!("{ending} (--max-tokens)"),
        Ending::Limit(Limit::Spread(_)) => format!("{ending} (--work-on)"),
        Ending::Limit(Limit::Time) => format!("{ending} (--max-time)"),
        Ending::Limit(Limit::Provider { .. }) => format!("{ending} (--patience)"),
        _ => ending.to_string(),
    }
}
