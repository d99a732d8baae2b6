//! Signs commits outside the sandbox, so that no command needs the user's key.

use std::{io, path::Path};

use super::plumbing::{git, output, text};

/// What `git log` calls each part of a commit's identity, and what `git commit-tree` does.
const IDENTITY: [(&str, &str); 6] = [
    ("%an", "GIT_AUTHOR_NAME"),
    ("%ae", "GIT_AUTHOR_EMAIL"),
    ("%aI", "GIT_AUTHOR_DATE"),
    ("%cn", "GIT_COMMITTER_NAME"),
    ("%ce", "GIT_COMMITTER_EMAIL"),
    ("%cI", "GIT_COMMITTER_DATE"),
];

/// Signs a commit that nothing leads to, to learn whether signing works.
pub fn try_signing(folder: &Path) -> io::Result<()> {
    let tree = text(folder, &["mktree"])?;
    let mut command = git(folder, &["commit-tree", "-S", "-m", "test", &tree]);
    if text(folder, &["var", "GIT_COMMITTER_IDENT"]).is_err() {
        let names = IDENTITY.iter().filter(|(_, name)| !name.ends_with("DATE"));
        command.envs(names.map(|(_, name)| (name, "coppice")));
    }
    output(&mut command, b"").map(drop)
}

/// Puts a signed copy in the place of the last commit. If it cannot, that commit is taken back.
pub fn sign_head(folder: &Path) -> io::Result<()> {
    let identity = IDENTITY.map(|(placeholder, _)| placeholder).join("%x00");
    let format = format!("--format=%H%x00%T%x00%P%x00%B%x00{identity}");
    let shown = text(folder, &["log", "-1", &format, "HEAD", "--"])?;
    let fields: Vec<&str> = shown.split('\0').collect();
    let [unsigned, tree, parents, message, identity @ ..] = &fields[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut command = git(folder, &["commit-tree", "-S", tree]);
    for parent in parents.split_whitespace() {
        command.args(["-p", parent]);
    }
    command.envs(IDENTITY.iter().map(|(_, name)| name).zip(identity));
    let move_head = |to: &str| text(folder, &["update-ref", "-m", "sign", "HEAD", to, unsigned]);
    match output(&mut command, message.as_bytes()) {
        Ok(signed) => move_head(String::from_utf8_lossy(&signed).trim()).map(drop),
        Err(error) => {
            match parents.split_whitespace().next() {
                Some(parent) => move_head(parent)?,
                None => text(folder, &["update-ref", "-d", "HEAD", unsigned])?,
            };
            Err(error)
        }
    }
}
