//! What the runtime itself does with the user's checkout: its status, commits and patches.

mod commit;
mod patch;

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::Path,
};

pub use patch::Patch;

use crate::{
    autorun::has_name_of_data, generated::looks_generated, git::GitCommand, secrets::is_env_file,
    text, tree::TreePath, workspace::Workspace,
};

/// Git, in a workspace.
pub struct Git<'a>(pub &'a Workspace);

/// What `git status` says. Paths are from the git root, as [`TreePath`] displays them.
#[derive(Clone, Debug, Default)]
pub struct GitStatus {
    /// The branch that is checked out.
    pub branch: String,
    /// The commit that is checked out, unless there is none yet.
    pub commit: Option<String>,
    /// The paths with uncommitted changes.
    pub changed: Vec<String>,
    /// The changed paths that git does not track.
    pub untracked: HashSet<String>,
    /// The changed paths that are submodules, with changes that are not committed inside them.
    pub dirty_submodules: HashSet<String>,
}

impl GitStatus {
    /// Reads the output of `git status --porcelain=v2 --branch -z`.
    fn parse(listing: &[u8]) -> Self {
        let mut status = Self::default();
        for entry in listing.split(|byte| *byte == 0) {
            let entry = TreePath::from_bytes(entry).to_string();
            let field = |before: usize| {
                let rest = entry.splitn(before + 1, ' ').nth(before);
                rest.unwrap_or_default().to_owned()
            };
            match entry.split(' ').take(2).collect::<Vec<_>>()[..] {
                ["#", "branch.head"] => status.branch = field(2),
                ["#", "branch.oid"] => {
                    status.commit = Some(field(2)).filter(|commit| commit != "(initial)")
                }
                ["1", _] => {
                    status.changed.push(field(8));
                    // `S`, then whether it has a new commit, changed files and untracked ones.
                    if let [b'S', _, b'M', ..] | [b'S', _, _, b'U', ..] = field(2).as_bytes() {
                        status.dirty_submodules.insert(field(8));
                    }
                }
                ["u", _] => status.changed.push(field(10)),
                ["?", _] => {
                    status.changed.push(field(1));
                    status.untracked.insert(field(1));
                }
                _ => {}
            }
        }
        status.changed.sort();
        status.changed.dedup();
        status
    }

    /// Whether a changed path may go into a commit or a patch of ours.
    pub fn is_work(&self, root: &Path, path: &str) -> bool {
        let is_generated = || {
            let path = TreePath::parse(path);
            let mut folders = path.folders().chain([path.clone()]);
            folders.any(|folder| looks_generated(&root.join(folder)))
        };
        let is_byproduct = self.untracked.contains(path) && (is_scratch(path) || is_generated());
        !is_byproduct && !path.split('/').any(is_env_file)
    }
}

/// What a command's output was sent to, or a tool left behind. A test's own data is neither.
fn is_scratch(path: &str) -> bool {
    const ENDINGS: [&str; 7] = [".log", ".tmp", ".bak", ".orig", ".rej", ".pid", "nohup.out"];
    const DATA_FOLDERS: [&str; 5] = ["fixtures", "testdata", "test", "tests", "examples"];
    let is_hooks_data = path
        .split_once(".claude/")
        .is_some_and(|(_, inner)| has_name_of_data(inner.as_ref()) && !inner.starts_with("hooks/"));
    let is_output = ENDINGS.iter().any(|ending| path.ends_with(ending));
    is_hooks_data || (is_output && !path.split('/').any(|name| DATA_FOLDERS.contains(&name)))
}

/// The command that stages these paths as they are in the work tree, or their removal.
fn staging<'a>(paths: impl IntoIterator<Item = &'a TreePath>) -> GitCommand {
    let listing = paths.into_iter().flat_map(|path| [path.as_bytes(), b"\0"]);
    GitCommand::new([
        "update-index",
        "--add",
        "--remove",
        "--replace",
        "-z",
        "--stdin",
    ])
    .input(Vec::from_iter(listing).concat())
}

