//! Git's configuration: what it makes git run or read, and which changes to it are harmless.

use std::{
    io,
    path::{Path, PathBuf},
};

use coppice_sandbox::paths::{in_home, real_path};

use super::GitCommand;

/// The git settings that start no program and lead to no other file. `*` stands for any part of a
/// name.
const HARMLESS: &str = "
    advice.* branch.* color.* core.abbrev core.autocrlf core.eol core.longpaths core.quotepath
    core.repositoryformatversion core.safecrlf core.sparsecheckout core.sparsecheckoutcone
    core.untrackedcache core.whitespace extensions.relativeworktrees extensions.worktreeconfig
    diff.algorithm diff.colormoved diff.renames log.date tag.sort
    fetch.prune gc.auto index.sparse init.defaultbranch lfs.repositoryformatversion lfs.*.access
    maintenance.auto merge.conflictstyle merge.ff pull.ff pull.rebase push.autosetupremote
    push.default rebase.autosquash rebase.autostash remote.*.fetch remote.*.prune remote.*.tagopt
    rerere.enabled submodule.active submodule.*.active submodule.*.branch user.email user.name
";

/// A new repository needs these. In the user's own they would change how it works.
const FOR_NEW_REPOSITORIES: &str = "
    commit.gpgsign core.bare core.filemode core.ignorecase core.logallrefupdates
    core.precomposeunicode core.symlinks extensions.objectformat extensions.refstorage
    remote.*.mirror remote.*.partialclonefilter remote.*.promisor tag.gpgsign
";

/// Ordinary git commands run what these name.
const COMMANDS: &str = "
    core.fsmonitor diff.external diff.*.command diff.*.textconv filter.*.clean filter.*.process
    filter.*.smudge hook.*.command merge.*.driver
";
const INCLUDES: &str = "include.path includeif.*.path";
const FILES: &str = "commit.template core.attributesfile core.excludesfile init.templatedir";

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub key: String,
    pub value: String,
}

impl Setting {
    /// Reads an entry of `git config --list -z`. A key alone means true.
    fn parse(entry: &str) -> Self {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        Self {
            key: key.into(),
            value: value.into(),
        }
    }

    fn is(&self, patterns: &str) -> bool {
        patterns
            .split_whitespace()
            .any(|pattern| match pattern.split_once('*') {
                Some((start, end)) => self.key.starts_with(start) && self.key.ends_with(end),
                None => self.key == pattern,
            })
    }
}

/// The settings in the text of one file. Git reads it, so that no other reading can differ.
pub fn parse(text: &[u8]) -> io::Result<Vec<Setting>> {
    let arguments = ["config", "--file", "-", "--no-includes", "--list", "-z"];
    let listing = GitCommand::new(arguments)
        .input(text)
        .output_in("/".as_ref())?;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.split_terminator('\0').map(Setting::parse).collect())
}

/// Whose configuration a change is to.
pub struct Owner<'a> {
    /// Whether it is the workspace's own repository.
    pub is_workspace: bool,
    /// Whether `core.worktree` may have this value.
    pub is_work_tree: &'a dyn Fn(&str) -> bool,
}

/// Whether a change adds and removes only what is known to be harmless.
pub fn is_harmless(old: &[Setting], new: &[Setting], owner: &Owner) -> bool {
    let is_plain = |setting: &Setting| {
        setting.is(HARMLESS) || (!owner.is_workspace && setting.is(FOR_NEW_REPOSITORIES))
    };
    let may_add = |setting: &Setting| match &*setting.value {
        _ if is_plain(setting) => true,
        url if setting.is("remote.*.url submodule.*.url") => {
            // Another address for a known remote would get the user's next push.
            let is_known = old.iter().any(|known| known.key == setting.key);
            let is_diverted = is_known && setting.is("remote.*");
            !url.contains("::") && !url.starts_with('-') && !is_diverted
        }
        "checkout" | "merge" | "none" | "rebase" if setting.is("submodule.*.update") => true,
        path => setting.is("core.worktree") && !owner.is_workspace && (owner.is_work_tree)(path),
    };
    let may_remove = |setting: &Setting| {
        let is_renamed = |other: &Setting| other.is("remote.*.url") && other.value == setting.value;
        is_plain(setting)
            || (setting.is("remote.*.url") && new.iter().any(is_renamed))
            || setting.is("submodule.*")
            || (!owner.is_workspace && setting.is("core.worktree remote.*.url"))
    };
    // The last of several values counts, so their order is a change too.
    let others = |settings: &[Setting], among: &[Setting]| -> Vec<Setting> {
        let is_kept = |setting: &&Setting| among.contains(setting) && !is_plain(setting);
        settings.iter().filter(is_kept).cloned().collect()
    };
    new.iter()
        .all(|setting| old.contains(setting) || may_add(setting))
        && old
            .iter()
            .all(|setting| new.contains(setting) || may_remove(setting))
        && others(old, new) == others(new, old)
}

