//! The runtime's own git calls. Those that can start a hook or a filter are confined like any
//! command.

pub(crate) mod config;
pub(crate) mod metadata;
pub(crate) mod plumbing;
pub(crate) mod refs;
pub(crate) mod repository;
mod sign;

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
    time::Duration,
};

use coppice_sandbox::{ExitReason, quote};

use crate::{Workspace, protect::Guard, secrets::is_env_file, sight::looks_generated, text};

/// Hooks can run a whole test suite.
const LIMIT: Duration = Duration::from_secs(30 * 60);

/// Git, in a workspace.
pub struct Git<'a>(pub &'a Workspace);

/// What `git status` says.
#[derive(Clone, Debug, Default)]
pub struct GitStatus {
    /// The branch that is checked out.
    pub branch: String,
    /// The commit that is checked out, unless there is none yet.
    pub commit: Option<String>,
    /// Relative to the git root.
    pub changed: Vec<String>,
    /// Those of them that git does not track.
    pub untracked: HashSet<String>,
    /// Those that are submodules, with changes that are not committed inside them.
    pub dirty_submodules: HashSet<String>,
}

impl GitStatus {
    /// Whether a changed path may go into a commit or a patch of ours.
    pub fn is_work(&self, root: &Path, path: &str) -> bool {
        let mut folders = Path::new(path)
            .ancestors()
            .filter(|it| it.file_name().is_some());
        let is_byproduct = self.untracked.contains(path)
            && (is_scratch(path) || folders.any(|it| looks_generated(&root.join(it))));
        !is_byproduct && !path.split('/').any(is_env_file)
    }
}

/// What a command's output was sent to, or a tool left behind. A test's own data is neither.
fn is_scratch(path: &str) -> bool {
    const ENDINGS: [&str; 7] = [".log", ".tmp", ".bak", ".orig", ".rej", ".pid", "nohup.out"];
    const DATA_FOLDERS: [&str; 5] = ["fixtures", "testdata", "test", "tests", "examples"];
    ENDINGS.iter().any(|ending| path.ends_with(ending))
        && !path.split('/').any(|name| DATA_FOLDERS.contains(&name))
}

/// Changes in the form that `git apply` takes.
pub struct Patch {
    /// The patch itself.
    pub bytes: Vec<u8>,
    /// The files that are left out, because their changes or the lines around them hold a secret.
    pub withheld: Vec<String>,
    /// The submodules and nested repositories that have changed. A patch cannot carry their work.
    pub submodules: Vec<String>,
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

    /// Brings the index's times up to date. If that fails, git only has more to read later.
    pub(crate) async fn refresh_index(&self) {
        self.script("git update-index -q --refresh --force-write-index")
            .await
            .ok();
    }

    /// Runs a script at the git root. The error is what it printed.
    async fn script(&self, script: &str) -> Result<Vec<u8>, String> {
        let script = format!(
            "cd {} && export GIT_OPTIONAL_LOCKS=0 && {script}",
            quote_path(&self.0.root)
        );
        match self
            .0
            .launcher()
            .run(&script, LIMIT)
            .await
            .map_err(|error| error.to_string())?
        {
            (capture, ExitReason::Exit(0)) => Ok(capture.into_bytes()),
            (capture, ending) => Err(format!(
                "{}\n[{ending}]",
                self.0
                    .secrets
                    .mask(capture.into_text(), crate::Source::Words)
                    .trim_end()
            )),
        }
    }

