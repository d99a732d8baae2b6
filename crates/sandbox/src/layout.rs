//! The limits as lists of real paths. The sandbox enforces them on commands, and the file tools
//! check the same lists.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Home, Level, Limits, Network, Sandbox, TmpView, paths::real_path, tmp::TMP};

/// Under the home folder, unless absolute. They stay hidden when a folder above them is shown.
pub const CREDENTIAL_STORES: &str = "
    .aws .azure .cache/huggingface/stored_tokens .cache/huggingface/token .cargo/credentials
    .cargo/credentials.toml .claude/.credentials.json .codex/auth.json .config/gcloud .config/gh
    .config/git/credentials .config/glab-cli .docker/config.json .dotnet/corefx/cryptography
    .gem/credentials .git-credentials .gnupg .ivy2/.credentials .julia/logs .kube
    .local/share/gem/credentials .local/share/keyrings .local/share/uv/credentials .netrc
    .password-store .pgpass .pypirc .sbt/.credentials .ssh .terraform.d/credentials.tfrc.json
    .vault-token Library/Keychains /etc/shadow /run/secrets
";

/// What git obeys in its own folder, and has no reason to change. Its settings are vetted instead.
const GIT_CONTROLS: [&str; 2] = ["hooks", "commondir"];

/// Programs write in these whatever `TMPDIR` says. Only namespaces give a run its own.
const SHARED_FOLDERS: [&str; 2] = [TMP, "/dev/shm"];

/// What a command may do, as real paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Where it may write.
    pub writable: Vec<PathBuf>,
    /// The machine's temporary folders, if it writes there for want of its own.
    pub shared: Vec<PathBuf>,
    /// The exceptions within those.
    pub read_only: Vec<PathBuf>,
    /// What it may not even read.
    pub hidden: Vec<PathBuf>,
    /// What it may list, and neither read nor change.
    pub masked: Vec<PathBuf>,
    /// The home folder, unless all of it is shown.
    pub home: Option<Home>,
    /// `/tmp`, unless it is the real one.
    pub tmp: Option<TmpView>,
    /// The workspace, if what is written there is thrown away when the command ends.
    pub throwaway: Option<PathBuf>,
    /// What it may reach.
    pub network: Network,
}