/// What a repository's configuration comes to, with the user's and the system's.
#[derive(Default)]
pub struct Effective {
    /// The files and folders that git obeys or runs.
    pub obeyed: Vec<PathBuf>,
    /// The folder of hooks, if it has been moved.
    pub hooks: Option<PathBuf>,
    /// The other files that git needs to read.
    pub read: Vec<PathBuf>,
    pub signs_commits: bool,
}

impl Effective {
    /// `root` is the top of the work tree. It need not be a repository.
    pub fn read(root: &Path) -> Self {
        let command = GitCommand::new(["config", "--list", "--show-origin", "-z"]);
        // Git runs nothing with a configuration that it cannot read.
        let listing = command
            .output_as_configured(&root.join(".git"))
            .unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<&str> = listing.split_terminator('\0').collect();
        let locate = |from: &Path, path: &str| in_home(path.as_ref()).unwrap_or(from.join(path));
        let mut found = Self::default();
        for [origin, entry] in fields.as_chunks().0 {
            let setting = Setting::parse(entry);
            let value = &*setting.value;
            let origin = root.join(origin.strip_prefix("file:").unwrap_or_default());
            if setting.is(INCLUDES) {
                found.obeyed.push(locate(&origin.with_file_name(""), value));
            } else if setting.is("core.hookspath") {
                found.hooks = Some(locate(root, value));
            } else if setting.is(COMMANDS) {
                let words = value.split_whitespace();
                let paths = words.map(|word| locate(root, word.trim_matches(['"', '\''])));
                found.obeyed.extend(paths.filter(|path| path.is_file()));
            } else if setting.is(FILES) {
                found.read.push(locate(root, value));
            } else if setting.is("commit.gpgsign") {
                let is_off = ["false", "no", "off", "0", ""].contains(&&*value.to_lowercase());
                found.signs_commits = !is_off;
            }
        }
        found.obeyed.extend(found.hooks.clone());
        found.read.extend(found.obeyed.clone());
        found.read.retain(|path| !root.starts_with(path));
        let real = |path: &PathBuf| real_path(path).ok().filter(|path| !root.starts_with(path));
        found.hooks = found.hooks.as_ref().and_then(real);
        found.obeyed = found.obeyed.iter().filter_map(real).collect();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(old: &str, new: &str, is_workspace: bool) -> bool {
        let settings = |text: &str| -> Vec<Setting> {
            let entries = text.split_whitespace();
            entries
                .map(|entry| Setting::parse(&entry.replacen('=', "\n", 1)))
                .collect()
        };
        let is_work_tree = &|path: &str| path == "inside";
        let owner = Owner {
            is_workspace,
            is_work_tree,
        };
        is_harmless(&settings(old), &settings(new), &owner)
    }

    #[test]
    fn only_known_settings_may_come_or_go() {
        let cases = [
            ("core.pager=x", "core.pager=x branch.a.merge=b", true),
            ("branch.a.remote=o", "branch.b.remote=o", true),
            ("", "remote.new.url=https://a.invalid", true),
            ("", "remote.new.url=ext::sh", false),
            ("", "remote.new.uploadpack=sh", false),
            ("remote.o.url=a", "remote.o.url=a remote.o.url=b", false),
            ("remote.o.url=a", "remote.p.url=a", true),
            ("", "submodule.a.update=!sh", false),
            ("", "never.heard=of", false),
            ("core.hookspath=a", "", false),
            (
                "core.pager=a core.pager=b",
                "core.pager=b core.pager=a",
                false,
            ),
            (
                "core.pager=a core.pager=b",
                "core.pager=a core.pager=b core.pager=a",
                false,
            ),
            ("", "commit.gpgsign=false", false),
        ];
        for (old, new, is_allowed) in cases {
            assert_eq!(allows(old, new, true), is_allowed, "{old} -> {new}");
        }
        assert!(allows("", "core.bare=false core.worktree=inside", false));
        assert!(!allows("", "core.worktree=/home", false));
    }
}
