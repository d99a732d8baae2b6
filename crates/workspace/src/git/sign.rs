//! Signs commits outside the sandbox, so that no command needs the user's key.

use std::{io, path::Path};

use super::GitCommand;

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
    let tree = GitCommand::new(["mktree"]).text_in(folder)?;
    let mut command = GitCommand::new(["commit-tree", "-S", "-m", "test", &tree]);
    if GitCommand::new(["var", "GIT_COMMITTER_IDENT"])
        .text_in(folder)
        .is_err()
    {
        let names = IDENTITY.iter().filter(|(_, name)| !name.ends_with("DATE"));
        command = names.fold(command, |command, (_, name)| command.env(name, "coppice"));
    }
    command.output_in(folder).map(drop)
}

/// Puts a signed copy in the place of the last commit. If it cannot, that commit is taken back.
pub fn sign_head(folder: &Path) -> io::Result<()> {
    let identity = IDENTITY.map(|(placeholder, _)| placeholder).join("%x00");
    let format = format!("--format=%H%x00%T%x00%P%x00%B%x00{identity}");
    let shown = GitCommand::new(["log", "-1", &format, "HEAD", "--"]).text_in(folder)?;
    let fields: Vec<&str> = shown.split('\0').collect();
    let [unsigned, tree, parents, message, identity @ ..] = &fields[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut command = GitCommand::new(["commit-tree", "-S", tree]);
    for parent in parents.split_whitespace() {
        command = command.args(["-p", parent]);
    }
    for ((_, name), value) in IDENTITY.iter().zip(identity) {
        command = command.env(name, value);
    }
    let move_head = |to: &str| {
        GitCommand::new(["update-ref", "-m", "sign", "HEAD", to, unsigned]).text_in(folder)
    };
    match command.input(*message).text_in(folder) {
        Ok(signed) => move_head(&signed).map(drop),
        Err(error) => {
            match parents.split_whitespace().next() {
                Some(parent) => move_head(parent)?,
                None => GitCommand::new(["update-ref", "-d", "HEAD", unsigned]).text_in(folder)?,
            };
            Err(error)
        }
    }
}