impl Git<'_> {
    /// Whether the workspace is a repository.
    pub fn is_repository(&self) -> bool {
        self.0.root.join(".git").exists()
    }

    /// Bytes that change whenever the branch does. Reading them is far cheaper than asking git.
    pub fn head_state(&self) -> Vec<u8> {
        let folder = coppice_sandbox::git_folders(&self.0.root)
            .into_iter()
            .next();
        let files = folder
            .iter()
            .flat_map(|folder| ["HEAD", "reftable/tables.list"].map(|name| folder.join(name)));
        files
            .flat_map(|file| text::read_bytes(&file, 1 << 20).unwrap_or_default())
            .collect()
    }

    async fn run(&self, command: GitCommand) -> io::Result<Vec<u8>> {
        command
            .confined(self.0.launcher(), &self.0.temporary())
            .await
    }

    /// Does work that runs git outside the sandbox, on a thread that may block. It is given the git
    /// folder.
    async fn unconfined<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folder = self.0.root.join(".git");
        tokio::task::spawn_blocking(move || work(&folder)).await?
    }

    /// The state of the checkout. The error has git's own words.
    pub async fn status(&self) -> io::Result<GitStatus> {
        let options = [
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "-z",
            "-uall",
        ];
        let command = GitCommand::new(["status", "--porcelain=v2"]).args(options);
        let listing = self.run(command.setting("core.fsmonitor=false")).await?;
        Ok(GitStatus::parse(&listing))
    }

    /// The newest commit that HEAD shares with `other`.
    pub async fn fork_point(&self, other: &str) -> io::Result<String> {
        let command = GitCommand::new(["merge-base", "--end-of-options", other, "HEAD"]);
        self.unconfined(|folder| command.text_in(folder)).await
    }

    /// The files that differ between the two ends of a range of commits.
    pub async fn files_in(&self, range: &str) -> io::Result<Vec<String>> {
        let options = ["--name-only", "--no-renames", "-z", "--end-of-options"];
        let listing = self
            .run(GitCommand::new(["diff"]).args(options).args([range, "--"]))
            .await?;
        let names = listing.split(|byte| *byte == 0).filter(|it| !it.is_empty());
        Ok(names
            .map(|it| TreePath::from_bytes(it).to_string())
            .collect())
    }

    /// Each file of the work tree that may differ from a commit, and whether that commit has it.
    /// Without a commit, they are all new.
    pub async fn changed_since(&self, commit: Option<&str>) -> io::Result<BTreeMap<String, bool>> {
        let status = self.status().await?;
        let mut files = BTreeMap::from_iter(status.changed.iter().map(|it| (it.clone(), false)));
        if let Some(commit) = commit {
            files.retain(|path, _| status.untracked.contains(path));
            let options = ["--name-status", "--no-renames", "-z", "--end-of-options"];
            let command = GitCommand::new(["diff-index"])
                .args(options)
                .args([commit, "--"]);
            let listing = self.run(command.setting("core.fsmonitor=false")).await?;
            let fields = Vec::from_iter(listing.split(|byte| *byte == 0));
            for [kind, path] in fields.as_chunks().0 {
                files.insert(TreePath::from_bytes(path).to_string(), *kind != b"A");
            }
        }
        files.retain(|path, _| status.is_work(&self.0.root, path));
        Ok(files)
    }

    /// The abbreviated id and the subject of each commit that HEAD has gained, oldest first. Those
    /// that a merge brought in are left out. There are none if git no longer knows `commit`.
    pub async fn commits_since(&self, commit: &str) -> Vec<(String, String)> {
        let options = [
            "--reverse",
            "--first-parent",
            "--format=%h %s",
            "--end-of-options",
        ];
        let log = GitCommand::new(["log"])
            .args(options)
            .args([format!("{commit}..HEAD")]);
        let listing = self
            .unconfined(|folder| log.text_in(folder))
            .await
            .unwrap_or_default();
        let commits = listing
            .lines()
            .map(|line| line.split_once(' ').unwrap_or((line, "")));
        commits
            .map(|(id, subject)| (id.into(), subject.into()))
            .collect()
    }

    /// The subjects of the latest commits, a line each, which show the project's convention. A
    /// repository with no commit has none.
    pub async fn latest_subjects(&self) -> String {
        let log = GitCommand::new(["log", "-5", "--no-merges", "--format=%<(100,trunc)%s"]);
        let subjects = self.unconfined(|folder| log.text_in(folder)).await;
        Vec::from_iter(subjects.unwrap_or_default().lines().map(str::trim_end)).join("\n")
    }
}