fn real_paths(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths
        .into_iter()
        .filter_map(|path| real_path(&path).ok())
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

impl Layout {
    pub(crate) fn new(
        root: &Path,
        limits: &Limits,
        sandbox: &Sandbox,
        caches: Vec<PathBuf>,
    ) -> Self {
        let git_folders = git_folders(root);
        let mut project = vec![root.to_owned()];
        project.extend(
            git_folders
                .iter()
                .filter(|folder| !folder.starts_with(root))
                .cloned(),
        );
        let mut writable = [limits.writable.clone(), caches].concat();
        writable.extend([sandbox.temporary(), sandbox.private_tmp()].map(Into::into));
        if limits.level != Level::ReadOnly {
            writable.extend(project.clone());
        }
        let writable = real_paths(writable);
        let readable = real_paths([limits.readable.clone(), project, writable.clone()].concat());

        let mut read_only = limits.protected.clone();
        if sandbox.guards_inside() {
            read_only.extend(Some(root.join(".git")).filter(|link| link.is_file()));
            for folder in &git_folders {
                git_controls(folder, &mut read_only);
            }
        }
        let mut read_only = real_paths(read_only);
        // Naming a path itself lifts its protection; naming a folder above it does not.
        read_only.retain(|path| !writable.contains(path));
        read_only.extend(limits.frozen.iter().cloned());

        let mut home = sandbox
            .home
            .clone()
            .filter(|home| within(&readable, &home.folder).is_none());
        if let Some(home) = &mut home {
            // Paths are shown as they were named, since a link on the way must be there too.
            let named = limits.readable.iter().chain(&limits.writable);
            named.chain(&readable).for_each(|path| home.show(path));
        }
        let mut hidden = real_paths(credential_stores(limits));
        let dotfiles = sandbox.dotfiles.iter().cloned();
        hidden.extend(dotfiles.filter(|path| within(&readable, path).is_none()));
        hidden.retain(|path| !readable.iter().any(|allowed| allowed.starts_with(path)));

        let has_own_tmp = sandbox.has_namespaces() && within(&readable, TMP.as_ref()).is_none();
        let tmp = has_own_tmp.then(|| {
            readable.iter().for_each(|path| sandbox.tmp.admit(path));
            sandbox.tmp.view()
        });
        let guarded = hidden.iter().chain(&read_only).map(PathBuf::as_path);
        let guarded = guarded.chain(home.iter().map(|home| &*home.folder));
        let guarded = Vec::from_iter(guarded.chain([root]));
        let mut shared = Vec::from(SHARED_FOLDERS.map(PathBuf::from));
        shared.retain(|it| {
            !sandbox.guards_inside() && !guarded.iter().any(|path| path.starts_with(it))
        });
        Self {
            writable,
            shared,
            read_only,
            hidden,
            masked: limits.masked.clone(),
            home,
            tmp,
            throwaway: None,
            network: limits.network.clone(),
        }
    }

    /// Where a path that a command uses is, seen from outside the sandbox.
    pub fn outside(&self, path: &Path) -> PathBuf {
        self.tmp
            .as_ref()
            .map_or(path.into(), |tmp| tmp.outside(path))
    }

    /// Forgets the hidden paths that a walk from `start` cannot meet.
    pub fn below(mut self, start: &Path) -> Self {
        self.hidden.retain(|path| path.starts_with(start));
        self.home = self.home.filter(|home| home.folder.starts_with(start));
        self
    }

    /// `/proc` shows every process's environment, and is a way round every mount.
    pub fn hides(&self, path: &Path) -> bool {
        crate::paths::below("/proc".as_ref(), path).is_some()
            || within(&self.hidden, path).is_some()
            || self.home.as_ref().is_some_and(|home| home.hides(path))
    }

    /// The path that would have to be allowed for `path` to be written, if it cannot be.
    pub fn bars<'a>(&'a self, path: &'a Path) -> Option<&'a Path> {
        let guarded = within(&self.hidden, path).or_else(|| within(&self.read_only, path));
        let around = within(&self.writable, path).or_else(|| within(&self.shared, path));
        guarded.or(around.is_none().then_some(path))
    }

    /// The path that [`Self::bars`] gives, or the nearest folder above it that exists, since only
    /// that can be mounted.
    pub(crate) fn barrier(&self, path: &Path) -> Option<PathBuf> {
        let existing = self.bars(path)?.ancestors().find(|path| path.exists());
        existing.map(Into::into)
    }
}

fn credential_stores(limits: &Limits) -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let mut stores: Vec<PathBuf> = CREDENTIAL_STORES
        .split_whitespace()
        .map(|store| home.join(store))
        .collect();
    stores.extend(limits.hidden.iter().cloned());
    // Its login can publish, and is of no use to a command that reaches no registry.
    let npmrc = home.join(".npmrc");
    let holds_login = |text: String| text.contains("_auth") || text.contains("_password");
    if limits.network.is_closed() && fs::read_to_string(&npmrc).is_ok_and(holds_login) {
        stores.push(npmrc);
    }
    stores
}

pub(super) fn within<'a>(folders: &'a [PathBuf], path: &Path) -> Option<&'a Path> {
    folders
        .iter()
        .map(PathBuf::as_path)
        .find(|folder| crate::paths::below(folder, path).is_some())
}

/// The repository's own folder and, for a worktree, the one that it shares.
pub fn git_folders(root: &Path) -> Vec<PathBuf> {
    let follow = |file: &Path| {
        let text = fs::read_to_string(file).ok()?;
        file.with_file_name("")
            .join(text.trim().trim_start_matches("gitdir: "))
            .canonicalize()
            .ok()
    };
    let own = follow(&root.join(".git")).unwrap_or(root.join(".git"));
    // Only the real thing counts, or a planted link would make any folder writable.
    let shared =
        follow(&own.join("commondir")).filter(|shared| own.starts_with(shared.join("worktrees")));
    [own]
        .into_iter()
        .chain(shared)
        .filter(|folder| folder.join("HEAD").is_file())
        .collect()
}

fn git_controls(folder: &Path, into: &mut Vec<PathBuf>) {
    if folder.join("config").is_file() {
        // What does not exist cannot be mounted read-only.
        fs::create_dir(folder.join("hooks")).ok();
    }
    into.extend(GIT_CONTROLS.map(|name| folder.join(name)));
    module_controls(&folder.join("modules"), into);
}

/// A submodule's name can have slashes, so its repository may be at any depth.
fn module_controls(folder: &Path, into: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        if entry.path().join("HEAD").is_file() {
            git_controls(&entry.path(), into);
        } else {
            module_controls(&entry.path(), into);
        }
    }
}
