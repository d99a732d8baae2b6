//! From the user's rules about paths to what the path policy and the sandbox hold.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use coppice_workspace::{Access, Globs, PathRule};

use super::Agent;
use crate::{
    Config, Result, Warning,
    error::invalid,
    permissions::{Rule, Target},
};

impl Agent {
    /// The user's rules about files, and the paths outside the workspace that those hide from
    /// commands. The sandbox already denies changes outside the workspace.
    pub(super) fn path_rules(&self, config: &Config) -> Result<(Vec<PathRule>, Vec<PathBuf>)> {
        let relative = |globs: &[String]| Globs::new(self.root(), &self.folder, globs);
        for glob in &config.protect {
            if relative(std::slice::from_ref(glob))
                .or_else(invalid)?
                .entries()
                .is_empty()
            {
                (self.warn)(Warning::GlobMatchesNothing(glob.clone()));
            }
        }
        // Rules of one kind are matched together, since each set takes a search of the tree.
        let mut sets = BTreeMap::from([((false, Access::Write, true), config.protect.clone())]);
        let (mut rules, mut hidden, mut partial) = (Vec::new(), Vec::new(), Vec::new());
        for (written, asks) in Rule::of(config).iter().zip([false, true]) {
            for rule in written {
                let (glob, access) = match &rule.target {
                    Target::Read(glob) => (glob, Access::Read),
                    Target::Edit(glob) => (glob, Access::Write),
                    _ => continue,
                };
                let mut inside = vec![glob.clone()];
                if let Some(Ok(globs)) = glob.starts_with('/').then(|| Globs::absolute(glob)) {
                    // No command could run without the project.
                    let mut is_held = !globs.covers(self.root());
                    inside = globs.seen_from(self.root());
                    inside.retain(|_| is_held);
                    if access == Access::Read {
                        is_held = is_held && self.hide_outside(&globs, &mut hidden);
                        rules.push(PathRule {
                            globs: globs.into(),
                            access,
                            asks,
                            binds_commands: false,
                        });
                    }
                    partial.extend((!is_held).then(|| format!("`{}`", rule.text)));
                }
                let binds_commands = !rule.is_about_generated_files();
                inside.retain(|glob| relative(std::slice::from_ref(glob)).is_ok());
                if binds_commands || access == Access::Read {
                    sets.entry((asks, access, binds_commands))
                        .or_default()
                        .extend(inside);
                }
            }
        }
        if !partial.is_empty() {
            (self.warn)(Warning::PartlyHeld(partial.join(", ")));
        }
        for ((asks, access, binds_commands), globs) in sets {
            if !globs.is_empty() {
                let globs = relative(&globs).and_then(Globs::with_link_targets);
                rules.push(PathRule {
                    globs: globs.or_else(invalid)?.into(),
                    access,
                    asks,
                    binds_commands,
                });
            }
        }
        Ok((rules, hidden))
    }

    /// Adds what an absolute glob matches in the home folder, outside the workspace. Says whether
    /// that is all that it can match there and beyond. Commands need the system's folders.
    fn hide_outside(&self, globs: &Globs, hidden: &mut Vec<PathBuf>) -> bool {
        let home = std::env::home_dir().and_then(|it| it.canonicalize().ok());
        let home = home.unwrap_or(self.root().into());
        let (found, is_all) = globs.search_in(&home, self.root());
        hidden.extend(found);
        let is_below = |folder: &Path| globs.is_only_below(folder);
        is_below(self.root()) || (is_all && is_below(&home))
    }
}
