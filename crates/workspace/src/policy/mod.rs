//! The path policy: who may read and write what.
//!
//! The file tools ask [`PathPolicy::decide`] about each path. Commands cannot ask, so the sandbox
//! gets the same answers in advance, from [`PathPolicy::command_limits`].

mod globs;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use coppice_sandbox::{Grant, Layout, Level, Limits, Sandbox, paths::real_path};

pub use globs::Globs;
pub(crate) use globs::all_below;

use crate::{
    autorun::{self, Autorun, Confinement, Vetted},
    classifier::Classifier,
};

/// What is to be done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// To read or list it.
    Read,
    /// To change, create or remove it.
    Write,
}

/// Files that the user keeps from the model, by `--protect` or by a `deny` or `ask` rule.
#[derive(Clone)]
pub struct PathRule {
    /// The files.
    pub globs: Arc<Globs>,
    /// What it forbids.
    pub access: Access,
    /// Whether the user can allow a single call all the same.
    pub asks: bool,
    /// Whether it holds for commands, and not only for the file tools.
    pub binds_commands: bool,
}

/// What stands in the way of an access.
#[derive(Debug, PartialEq)]
pub(crate) enum Barrier {
    /// One of the user's rules.
    Rule,
    /// The sandbox's limits, which this would widen enough.
    Sandbox(Grant),
}

/// The limits on a workspace's tools and commands. It never changes: a grant makes a new one.
#[derive(Clone)]
pub struct PathPolicy {
    limits: Limits,
    rules: Vec<PathRule>,
    sandbox: Option<Arc<Sandbox>>,
    classifier: Arc<Classifier>,
    is_for_hooks: bool,
}

impl PathPolicy {
    pub(crate) fn new(
        limits: Limits,
        rules: Vec<PathRule>,
        sandbox: Option<Arc<Sandbox>>,
        classifier: Arc<Classifier>,
    ) -> Self {
        Self {
            limits,
            rules,
            sandbox,
            classifier,
            is_for_hooks: false,
        }
    }

    /// Returns a copy of this policy that uses what a recorder knows of the tree.
    pub(crate) fn with_classifier(&self, classifier: Arc<Classifier>) -> Self {
        Self {
            classifier,
            ..self.clone()
        }
    }

    pub(crate) fn for_hooks(&self) -> Self {
        Self {
            is_for_hooks: true,
            ..self.clone()
        }
    }

    /// The policy that also allows what the user has granted.
    #[must_use]
    pub fn widened(&self, grant: &Grant) -> Self {
        let mut policy = self.clone();
        policy.limits.widen(grant);
        policy.rules.retain(|rule| match grant {
            Grant::Everything => false,
            Grant::Call => !rule.asks,
            _ => true,
        });
        policy
    }

    /// The policy with the sandbox's limits alone.
    #[must_use]
    pub fn without_rules(&self) -> Self {
        Self {
            rules: Vec::new(),
            ..self.clone()
        }
    }

    /// The policy for commands that must change nothing. That takes a sandbox, so one is started
    /// if the run has none.
    pub(crate) fn read_only(&self, caches: &Path) -> std::io::Result<Self> {
        let mut policy = self.clone();
        policy.limits.level = Level::ReadOnly;
        policy.limits.discards_writes = true;
        policy.limits.writable.clear();
        policy.limits.network = Default::default();
        if policy.sandbox.is_none() {
            policy.sandbox = Some(Sandbox::start(self.root(), &policy.limits, caches)?.into());
        }
        Ok(policy)
    }

    fn root(&self) -> &Path {
        &self.classifier.root
    }

