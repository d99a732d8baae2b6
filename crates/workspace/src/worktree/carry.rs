//! A worktree's changes as one file, which takes them to another machine.
//!
//! It holds each file before and after, since the checkout there may be further on than the one
//! that the worktree began from.

use std::{
    fs, io,
    path::{Component, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::{
    secrets::{Secrets, is_env_file},
    tree::{Change, Digest, FileType, Keeping, Node, TreePath, TreeStore, about, apply, diff},
    write::replace_file,
};

#[derive(Default, Serialize, Deserialize)]
struct Carried {
    changes: Vec<CarriedChange>,
    /// The changed files that are left out, since they hold a secret.
    withheld: Vec<TreePath>,
}

#[derive(Serialize, Deserialize)]
struct CarriedChange {
    path: TreePath,
    before: Option<Content>,
    after: Option<Content>,
}

/// A [`Node`] with its content.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    File {
        #[serde(with = "in_base64")]
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(TreePath),
    Folder(Option<u32>),
}

mod in_base64 {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        let text = String::deserialize(input)?;
        BASE64_STANDARD.decode(text).map_err(Error::custom)
    }
}

impl Content {
    fn read(store: &TreeStore, node: Node) -> io::Result<Self> {
        Ok(match node.form {
            FileType::File { mode } => Self::File {
                bytes: store.content(node)?,
                mode,
            },
            FileType::Link => Self::Link(TreePath::from_bytes(&store.content(node)?)),
            _ => Self::Folder(node.folder_mode),
        })
    }

    /// Another machine's file gets no permissions but the plain ones.
    fn put(self, store: &TreeStore) -> io::Result<Node> {
        let (form, bytes) = match &self {
            Self::File { bytes, mode } => (FileType::File { mode: mode & 0o777 }, &bytes[..]),
            Self::Link(target) => (FileType::Link, target.as_bytes()),
            Self::Folder(mode) => {
                return Ok(Node {
                    folder_mode: mode.map(|mode| mode & 0o777),
                    ..Node::of(FileType::Folder)
                });
            }
        };
        Ok(Node::new(form, store.objects.put(bytes)?))
    }
}

impl Worktree {
    /// The changes, for [`Self::unpack`].
    pub fn pack(&self, secrets: &Secrets) -> io::Result<Vec<u8>> {
        let own = self.store_for(&self.root(), &[]);
        let read = |node: Option<Node>| node.map(|node| Content::read(&own, node)).transpose();
        let is_secret = |content: &Content| matches!(content, Content::File { bytes, .. } if secrets.are_in(bytes));
        let (base, now) = self.work()?;
        let mut carried = Carried::default();
        for Change {
            path,
            before,
            after,
        } in diff(&base, &now)
        {
            let (before, after) = (read(before)?, read(after)?);
            let is_env = path.iter().any(|name| is_env_file(&name.to_string_lossy()));
            if is_env || before.iter().chain(&after).any(is_secret) {
                carried.withheld.push(path);
            } else {
                carried.changes.push(CarriedChange {
                    path,
                    before,
                    after,
                });
            }
        }
        let packed = serde_json::to_vec(&carried)?;
        self.note_carried(&packed)?;
        Ok(packed)
    }

    /// Takes in what another worktree has packed, unless that is here already. Returns the changed
    /// files that it lacks.
    pub fn unpack(&self, packed: &[u8]) -> io::Result<Vec<TreePath>> {
        let note = self.carried_file();
        if note.exists()
            && fs::read(&note).map_err(about(&note))? == Digest::of(packed).to_string().as_bytes()
        {
            return Ok(Vec::new());
        }
        let own = self.store_for(&self.root(), &[]);
        let put = |content: Option<Content>| content.map(|it| it.put(&own)).transpose();
        let is_plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let carried: Carried = serde_json::from_slice(packed)?;
        let mut base = self.base()?;
        let mut changes = Vec::new();
        for CarriedChange {
            path,
            before,
            after,
        } in carried.changes
        {
            if path.file_name().is_none() || !path.components().all(is_plain) {
                return Err(io::Error::other(format!(
                    "{path} is no file of the project"
                )));
            }
            let (before, after) = (put(before)?, put(after)?);
            changes.push(Change {
                path,
                before,
                after,
            });
        }

        let mut here = base.clone();
        own.refresh(
            &mut here,
            changes.iter().map(|it| (&it.path, Keeping::Required)),
        )?;
        let mut wanted = here.clone();
        apply(&mut base, changes.iter().map(Change::reversed));
        apply(&mut wanted, changes);
        own.restore(&diff(&here, &wanted))?;
        self.save_base(&base)?;
        self.note_carried(packed)?;
        Ok(carried.withheld)
    }

    /// It holds the hash of what was last packed or unpacked here.
    fn carried_file(&self) -> PathBuf {
        self.folder.join("carried")
    }

    fn note_carried(&self, packed: &[u8]) -> io::Result<()> {
        replace_file(
            &self.carried_file(),
            Digest::of(packed).to_string().as_bytes(),
        )
    }
}
