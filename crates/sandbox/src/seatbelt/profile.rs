//! A [`Layout`] as a Seatbelt profile.
//!
//! Among the rules for one operation, the last that matches wins. But a rule for `file-read-data`
//! beats one for `file-read*` wherever it stands, so a rule must name each operation of the rules
//! that it overrides.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{Layout, layout::within};

const BASE: &str = include_str!("base.sbpl");
const OPEN_NETWORK: &str = include_str!("open_network.sbpl");

// Filters, in which `_` stands for a path.
const EXACTLY: &str = "(literal _)";
const STARTING_WITH: &str = "(prefix _)";
const WITHIN: &str = "(subpath _)";
const OWN_SOCKET_WITHIN: &str = "(local unix-socket (subpath _))";
const PEER_SOCKET_WITHIN: &str = "(remote unix-socket (subpath _))";

pub(super) struct Profile {
    text: String,
    /// The values of the parameters `P0`, `P1` and so on. No path is ever read as profile text.
    paths: Vec<PathBuf>,
}

impl Profile {
    pub fn new(layout: &Layout) -> Self {
        let mut profile = Self {
            text: BASE.into(),
            paths: Vec::new(),
        };
        if layout.network.is_open {
            profile.text += OPEN_NETWORK;
        }

        if let Some(home) = &layout.home {
            let dot = home.folder.join(".");
            profile.add("deny file-read-data", STARTING_WITH, [dot]);
            profile.add("allow file-read-data", WITHIN, &home.shown);
        }
        profile.add("deny file-read* file-read-data", WITHIN, &layout.hidden);
        profile.add("deny file-read-data", WITHIN, &layout.masked);

        let writable = &layout.writable;
        let guarded = [&layout.read_only, &layout.hidden, &layout.masked];
        let guarded: Vec<_> = guarded.into_iter().flatten().collect();
        for (operations, filter) in [
            ("file-write*", WITHIN),
            ("network-bind network-inbound", OWN_SOCKET_WITHIN),
            ("network-outbound", PEER_SOCKET_WITHIN),
        ] {
            profile.add(&format!("allow {operations}"), filter, writable);
            profile.add(&format!("deny {operations}"), filter, &guarded);
        }

        // Rules go by path, so renaming a folder would carry what it guards out of their reach. And
        // a link in place of a writable folder would make its target writable for the next command.
        let above_guarded = guarded.iter().flat_map(|path| path.ancestors().skip(1));
        let pinned: BTreeSet<_> = above_guarded
            .chain(writable.iter().flat_map(|path| path.ancestors()))
            .filter(|path| within(writable, path).is_some())
            .collect();
        profile.add("deny file-write-unlink", EXACTLY, pinned);
        profile
    }

    /// Adds a rule for these paths. With none it adds nothing, since a rule without a filter would
    /// match everything.
    fn add(&mut self, rule: &str, filter: &str, paths: impl IntoIterator<Item: AsRef<Path>>) {
        let mut filters = String::new();
        for path in paths {
            let parameter = format!("(param \"P{}\")", self.number(path.as_ref()));
            filters += &format!("\n  {}", filter.replace('_', &parameter));
        }
        if !filters.is_empty() {
            self.text += &format!("({rule}{filters})\n");
        }
    }

    /// A path is passed once however many rules name it, since a command line's length is limited.
    fn number(&mut self, path: &Path) -> usize {
        let is_same = |known: &PathBuf| known.as_os_str() == path.as_os_str();
        self.paths.iter().position(is_same).unwrap_or_else(|| {
            self.paths.push(path.into());
            self.paths.len() - 1
        })
    }

    /// The arguments of `sandbox-exec` that come before the command.
    pub fn arguments(self) -> Vec<OsString> {
        let mut arguments = vec!["-p".into(), self.text.into()];
        for (number, path) in self.paths.iter().enumerate() {
            let mut definition = OsString::from(format!("-DP{number}="));
            definition.push(path);
            arguments.push(definition);
        }
        arguments.push("--".into());
        arguments
    }
}
