//! Deleting a worktree takes about as long as making it, so nobody waits for that.

use std::{
    fs, io,
    path::Path,
    process::{Command, Stdio},
};

use super::Worktree;

const TRASH: &str = ".trash";
/// Go and overlayfs leave folders that their owner may not write.
const REMOVE: &str = r#"rm -rf "$@" || { chmod -R u+rwX "$@"; rm -rf "$@"; }"#;

impl Worktree {
    pub(super) fn move_to_trash(&self) -> io::Result<()> {
        let trash = self.folder.with_file_name(TRASH);
        fs::create_dir_all(&trash)?;
        fs::rename(&self.folder, tempfile::tempdir_in(&trash)?.keep())
    }

    /// Starts deleting the worktrees that have been removed from this folder. What is left, as after
    /// a loss of power, goes the next time.
    pub fn empty_trash(worktrees: &Path) {
        let entries = fs::read_dir(worktrees.join(TRASH)).into_iter().flatten();
        let paths = Vec::from_iter(entries.flatten().map(|it| it.path()));
        if paths.is_empty() {
            return;
        }
        let mut remove = Command::new("sh");
        remove.args(["-c", REMOVE, "sh"]).args(paths);
        remove
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if let Ok(mut process) = remove.spawn() {
            std::thread::spawn(move || process.wait());
        }
    }
}
