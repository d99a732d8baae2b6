//! Commits some paths, and leaves what else the user has staged.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io,
    path::Path,
};

use coppice_sandbox::git_folders;

use super::{Git, staging};
use crate::{
    git::{GitCommand, sign},
    guard::Guard,
    tree::TreePath,
};

impl Git<'_> {
    /// Commits exactly these paths. What else is staged stays staged.
    pub async fn commit(&self, paths: &[String], message: &str) -> io::Result<()> {
        let mut paths = BTreeSet::from_iter(paths.iter().map(|path| TreePath::parse(path)));
        // A file that has become a folder goes when that folder's files are added.
        let folders = HashSet::<_>::from_iter(paths.iter().flat_map(TreePath::folders));
        let is_folder = |path: &TreePath| {
            self.0
                .root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|it| it.is_dir())
        };
        let is_replaced = |path: &TreePath| folders.contains(path) && is_folder(path);
        // A path below what is now a file or a link goes when that is added.
        let is_buried = |path: &TreePath| {
            path.folders().any(|it| {
                paths.contains(&it) && !is_folder(&it) && self.0.root.join(it).is_symlink()
            })
        };
        let stage = staging(paths.iter().filter(|it| !is_replaced(it) && !is_buried(it)));

        let folder = git_folders(&self.0.root).into_iter().next();
        let folder = folder.ok_or_else(|| io::Error::other("this is no git repository"))?;
        if ["MERGE_HEAD", "CHERRY_PICK_HEAD"]
            .iter()
            .any(|it| folder.join(it).exists())
        {
            return Err(io::Error::other("a merge or a cherry-pick is under way"));
        }
        // Staged first, so that after a kill the user's index is not behind the branch.
        self.run(stage.clone()).await?;
        let committed = self.commit_in_own_index(&folder, stage, message).await;
        if committed.is_ok() {
            // Hooks may have added files of their own.
            let options = [
                "--root",
                "--no-commit-id",
                "--name-only",
                "-r",
                "-z",
                "HEAD",
            ];
            let names = self
                .run(GitCommand::new(["diff-tree"]).args(options))
                .await?;
            paths.extend(names.split(|byte| *byte == 0).map(TreePath::from_bytes));
        }
        committed.and(self.unstage(&paths).await)?;

        if self.signs_outside() {
            let signed = self.unconfined(sign::sign_head).await;
            signed.map_err(|said| {
                io::Error::other(format!("The commit could not be signed: {said}"))
            })?;
        }
        Ok(())
    }

    /// This does what `git commit --only` does, which takes quadratic time for many paths.
    async fn commit_in_own_index(
        &self,
        folder: &Path,
        stage: GitCommand,
        message: &str,
    ) -> io::Result<()> {
        let scratch = tempfile::tempdir_in(self.0.temporary())?;
        let index = scratch.path().join("index");
        // From a copy of the real index, git knows which files it need not read again.
        let mut real = File::open(folder.join("index"))?;
        let mut copy = File::create_new(&index)?;
        io::copy(&mut real, &mut copy)?;
        copy.set_modified(real.metadata()?.modified()?)?;

        let in_own = |command: GitCommand| command.env("GIT_INDEX_FILE", &index);
        let reset = GitCommand::new(["read-tree", "--reset", &self.head_tree().await?]);
        self.run(in_own(reset)).await?;
        self.run(in_own(stage)).await?;

        let mut commit = in_own(GitCommand::new(["commit", "--quiet", "-m", message]));
        let identity = GitCommand::new(["var", "GIT_COMMITTER_IDENT"]);
        if self
            .run(identity.setting("user.useConfigOnly=true"))
            .await
            .is_err()
        {
            commit = commit.as_coppice();
        }
        // Hooks are commands too.
        let guard = Guard::against_writes(self.0)?;
        commit
            .confined(guard.launcher(), &self.0.temporary())
            .await
            .map(drop)
    }

    /// The id of the last commit's tree, or of the empty tree if there is no commit yet.
    async fn head_tree(&self) -> io::Result<String> {
        let head = GitCommand::new(["rev-parse", "--verify", "--quiet", "HEAD^{tree}"]);
        let empty = GitCommand::new(["hash-object", "-t", "tree", "--stdin"]);
        self.unconfined(|folder| head.text_in(folder).or_else(|_| empty.text_in(folder)))
            .await
    }

    /// Makes the user's index agree with the last commit at these paths.
    async fn unstage(&self, paths: &BTreeSet<TreePath>) -> io::Result<()> {
        let compare = [
            "diff-index",
            "--cached",
            "--no-renames",
            "-z",
            &self.head_tree().await?,
        ];
        let listing = self.run(GitCommand::new(compare)).await?;
        let fields = Vec::from_iter(listing.split(|byte| *byte == 0));
        let mut entries = Vec::new();
        for [versions, path] in fields.as_chunks().0 {
            // The commit's mode, the index's mode, the commit's id, and so on.
            let versions = Vec::from_iter(versions.split(|byte| b": ".contains(byte)));
            if let [_, mode, _, id, ..] = versions[..]
                && paths.contains(&TreePath::from_bytes(path))
            {
                entries.extend([mode, b" ", id, b"\t", path, b"\0"].concat());
            }
        }
        if !entries.is_empty() {
            let update = GitCommand::new(["update-index", "-z", "--index-info"]);
            self.run(update.input(entries)).await?;
        }
        Ok(())
    }

    /// Whether the user signs commits, which a command in the sandbox cannot.
    pub fn signs_outside(&self) -> bool {
        self.0.sandbox().is_some() && self.0.store.classifier.own().config().signs_commits
    }

    /// Finds out before the work whether it could be committed. The error has git's own words.
    pub async fn try_signing(&self) -> io::Result<()> {
        if !self.signs_outside() {
            return Ok(());
        }
        self.unconfined(sign::try_signing).await
    }
}
