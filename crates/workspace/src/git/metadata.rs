//! What a path inside a git folder is. Whatever is not known to be harmless counts as harmful.

/// Git only reads these as data.
const DATA: &str = "
    HEAD branches description gc.log gc.pid gitdir index info lfs locked logs lost-found objects
    packed-refs rebase-apply rebase-merge refs reftable rr-cache sequencer shallow
";
/// What is checked out and staged, and the operation that is under way.
const STATE: &str = "
    AUTO_MERGE CHERRY_PICK_HEAD HEAD MERGE_AUTOSTASH MERGE_HEAD MERGE_MODE MERGE_MSG REBASE_HEAD
    REVERT_HEAD SQUASH_MSG index rebase-apply rebase-merge sequencer
";
const NESTS: [&str; 2] = ["modules", "worktrees"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metadata {
    /// Commits and their files. Each is written once, under the name of its content.
    Object,
    /// Branches, tags and the stash.
    Refs,
    /// `HEAD`, the index, and the state of a merge or a rebase.
    State,
    /// A lock or a temporary file.
    Transient,
    /// Other data.
    Data,
    Config,
    /// It sends git to another folder for its configuration. Only a linked work tree has one.
    CommonDir,
    /// A rebase's todo list, which can include commands.
    RebaseTodo,
    /// A hook, or a name that is not known.
    Unknown,
}

fn is_data(name: &str) -> bool {
    // Git names files such as ORIG_HEAD and COMMIT_EDITMSG in capitals.
    let is_capitals = name
        .bytes()
        .all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    is_capitals || name.starts_with("sharedindex.") || DATA.split_whitespace().any(|it| it == name)
}

fn is_temporary(name: &str) -> bool {
    let starts = [
        "tmp_",
        ".tmp-",
        "sharedindex_",
        "shallow_",
        "index.",
        "next-index",
    ];
    let ends = [".lock", ".new", ".tmp", ".patch", ".log", ".txt", ".sample"];
    starts.iter().any(|start| name.starts_with(start)) || ends.iter().any(|end| name.ends_with(end))
}

/// How many of a path's names lead to the folder of a submodule or a linked work tree within.
pub fn nesting(names: &[&str]) -> usize {
    if names.len() <= 2 || !NESTS.contains(&names[0]) {
        return 0;
    }
    let first_of_its_own = (2..names.len()).find(|at| is_data(names[*at]));
    first_of_its_own.unwrap_or(names.len() - 1)
}

/// `names` lead from the outermost git folder to a file.
///
/// A submodule's name can be anything, with slashes too, so where its folder begins is not certain.
/// The dangerous names therefore count at any depth.
pub fn classify(names: &[&str]) -> Metadata {
    let [above @ .., name] = names else {
        return Metadata::Data;
    };
    let parent = above.last().map(|parent| parent.to_ascii_lowercase());
    let is_ref = above
        .windows(2)
        .any(|pair| pair[0] == "refs" && ["heads", "remotes", "tags"].contains(&pair[1]));
    let inner = &names[nesting(names)..];
    match &*name.to_ascii_lowercase() {
        _ if is_ref => Metadata::Refs,
        "config" | "config.worktree" => Metadata::Config,
        "commondir" if matches!(above, [.., "worktrees", _]) => Metadata::CommonDir,
        "commondir" => Metadata::Unknown,
        "git-rebase-todo" => Metadata::RebaseTodo,
        _ if name.ends_with(".sample") => Metadata::Data,
        _ if parent.as_deref() == Some("hooks") && !is_data(name) => Metadata::Unknown,
        _ if ["refs", "reftable"].contains(&inner[0]) || inner[0].starts_with("packed-refs") => {
            Metadata::Refs
        }
        _ if is_temporary(name) => Metadata::Transient,
        _ if STATE.split_whitespace().any(|it| it == inner[0]) => Metadata::State,
        _ => match inner {
            ["objects", "info", ..] | ["objects", "pack", "multi-pack-index"] => Metadata::Data,
            ["objects", _, ..] | ["lfs", "objects", ..] => Metadata::Object,
            _ if is_data(inner[0]) => Metadata::Data,
            _ => Metadata::Unknown,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::{Metadata::*, *};

    #[test]
    fn what_git_obeys_is_found_at_any_depth() {
        let cases = [
            ("objects/ab/cdef", Object),
            ("modules/libs/a/objects/pack/p.pack", Object),
            ("refs/heads/fix/config", Refs),
            ("modules/a/logs/refs/heads/hooks/use-auth", Refs),
            ("config.lock", Transient),
            ("COMMIT_EDITMSG", Data),
            ("hooks/pre-commit.sample", Data),
            ("modules/tools/hooks/HEAD", State),
            ("worktrees/w/commondir", CommonDir),
            ("modules/a/modules/b/config", Config),
            ("modules/a/logs/config", Config),
            ("worktrees/w/config.worktree", Config),
            ("rebase-merge/git-rebase-todo", RebaseTodo),
            ("commondir", Unknown),
            ("modules/a/commondir", Unknown),
            ("Hooks/pre-commit", Unknown),
            ("hooks/pre-commit.d/one", Unknown),
            ("modules/a/info/hooks/post-checkout", Unknown),
            ("remotes/origin", Unknown),
            ("something-new", Unknown),
        ];
        for (path, kind) in cases {
            let names: Vec<&str> = path.split('/').collect();
            assert_eq!(classify(&names), kind, "{path}");
        }
    }
}