    /// Nothing outside a repository.
    pub async fn status(&self) -> Option<GitStatus> {
        self.is_repository().then_some(())?;
        let command = "exec git -c core.fsmonitor=false status --porcelain=v2 --branch \
            --no-ahead-behind --no-renames -z -uall 2>/dev/null";
        let listing = self.script(command).await.ok()?;
        let mut status = GitStatus::default();
        for entry in String::from_utf8_lossy(&listing).split('\0') {
            let field = |before: usize| {
                entry
                    .splitn(before + 1, ' ')
                    .nth(before)
                    .unwrap_or_default()
                    .to_owned()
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
        Some(status)
    }

    /// Runs a script whose `"$@"` makes git read `paths` from a file, since a command line might
    /// not hold them.
    async fn script_on(&self, paths: &[String], script: &str) -> Result<Vec<u8>, String> {
        let scratch =
            tempfile::tempdir_in(self.0.temporary()).map_err(|error| error.to_string())?;
        for (name, magic) in [("paths", ""), ("specs", ":(literal)")] {
            let listing: String = paths
                .iter()
                .map(|path| format!("{magic}{path}\0"))
                .collect();
            fs::write(scratch.path().join(name), listing).map_err(|error| error.to_string())?;
        }
        let preamble = r#"set -- --pathspec-from-file="$scratch/specs" --pathspec-file-nul"#;
        self.script(&format!(
            "scratch={} && {preamble} && {script}",
            quote_path(scratch.path())
        ))
        .await
    }

    /// Commits exactly these paths. What else is staged stays staged.
    pub async fn commit(&self, paths: &[String], message: &str) -> Result<(), String> {
        // A file that has become a folder goes when that folder's files are added.
        let folders: HashSet<_> = paths
            .iter()
            .flat_map(|it| Path::new(it).ancestors().skip(1))
            .collect();
        let is_replaced =
            |path: &&String| folders.contains(Path::new(path)) && self.0.root.join(path).is_dir();
        let paths: &Vec<String> = &paths
            .iter()
            .filter(|it| !is_replaced(it))
            .cloned()
            .collect();
        // Hooks stage their changes in an index of the commit's own, so the real one is brought up
        // to date afterwards.
        let script = format!(
            r#"{{ git -c user.useConfigOnly=true var GIT_COMMITTER_IDENT >/dev/null 2>&1 || export {}; }}
            git update-index --add --remove --replace -z --stdin <"$scratch/paths" &&
            git commit --quiet --only -m {} "$@" || {{ git reset --quiet "$@"; exit 1; }}
            git diff-tree --root --no-commit-id --name-only -r -z HEAD | cat "$scratch/paths" - |
            git --literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul"#,
            ["AUTHOR", "COMMITTER"]
                .map(|who| format!("GIT_{who}_NAME=Coppice GIT_{who}_EMAIL=coppice@localhost"))
                .join(" "),
            quote(message)
        );
        // Hooks are commands too.
        let guard = Guard::start(self.0).map_err(|error| error.to_string())?;
        Git(guard.as_ref().map_or(self.0, |guard| &guard.workspace))
            .script_on(paths, &script)
            .await?;
        if !self.signs_outside() {
            return Ok(());
        }
        let folder = self.0.root.join(".git");
        let signed = tokio::task::spawn_blocking(move || sign::sign_head(&folder)).await;
        let signed = signed.map_err(std::io::Error::other).flatten();
        signed.map_err(|said| format!("The commit could not be signed: {said}"))
    }

    /// The subjects of the latest commits, a line each, which show the project's convention.
    pub fn latest_subjects(&self) -> String {
        let arguments = ["log", "-5", "--no-merges", "--format=%<(100,trunc)%s"];
        let subjects = plumbing::text(&self.0.root.join(".git"), &arguments).unwrap_or_default();
        Vec::from_iter(subjects.lines().map(str::trim_end)).join("\n")
    }

    /// Whether the user signs commits, which a command in the sandbox cannot.
    pub fn signs_outside(&self) -> bool {
        self.0.sandbox().is_some() && self.0.sight.own().config().signs_commits
    }

    /// Tries whether a commit can be signed, if it would have to be. The error is git's.
    pub fn try_signing(&self) -> Result<(), String> {
        if !self.signs_outside() {
            return Ok(());
        }
        sign::try_signing(&self.0.root.join(".git")).map_err(|said| said.to_string())
    }

    /// The work tree's difference from a commit, without `.env` files, dependency folders or
    /// secrets. It is made in an index of its own.
    pub async fn patch(&self, base: &str, status: &GitStatus) -> Result<Patch, String> {
        let file = tempfile::NamedTempFile::new_in(self.0.temporary())
            .map_err(|error| error.to_string())?;
        let paths: Vec<String> = status
            .changed
            .iter()
            .filter(|path| status.is_work(&self.0.root, path) && !path.ends_with('/'))
            .cloned()
            .collect();
        let script = format!(
            r#"export GIT_ALTERNATE_OBJECT_DIRECTORIES="$(git rev-parse --path-format=absolute --git-path objects)" &&
            export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch/objects" && mkdir "$scratch/objects" &&
            git read-tree HEAD && git update-index --add --remove -z --stdin <"$scratch/paths" &&
            git diff-index --cached --binary --end-of-options {} >{}"#,
            quote(base),
            quote_path(file.path())
        );
        let size = |path: &String| {
            self.0
                .root
                .join(path)
                .symlink_metadata()
                .map_or(0, |file| file.len())
        };
        if paths.iter().map(size).sum::<u64>() > text::LARGEST_FILE {
            return Err("the changed files are over 32 MiB".into());
        }
        self.script_on(&paths, &script).await?;
        let patch = text::read_bytes(file.path(), 4 * text::LARGEST_FILE)
            .map_err(|error| format!("the patch: {error}"))?;
        self.0.secrets.refresh(std::iter::empty());
        // A masked patch would not apply, or would write the mask into a file.
        let mut as_text = Vec::new();
        // A binary patch is compressed, so its secrets show only in a diff that is forced to be text.
        if memchr::memmem::find(&patch, b"\nGIT binary patch\n").is_some() {
            let script = script.replace(" --cached --binary ", " --cached --patch --text ");
            self.script_on(&paths, &script).await?;
            as_text = text::read_bytes(file.path(), 4 * text::LARGEST_FILE)
                .map_err(|error| format!("the patch: {error}"))?;
        }
        let mut texts = files_of(&as_text).into_iter();
        let (secret, plain): (Vec<&[u8]>, Vec<_>) =
            files_of(&patch).into_iter().partition(|file| {
                let text = texts.next().filter(|text| !text.is_empty());
                self.0.secrets.are_in(text.unwrap_or(file))
            });
        let name = |file: &&[u8]| {
            String::from_utf8_lossy(file)
                .lines()
                .next()
                .and_then(|header| Some(header.rsplit_once(" b/")?.1.into()))
        };
        let is_submodule = |file: &&&[u8]| {
            let mut header = file.split(|byte| *byte == b'\n').take(2);
            header.any(|line| line.ends_with(b" 160000"))
        };
        let moved = plain.iter().filter(is_submodule).filter_map(name);
        let nested = status
            .changed
            .iter()
            .filter(|path| path.ends_with('/') && status.is_work(&self.0.root, path));
        let submodules: BTreeSet<String> = moved
            .chain(nested.chain(&status.dirty_submodules).cloned())
            .collect();
        Ok(Patch {
            submodules: submodules.into_iter().collect(),
            bytes: plain.concat(),
            withheld: secret
                .iter()
                .map(|file| name(file).unwrap_or("a file".into()))
                .collect(),
        })
    }

    /// Fills this empty workspace with a commit of the repository at `source`, and a patch on top.
    pub async fn check_out(
        &self,
        source: &Path,
        commit: &str,
        branch: Option<&str>,
        patch: &[u8],
    ) -> Result<(), String> {
        let file = self
            .0
            .temporary()
            .join(format!("coppice-{}.patch", std::process::id()));
        fs::write(&file, patch).map_err(|error| error.to_string())?;
        let source = quote_path(source);
        let commit = quote(commit);
        let patch = quote_path(&file);
        let onto = branch
            .filter(|branch| !branch.starts_with('('))
            .map_or("--detach".into(), |branch| format!("-B {}", quote(branch)));
        let script = format!(
            "git clone --quiet --shared --no-checkout -- {source} . && git checkout --quiet {onto} {commit} -- &&
            {{ [ ! -s {patch} ] || git apply {patch}; }}"
        );
        let outcome = self.script(&script).await;
        fs::remove_file(file).ok();
        outcome.map(drop)
    }
}

fn quote_path(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

/// The part of a patch for each of its files.
fn files_of(patch: &[u8]) -> Vec<&[u8]> {
    let starts = memchr::memmem::find_iter(patch, b"\ndiff --git ").map(|at| at + 1);
    let bounds = Vec::from_iter([0].into_iter().chain(starts).chain([patch.len()]));
    Vec::from_iter(bounds.windows(2).map(|file| &patch[file[0]..file[1]]))
}