    /// What the user has set for the sandbox.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The sandbox, if one is wanted.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        let sandbox = self.sandbox.as_deref();
        sandbox.filter(|_| self.limits.level != Level::Off)
    }

    /// The sandbox's limits as real paths, unless nothing is confined.
    pub(crate) fn layout(&self) -> Option<Layout> {
        Some(self.sandbox()?.layout(self.root(), &self.limits))
    }

    /// Whether a tool may do this with a real path.
    pub(crate) fn decide(&self, path: &Path, access: Access) -> Result<(), Barrier> {
        if self.has_rule_against(path, access) {
            return Err(Barrier::Rule);
        }
        let needed = match access {
            Access::Read => {
                let is_hidden = self.layout().is_some_and(|layout| layout.hides(path));
                is_hidden.then(|| Grant::Read(path.into()))
            }
            Access::Write => self.barrier_to_writing(path).map(Grant::Write),
        };
        needed.map_or(Ok(()), |grant| Err(Barrier::Sandbox(grant)))
    }

    /// Tells whether a tool may read each of many real paths below a folder. It is quicker than
    /// asking about each.
    pub fn readable_below(&self, folder: &Path) -> impl Fn(&Path) -> bool + Send + Sync + use<> {
        let layout = self.layout().map(|layout| layout.below(folder));
        let policy = self.clone();
        move |path| {
            let is_hidden = layout.as_ref().is_some_and(|layout| layout.hides(path));
            !is_hidden && !policy.has_rule_against(path, Access::Read)
        }
    }

    pub(crate) fn has_rule_against(&self, path: &Path, access: Access) -> bool {
        let forbids = |rule: &PathRule| rule.access == access && rule.globs.covers(path);
        self.rules.iter().any(forbids)
    }

    /// Where writing would have to be allowed for a tool to write at a real path, if it is not.
    fn barrier_to_writing(&self, path: &Path) -> Option<PathBuf> {
        let layout = self
            .sandbox()?
            .layout_without_caches(self.root(), &self.limits);
        let of_autorun = || {
            let autorun = self.autorun_at(path)?;
            let is_free = autorun.is_data() || autorun.is_lifted(path, &self.allowed_paths());
            (!is_free).then(|| autorun.barrier(path))
        };
        layout.bars(path).map(Into::into).or_else(of_autorun)
    }

    fn autorun_at(&self, path: &Path) -> Option<Autorun> {
        let is_inside = self.classifier.contains(path);
        is_inside.then(|| Autorun::of(&self.classifier, path))?
    }

    /// The real paths that the user has allowed to be written.
    pub(crate) fn allowed_paths(&self) -> Vec<PathBuf> {
        let allowed = self.limits.writable.iter();
        allowed.filter_map(|path| real_path(path).ok()).collect()
    }

    /// What the sandbox holds a command to, if there is one.
    pub fn confinement(&self, vetted: Vetted) -> Option<Confinement> {
        let limits = self.command_limits(vetted);
        let mut read_only = self.sandbox()?.layout(self.root(), &limits).read_only;
        // What does not exist cannot be mounted.
        read_only.retain(|path| path.exists());
        Some(Confinement {
            read_only,
            allowed: self.allowed_paths(),
            is_for_hooks: self.is_for_hooks,
        })
    }

    /// Whether the sandbox keeps commands from changing anything but temporary files.
    pub fn lets_commands_only_read(&self) -> bool {
        self.limits.level == Level::ReadOnly && self.limits.writable.is_empty()
    }

    /// The rules that keep commands from this access.
    pub fn command_rules(&self, access: Access) -> impl Iterator<Item = &PathRule> {
        let rules = self.rules.iter();
        rules.filter(move |rule| rule.access == access && rule.binds_commands)
    }

    /// The globs that commands may not read, as the user wrote them.
    pub fn unreadable_globs(&self) -> Vec<String> {
        let rules = self.command_rules(Access::Read);
        let globs = rules.flat_map(|rule| rule.globs.patterns.clone());
        BTreeSet::from_iter(globs).into_iter().collect()
    }

    /// The files, links and whole folders to which rules deny commands this access now.
    pub(crate) fn ruled_entries(&self, access: Access) -> BTreeSet<PathBuf> {
        let entries = self
            .command_rules(access)
            .flat_map(|rule| rule.globs.entries());
        // `--allow-read` lifts a rule for commands.
        let is_lifted =
            |path: &PathBuf| access == Access::Read && self.limits.readable.contains(path);
        entries.filter(|path| !is_lifted(path)).collect()
    }

    /// The limits for the sandbox to enforce on any command. A [`Guard`](crate::Guard) adds the
    /// files of the user's rules, which take a search to find.
    pub(crate) fn command_limits(&self, vetted: Vetted) -> Limits {
        let mut limits = self.limits.clone();
        if let Some(sandbox) = self.sandbox() {
            if sandbox.guards_inside() {
                let autorun = autorun::read_only(&self.classifier, vetted);
                limits.protected.extend(autorun);
            }
            limits
                .readable
                .extend(self.classifier.own().config().read.iter().cloned());
        }
        limits
    }
}
