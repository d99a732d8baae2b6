//! What a tool works with.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use coppice_context::{Call, Kind, ResultId};
use coppice_sandbox::lock;
use coppice_workspace::{Masked, Source, Workspace, credential_files_in};

use crate::{ChangesBy, DynTool, Effects, Output, ToolError, files::Seen, process::Processes};

/// Finds the stored text behind a result's id or a handoff's name.
pub type Archive = Arc<dyn Fn(&str) -> Option<PathBuf> + Send + Sync>;

/// The id that a result will get, and how many tokens it may hold before it is cut.
#[derive(Clone, Copy, Debug)]
pub struct OutputBudget {
    /// The result's id.
    pub id: ResultId,
    /// For a file's text.
    pub for_reading: usize,
    /// For anything else.
    pub otherwise: usize,
}

/// What the calls of one conversation share. Dropping it ends their background commands.
pub struct ToolState {
    archive: Archive,
    seen: Arc<Seen>,
    processes: Arc<Processes>,
}

impl ToolState {
    /// The state of a conversation that has made no call.
    pub fn new(archive: Archive) -> Self {
        Self {
            archive,
            seen: Arc::default(),
            processes: Arc::default(),
        }
    }

    /// The context for one call.
    pub fn context(&self, workspace: Arc<Workspace>, budget: OutputBudget) -> ToolContext {
        ToolContext {
            workspace,
            budget,
            archive: self.archive.clone(),
            seen: self.seen.clone(),
            processes: self.processes.clone(),
            abandoned: Arc::default(),
            is_preview: false,
        }
    }

    /// Takes note that the model has replied, and so has received every result so far.
    pub fn replied(&self) {
        self.seen.replied();
    }

    /// Takes note that the model was not shown all that was read of these files.
    pub fn forget(&self, workspace: &Workspace, names: &[String]) {
        for path in names
            .iter()
            .filter_map(|name| workspace.readable(name).ok())
        {
            self.seen.forget(&path);
        }
    }

    /// Forgets what the model has been shown of every file.
    pub fn forget_all(&mut self) {
        self.seen = Arc::default();
    }

    /// Masks what a call has given back, whether or not its tool has thought of secrets.
    pub fn mask(
        &self,
        workspace: &Workspace,
        tool: &dyn DynTool,
        call: &Call,
        mut output: Output,
    ) -> Masked<Output> {
        let secrets = &workspace.secrets;
        let done = lock(&self.processes.masked_output).take();
        // An ordinary file may share a line with a credential file, and must be shown as it is.
        let shows_file = matches!(output.info.kind, Kind::Read | Kind::Search | Kind::Recall)
            || tool.changes_by() == ChangesBy::Paths;
        // The workspace reads the credential files whenever a tool asks it for a path.
        let is_report = matches!(tool.effects(), Effects::Reports | Effects::Delegates);
        if done.is_none() && !shows_file && !is_report {
            learn_secrets(workspace, &call.arguments);
        }
        let names = output.info.paths.join(" ");
        let mask_diff = |diff: String| secrets.mask(diff, Source::Output(&names)).into_inner();
        output.diff = output.diff.map(mask_diff);
        let path = output.info.paths.first().map_or("", String::as_str);
        let path = workspace.folder.join(path);
        let source = if shows_file {
            Source::File(&path)
        } else {
            Source::Output(&call.arguments)
        };
        secrets.mask_after(done.as_ref(), output, source)
    }

    /// The end of what the running command has printed, without secrets.
    pub fn recent_output(&self, workspace: &Workspace, call: &Call) -> String {
        const BYTES: usize = 8_000;
        mask_printed(workspace, call, self.processes.foreground.last_lines(BYTES))
    }

    /// What a call had printed when its future was dropped, without secrets.
    pub fn interrupted_output(&self, workspace: &Workspace, call: &Call) -> String {
        mask_printed(
            workspace,
            call,
            self.processes.foreground.take().into_text(),
        )
    }
}

fn mask_printed(workspace: &Workspace, call: &Call, printed: String) -> String {
    learn_secrets(workspace, &call.arguments);
    let source = Source::Output(&call.arguments);
    workspace.secrets.mask(printed, source).into_inner()
}

/// Reads the credential files again, with those that a command names, since it may have just
/// written one.
pub(crate) fn learn_secrets(workspace: &Workspace, command: &str) {
    let named = credential_files_in(command).map(|word| workspace.folder.join(word));
    workspace.secrets.refresh(named);
}

/// What one call works with.
#[derive(Clone)]
pub struct ToolContext {
    /// Where it works. Reach files through [`Workspace::readable`] and [`Workspace::writable`],
    /// which hold them to the user's limits.
    pub workspace: Arc<Workspace>,
    /// The room for its result.
    pub budget: OutputBudget,
    pub(crate) archive: Archive,
    pub(crate) seen: Arc<Seen>,
    pub(crate) processes: Arc<Processes>,
    abandoned: Arc<AtomicBool>,
    is_preview: bool,
}

impl ToolContext {
    /// The context for a call that only shows what it would change.
    #[must_use]
    pub fn for_preview(self) -> Self {
        Self {
            is_preview: true,
            ..self
        }
    }

    /// Whether the call must change nothing, and only give its diff.
    pub fn is_preview(&self) -> bool {
        self.is_preview
    }

    /// Runs work that blocks, such as reading files, on a thread of its own.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let context = Self {
            abandoned: Arc::default(),
            ..self.clone()
        };
        let _abandon = AbandonOnDrop(context.abandoned.clone());
        let outcome = tokio::task::spawn_blocking(move || work(&context)).await;
        outcome.map_err(|error| format!("The tool crashed: {error}"))?
    }

    /// Whether the caller has stopped waiting, so that long [blocking](Self::blocking) work can
    /// stop too.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }
}

struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
