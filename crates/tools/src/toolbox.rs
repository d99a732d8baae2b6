//! The table of tools, and what one conversation's calls share.

use std::{
    cell::OnceCell,
    io,
    path::PathBuf,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use coppice_context::{Call, ResultId, ToolSpec};
use coppice_sandbox::Grant;
use coppice_workspace::{Workspace, instructions::Skills};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::skill::{self, LoadSkill};

use crate::{
    Output, Servers,
    files::{self, Seen},
    memory,
    output::Attempt,
    process::{self, Jobs},
    schema::{self, parse, spec},
};

/// Finds the stored text behind a result's id or a handoff's name.
pub type Archive = Arc<dyn Fn(&str) -> Option<PathBuf> + Send + Sync>;

/// The id that a result will get, and how many tokens it may hold.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub id: ResultId,
    pub for_reading: usize,
    pub otherwise: usize,
}

/// What every conversation of a run works with.
pub struct Kit {
    pub workspace: Arc<Workspace>,
    pub skills: Skills,
    pub servers: Servers,
}

/// What a conversation's commands may do to the workspace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

/// Dropping it ends the conversation's background jobs.
pub struct Toolbox {
    kit: Rc<Kit>,
    archive: Archive,
    seen: Arc<Seen>,
    jobs: Jobs,
    access: Access,
    /// Where commands run under [`Access::ReadOnly`], from the first of them on.
    read_only: OnceCell<io::Result<Workspace>>,
}

/// What a file tool works with.
pub(crate) struct Desk {
    pub workspace: Arc<Workspace>,
    pub archive: Archive,
    pub seen: Arc<Seen>,
    pub room: Room,
    abandoned: Arc<AtomicBool>,
}

impl Desk {
    /// Whether the caller has stopped waiting, so that a long search can stop too.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }
}

struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

macro_rules! described {
    ($($name:literal: $arguments:ty),* $(,)?) => {
        vec![$(spec::<$arguments>($name, include_str!(concat!("../prompts/tools/", $name, ".md")))),*]
    };
}

impl Kit {
    pub fn new(workspace: Workspace, servers: Servers) -> Self {
        Self { skills: Skills::find(&workspace), workspace: workspace.into(), servers }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = described! {
            "read_file": files::ReadFile,
            "grep": files::Grep,
            "ls": files::Ls,
            "test": process::Test,
            "shell": process::Shell,
            "edit_file": files::EditFile,
            "write_file": files::WriteFile,
            "recall": memory::Recall,
            "note": memory::Note,
            "todo": memory::Todo,
        };
        if !self.skills.0.is_empty() {
            specs.extend(described! { "skill": LoadSkill });
        }
        specs.extend(self.servers.specs());
        specs
    }
}

impl Toolbox {
    pub fn new(kit: Rc<Kit>, archive: Archive, access: Access) -> Self {
        Self { kit, archive, seen: Arc::default(), jobs: Jobs::default(), access, read_only: OnceCell::new() }
    }

    /// Whether a tool changes nothing, so that its calls can run side by side.
    pub fn only_reads(name: &str) -> bool {
        matches!(name, "read_file" | "grep" | "ls" | "recall" | "note" | "todo" | "skill")
    }

    /// Runs a call with the limits widened by `grants`. Dropping the future stops it.
    pub async fn run(&self, call: &Call, room: Room, grants: &[Grant]) -> Output {
        let workspace = &self.kit.workspace.widened(grants);
        let attempt = async {
            match call.name.as_str() {
                "read_file" => self.at_desk(workspace, call, room, files::read_file).await,
                "grep" => self.at_desk(workspace, call, room, files::grep).await,
                "ls" => self.at_desk(workspace, call, room, files::ls).await,
                "edit_file" => self.at_desk(workspace, call, room, files::edit_file).await,
                "write_file" => self.at_desk(workspace, call, room, files::write_file).await,
                "recall" => self.at_desk(workspace, call, room, memory::recall).await,
                "note" => self.at_desk(workspace, call, room, memory::note).await,
                "todo" => Ok(memory::todo(parse(call)?)),
                "skill" => skill::load(&self.kit.skills, parse(call)?),
                "test" => process::test(workspace, &self.jobs, parse(call)?, room).await,
                "shell" if self.access == Access::ReadOnly => self.read_only_shell(call).await,
                "shell" => process::shell(workspace, &self.jobs, parse(call)?).await,
                _ => self.kit.servers.call(call).await,
            }
        };
        let mut output = attempt.await.unwrap_or_else(|failure| *failure);
        if output.info.label.is_empty() {
            output.info.label = schema::label(call);
        }
        // Tools that cut their output have masked it already. This covers the rest.
        let texts = [&mut output.text].into_iter().chain(&mut output.full).chain(&mut output.diff);
        texts.for_each(|text| workspace.secrets.mask_in_place(text));
        output
    }

    /// What a call had printed when its future was dropped.
    pub fn interrupted_output(&self, call: &Call) -> String {
        process::masked(&self.kit.workspace, &call.arguments, self.jobs.foreground.take())
    }

    /// Takes note that the model has replied, and so has received every result so far.
    pub fn replied(&self) {
        self.seen.replied();
    }

    /// Takes note that the model was not shown all that was read of these files.
    pub fn forget(&self, names: &[String]) {
        names.iter().filter_map(|name| self.kit.workspace.readable(name).ok()).for_each(|path| self.seen.forget(&path));
    }

    /// Runs a command whose failure counts as failing tests, such as a phase's check.
    pub async fn check(&self, command: &str, room: Room, grants: &[Grant]) -> Output {
        process::check(&self.kit.workspace.widened(grants), &self.jobs, command, room)
            .await
            .unwrap_or_else(|failure| *failure)
    }

    /// Nothing widens these limits, so a denial is not offered to the user.
    async fn read_only_shell(&self, call: &Call) -> Attempt {
        let workspace = self.read_only.get_or_init(|| self.kit.workspace.read_only()).as_ref();
        let workspace = workspace.map_err(|problem| {
            format!("Not run: there is no sandbox to keep it from changing files ({problem}). Use the other tools.")
        })?;
        let mut output = process::shell(workspace, &self.jobs, parse(call)?).await?;
        if let Some(denial) = output.denial.take() {
            output.text = output.text.replace(&denial.notice(), "[your commands can only read, and have no network]");
        }
        Ok(output)
    }

    async fn at_desk<A>(
        &self,
        workspace: &Arc<Workspace>,
        call: &Call,
        room: Room,
        tool: fn(&Desk, A) -> Attempt,
    ) -> Attempt
    where
        A: JsonSchema + DeserializeOwned + Send + 'static,
    {
        let (arguments, abandon) = (parse(call)?, Abandon(Arc::default()));
        let (workspace, archive, seen) = (workspace.clone(), self.archive.clone(), self.seen.clone());
        let desk = Desk { workspace, archive, seen, room, abandoned: abandon.0.clone() };
        let work = tokio::task::spawn_blocking(move || tool(&desk, arguments));
        work.await.map_err(|error| format!("The tool crashed: {error}"))?
    }
}
