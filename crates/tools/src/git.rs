//! The runtime's own git calls. They run like any command, and so does whatever git starts.

use std::time::Duration;

use crate::{
    Workspace,
    process::{Ending, run},
};

/// Hooks can run a whole test suite.
const LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Git<'a>(pub &'a Workspace);

impl Git<'_> {
    pub fn is_repository(&self) -> bool {
        self.0.root.join(".git").exists()
    }

    /// Runs a script at the git root. The error is what it printed.
    async fn script(&self, script: &str) -> Result<Vec<u8>, String> {
        let script = format!("cd {} && export GIT_OPTIONAL_LOCKS=0 && {script}", quote(&self.0.root.to_string_lossy()));
        match run(self.0, &script, LIMIT).await.map_err(|error| error.to_string())? {
            (capture, Ending::Exit(0)) => Ok(capture.into_bytes()),
            (capture, ending) => Err(format!("{}\n[{ending}]", capture.into_text().trim_end())),
        }
    }

    /// Nothing outside a repository.
    pub async fn status(&self) -> Option<Status> {
        self.is_repository().then_some(())?;
        let command = "exec git -c core.fsmonitor=false status --porcelain=v2 --branch --no-ahead-behind --no-renames -z -uall 2>/dev/null";
        let listing = self.script(command).await.ok()?;
        let mut status = Status::default();
        for entry in String::from_utf8_lossy(&listing).split('\0') {
            let field = |before: usize| entry.splitn(before + 1, ' ').nth(before).unwrap_or_default().to_owned();
            match entry.split(' ').take(2).collect::<Vec<_>>()[..] {
                ["#", "branch.head"] => status.branch = field(2),
                ["#", "branch.oid"] => status.commit = Some(field(2)).filter(|commit| commit != "(initial)"),
                ["1", _] => status.changed.push(field(8)),
                ["u", _] => status.changed.push(field(10)),
                ["?", _] => status.changed.push(field(1)),
                _ => {}
            }
        }
        status.changed.sort();
        Some(status)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub branch: String,
    pub commit: Option<String>,
    /// Relative to the git root.
    pub changed: Vec<String>,
}

fn quote(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into()
}
