//! The checkout's changes as a patch or a bundle of commits, and a checkout made from a patch.

use std::{collections::BTreeSet, ffi::OsStr, fs, io, path::Path};

use super::{Git, GitStatus, staging};
use crate::{git::GitCommand, text, tree::TreePath};

/// Changes in the form that `git apply` takes.
pub struct Patch {
    /// The patch itself.
    pub bytes: Vec<u8>,
    /// The files that are left out, because their changes or the lines around them hold a secret.
    pub withheld: Vec<String>,
    /// The submodules and nested repositories that have changed. A patch cannot carry their work.
    pub submodules: Vec<String>,
}

/// Splits a patch into one for each file.
fn by_file(patch: &[u8]) -> Vec<&[u8]> {
    let starts = memchr::memmem::find_iter(patch, b"\ndiff --git ").map(|at| at + 1);
    let bounds = Vec::from_iter([0].into_iter().chain(starts).chain([patch.len()]));
    bounds
        .windows(2)
        .map(|file| &patch[file[0]..file[1]])
        .collect()
}

fn name_in(file: &[u8]) -> String {
    let header = String::from_utf8_lossy(file.split(|byte| *byte == b'\n').next().unwrap_or(file));
    let name = header.rsplit_once(" b/").map(|(_, name)| name);
    name.unwrap_or("a file").into()
}

fn is_submodule(file: &[u8]) -> bool {
    let mut header = file.split(|byte| *byte == b'\n').take(2);
    header.any(|line| line.ends_with(b" 160000"))
}

impl Git<'_> {
    /// The work tree's difference from a commit, without `.env` files, dependency folders or
    /// secrets.
    pub async fn patch(&self, base: &str, status: &GitStatus) -> io::Result<Patch> {
        let work = status
            .changed
            .iter()
            .filter(|it| status.is_work(&self.0.root, it));
        let (nested, files): (Vec<_>, Vec<_>) = work.partition(|path| path.ends_with('/'));
        let files = Vec::from_iter(files.into_iter().map(|path| TreePath::parse(path)));
        let size = |path| {
            self.0
                .root
                .join(path)
                .symlink_metadata()
                .map_or(0, |it| it.len())
        };
        if files.iter().map(size).sum::<u64>() > text::LARGEST_FILE {
            return Err(io::Error::other("the changed files are over 32 MiB"));
        }
        let patch = self.diff_from(base, &files, "--binary").await?;
        // A binary patch is compressed, so its secrets show only in a diff that is forced to be text.
        let mut as_text = Vec::new();
        if memchr::memmem::find(&patch, b"\nGIT binary patch\n").is_some() {
            as_text = self.diff_from(base, &files, "--text").await?;
        }

        // A masked patch would not apply, or would write the mask into a file.
        self.0.secrets.refresh(std::iter::empty());
        let mut texts = by_file(&as_text)
            .into_iter()
            .filter(|text| !text.is_empty());
        let has_secret = |file: &&[u8]| self.0.secrets.are_in(texts.next().unwrap_or(file));
        let (secret, plain): (Vec<_>, Vec<_>) = by_file(&patch).into_iter().partition(has_secret);
        let moved = plain
            .iter()
            .copied()
            .filter(|file| is_submodule(file))
            .map(name_in);
        let mut submodules = BTreeSet::from_iter(moved);
        submodules.extend(nested.into_iter().chain(&status.dirty_submodules).cloned());
        Ok(Patch {
            bytes: plain.concat(),
            withheld: secret.into_iter().map(name_in).collect(),
            submodules: submodules.into_iter().collect(),
        })
    }

    /// The commits that HEAD has gained since `base`, as a git bundle, if there are any. It is an
    /// error if one of them holds a secret, since no part of a commit can be left out.
    pub async fn bundle(&self, base: &str) -> io::Result<Option<Vec<u8>>> {
        let range = format!("{base}..HEAD");
        let options = [
            "--patch",
            "--text",
            "--unified=0",
            "--no-ext-diff",
            "--no-textconv",
        ];
        let log =
            GitCommand::new(["log", "--diff-merges=first-parent", "--format=%B%n"]).args(options);
        let log = log.args(["--end-of-options", &range]);
        let history = self.unconfined(|folder| log.output_in(folder)).await?;
        if history.is_empty() {
            return Ok(None);
        }
        // A removed line was in the history before.
        let lines = history.split_inclusive(|byte| *byte == b'\n');
        let added = Vec::from_iter(lines.filter(|line| !line.starts_with(b"-"))).concat();
        self.0.secrets.refresh(std::iter::empty());
        if self.0.secrets.are_in(&added) {
            return Err(io::Error::other("a commit holds a secret"));
        }
        let bundle = GitCommand::new(["bundle", "create", "--quiet", "-", &range]);
        self.unconfined(|folder| bundle.output_in(folder).map(Some))
            .await
    }

    /// It uses an index and an object folder of its own, so it leaves nothing in the repository.
    async fn diff_from(&self, base: &str, files: &[TreePath], form: &str) -> io::Result<Vec<u8>> {
        let scratch = tempfile::tempdir_in(self.0.temporary())?;
        fs::create_dir(scratch.path().join("objects"))?;
        let objects = self.run(GitCommand::path_of("objects")).await?;
        let objects = TreePath::from_bytes(objects.trim_ascii_end());
        let run = |command: GitCommand| {
            let command = command
                .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects.as_os_str())
                .env("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"))
                .env("GIT_INDEX_FILE", scratch.path().join("index"));
            self.run(command)
        };
        run(GitCommand::new(["read-tree", "HEAD"])).await?;
        run(staging(files)).await?;
        run(GitCommand::new([
            "diff-index",
            "--cached",
            "--patch",
            form,
            "--end-of-options",
            base,
        ]))
        .await
    }

    /// Fills this empty workspace with a commit of the repository at `source`, and a patch on top.
    pub async fn check_out(
        &self,
        source: &Path,
        commit: &str,
        branch: Option<&str>,
        patch: &[u8],
    ) -> io::Result<()> {
        let clone = GitCommand::new(["clone", "--quiet", "--shared", "--no-checkout", "--"]);
        self.run(clone.args([source.as_os_str(), OsStr::new(".")]))
            .await?;
        let checkout = GitCommand::new(["checkout", "--quiet"]);
        let checkout = match branch.filter(|branch| !branch.starts_with('(')) {
            Some(branch) => checkout.args(["-B", branch]),
            None => checkout.args(["--detach"]),
        };
        self.run(checkout.args([commit, "--"])).await?;
        if !patch.is_empty() {
            self.run(GitCommand::new(["apply"]).input(patch)).await?;
        }
        Ok(())
    }
}
