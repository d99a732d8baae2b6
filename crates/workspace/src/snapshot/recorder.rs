//! Keeps what a run's calls change apart from what anybody else does meanwhile.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Mutex, Weak},
    time::SystemTime,
};

use coppice_sandbox::lock;

use super::{
    ControlChange, Snapshots,
    history::Part,
    log::{Entry, LogWriter, Touch},
};
use crate::{
    autorun::Confinement,
    classifier::Coverage,
    fingerprint::change_time,
    git::{metadata::Metadata, refs::Refs},
    tree::{Change, Digest, Keeping, Node, Snapshot, TreePath, is_same},
};

/// What the open changeset has done to a file.
pub struct OwnChange {
    /// From the state in which it found the file to that in which it left it.
    pub change: Change,
    /// Whether somebody else has changed the file meanwhile too.
    pub is_shared: bool,
}

/// Follows one run's changes, a changeset at a time.
pub struct Recorder {
    /// Where they are kept.
    pub snapshots: Snapshots,
    /// The run's name in the workspace's undo history.
    pub run: String,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The turn or phase that the next changeset is named after.
    name: String,
    /// The number of the user's latest message.
    turn: usize,
    /// Whether a turn or phase has begun since the last changeset ended.
    has_begun: bool,
    /// When the run began.
    pub began: Option<SystemTime>,
    /// When the last changeset ended.
    since: Option<SystemTime>,
    /// A changeset opens with its first change.
    pub open: Option<LogWriter>,
    has_logged: bool,
    in_use: Option<File>,
    /// Why changes can no longer be followed.
    failure: Option<String>,
    /// Why the changes that are followed cannot be added to the undo history.
    history_failure: Option<String>,
    /// What each path held after the run last touched it.
    pub known: HashMap<TreePath, Option<Node>>,
    /// The files that the run itself has made in ignored folders.
    pub made_unwatched: HashSet<TreePath>,
    /// The paths that others have changed since the last changeset ended.
    pub foreign: BTreeSet<TreePath>,
    /// What the call under way is held to, if it is a confined command.
    pub confinement: Option<Confinement>,
    /// The same for each background command that has lived since the last snapshot, with a token
    /// that lives as long as it does.
    pub background: Vec<(Option<Confinement>, Weak<()>)>,
    pub last_snapshot: Option<Digest>,
    /// Each git folder's refs, and the hash of that folder in the snapshot that they go with.
    pub scanned_refs: HashMap<PathBuf, (Digest, Digest)>,
    /// The workspace's refs before the run moved any.
    pub first_refs: Option<Refs>,
    /// What autorun files have held before a call changed them.
    pub earlier_autorun: HashSet<Digest>,
    /// The autorun files that were put back, which nobody has been told of yet.
    pub put_back: Vec<TreePath>,
    /// The changes to git's hooks and configuration that stay, which nobody has been told of yet.
    pub changed_controls: Vec<ControlChange>,
}

impl State {
    /// Whether a change that two snapshots show is none that the run has made between them.
    pub fn is_foreign(&self, change: &Change) -> bool {
        let known = self.known.get(&change.path);
        known.is_none_or(|known| !is_same(*known, change.after))
    }
}

impl Recorder {
    /// A recorder with no changeset open.
    pub fn new(snapshots: Snapshots, run: String) -> Self {
        let state = State {
            began: Some(SystemTime::now()),
            since: Some(SystemTime::now()),
            ..State::default()
        };
        Self {
            snapshots,
            run,
            state: state.into(),
        }
    }

    /// After a failure, nothing more is recorded.
    fn with<T: Default>(&self, work: impl FnOnce(&mut State) -> io::Result<T>) -> T {
        let state = &mut *lock(&self.state);
        if state.failure.is_some() {
            return T::default();
        }
        work(state).unwrap_or_else(|error| {
            state.failure = Some(error.to_string());
            T::default()
        })
    }

    /// Why changes can no longer be followed, if they cannot.
    pub fn failure(&self) -> Option<String> {
        lock(&self.state).failure.clone()
    }

    /// Why the run's changes cannot be undone, although they are followed.
    pub fn history_failure(&self) -> Option<String> {
        lock(&self.state).history_failure.clone()
    }

    /// Names the turn or phase that is beginning.
    pub fn begin(&self, name: String) {
        let mut state = lock(&self.state);
        state.name = name;
        state.has_begun = true;
    }

    /// Begins the turn of the user's message with this number. Its phases belong to it too.
    pub fn begin_turn(&self, number: usize, opening_words: &str) {
        lock(&self.state).turn = number;
        self.begin(format!("turn {number}: {opening_words}"));
    }

    fn use_store(&self, state: &mut State) -> io::Result<()> {
        if state.in_use.is_none() {
            state.in_use = Some(self.snapshots.store.open()?);
        }
        Ok(())
    }

    /// Commits and the vetting of autorun files do not need the history, so they go on if it is
    /// damaged.
    fn or_note<T: Default>(state: &mut State, of_history: io::Result<T>) -> T {
        of_history.unwrap_or_else(|error| {
            state.history_failure = Some(error.to_string());
            T::default()
        })
    }

    pub(super) fn writer<'a>(&self, state: &'a mut State) -> io::Result<&'a mut LogWriter> {
        self.use_store(state)?;
        let writer = match state.open.take() {
            Some(writer) => writer,
            None => {
                state.has_logged = true;
                let writer = LogWriter::create(self.snapshots.folder())?;
                let part = Part {
                    run: self.run.clone(),
                    name: state.name.clone(),
                    turn: state.turn,
                    log: writer.name.clone(),
                    is_open: true,
                    undone: None,
                    has_closed_undo: false,
                };
                Self::or_note(
                    state,
                    self.snapshots.change_history(|it| it.parts.push(part)),
                );
                writer
            }
        };
        Ok(state.open.insert(writer))
    }

    /// Called before Coppice itself writes or removes a file, or the folders above it.
    pub(crate) fn before_write(&self, path: &Path) {
        self.with(|state| self.before_write_in(state, path));
    }

    fn before_write_in(&self, state: &mut State, path: &Path) -> io::Result<()> {
        let new_folders = path.ancestors().skip(1).take_while(|it| !it.exists());
        let mut paths = new_folders.chain([path]);
        paths.try_for_each(|path| self.announce(state, path))
    }

    /// Has `write` change these paths, with no other use of the recorder in between. It is not
    /// called if their present versions cannot be kept.
    pub(crate) fn record(
        &self,
        changes: &[Change],
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        for change in changes {
            self.before_write_in(state, &self.snapshots.store.root().join(&change.path))?;
        }
        write().and(self.reconcile_in(state, None))
    }

    /// Logs what a path holds, unless that has been done since the last call ended.
    fn announce(&self, state: &mut State, path: &Path) -> io::Result<()> {
        let store = &self.snapshots.store;
        let name = store.classifier.name(path);
        if store.excluded.iter().any(|own| path.starts_with(own))
            || self.writer(state)?.log.pending.touched.contains_key(&name)
        {
            return Ok(());
        }
        let keeping = match store.classifier.git_path(path) {
            None if store.classifier.coverage(path) == Coverage::Full => Keeping::Usual,
            Some(inside) if inside.kind == Metadata::Refs => {
                self.announce_refs(state, &inside.folder)?;
                Keeping::Anyway
            }
            _ => Keeping::Anyway,
        };
        let before = self.keep(state, path, keeping)?;
        let touch = Touch {
            is_guarded: false,
            is_kept_anyway: true,
            is_by_other_than_git: true,
        };
        self.writer(state)?
            .add([Entry::Touched(name, before, touch)])
    }

    fn announce_refs(&self, state: &mut State, folder: &Path) -> io::Result<()> {
        let name = self.snapshots.classifier().name(folder);
        if !self.writer(state)?.log.pending.refs.contains_key(&name) {
            let refs = self.read_refs(state, folder)?;
            self.writer(state)?.add([Entry::RefsRead(name, refs)])?;
        }
        Ok(())
    }

    fn read_refs(&self, state: &mut State, folder: &Path) -> io::Result<Digest> {
        let refs = Refs::read(folder);
        if self.snapshots.classifier().own_git_folder() == Some(folder) {
            state.first_refs.get_or_insert_with(|| refs.clone());
        }
        self.snapshots
            .store
            .objects
            .put(&serde_json::to_vec(&refs)?)
    }

    /// Stores a file that is about to change, and notes whether somebody else has changed it.
    fn keep(&self, state: &mut State, path: &Path, keeping: Keeping) -> io::Result<Option<Node>> {
        let store = &self.snapshots.store;
        let file = path.symlink_metadata().ok();
        let keep = |file| store.keep(path, file, keeping, |bytes| store.objects.put(bytes));
        let node = file.as_ref().map(keep).transpose()?;
        let name = store.classifier.name(path);
        let is_recent = file.is_none_or(|file| Some(change_time(&file)) > state.since);
        let is_foreign = match state.known.get(&name) {
            Some(known) => !is_same(*known, node) && is_recent,
            None => node.is_some() && is_recent,
        };
        if is_foreign && !path.is_dir() {
            state.foreign.insert(name);
        }
        Ok(node)
    }

    /// Takes a snapshot to compare the first call's with. It reads the whole tree.
    pub fn look_ahead(&self) {
        self.with(|state| self.use_store(state));
        // If this fails, so does the first call's snapshot, which reports it.
        let _ = self.snapshots.take();
    }

    /// Notes a background command, which runs for as long as `life` lasts.
    pub(crate) fn note_background(&self, confinement: Option<Confinement>, life: Weak<()>) {
        lock(&self.state).background.push((confinement, life));
    }

    /// Called after a call. If a background command is still running, what changes until the next
    /// call counts as its work.
    pub fn follow_background(&self) {
        let background = lock(&self.state).background.clone();
        let running = background
            .into_iter()
            .rfind(|(_, life)| life.strong_count() > 0);
        if let Some((confinement, _)) = running {
            self.scan(confinement);
        }
    }

    /// Takes a snapshot between two calls. What differs from the last is not the run's work.
    fn catch_up(&self, state: &mut State) -> io::Result<Snapshot> {
        let store = &self.snapshots.store;
        let snapshot = store.snapshot()?;
        let last = state.last_snapshot.replace(snapshot.digest);
        let first = store.first_snapshot.get().copied();
        let last = last.or(first).unwrap_or(snapshot.digest);
        let mut changes = store.diff_snapshots(last, snapshot.digest)?;
        let put_back = state.put_back.len();
        self.vet_background(state, &changes, [last, snapshot.digest])?;
        changes.retain(|change| state.is_foreign(change));
        state.foreign.extend(changes.into_iter().map(|it| it.path));
        let early = lock(&store.changed_early).take().into_iter().flatten();
        state
            .foreign
            .extend(early.filter(|it| !state.known.contains_key(it)));
        if state.put_back.len() == put_back {
            return Ok(snapshot);
        }
        let snapshot = store.snapshot()?;
        state.last_snapshot = Some(snapshot.digest);
        Ok(snapshot)
    }

    /// Called before a command, or any other call that does not say which files it changes. Whatever
    /// changes until the call ends counts as its work. With a `confinement`, that is vetted.
    pub fn scan(&self, confinement: Option<Confinement>) {
        let store = &self.snapshots.store;
        self.with(|state| {
            if self.writer(state)?.log.pending.scan.is_some() {
                return Ok(());
            }
            let snapshot = self.catch_up(state)?;
            let mut entries = vec![Entry::Scanned(snapshot.digest, confinement.is_some())];
            state.confinement = confinement;
            for (folder, digest) in snapshot.repositories {
                let name = store.classifier.name(&folder);
                if self.writer(state)?.log.pending.refs.contains_key(&name) {
                    continue;
                }
                let refs = match state.scanned_refs.get(&folder) {
                    Some((known, refs)) if *known == digest => *refs,
                    _ => self.read_refs(state, &folder)?,
                };
                entries.push(Entry::RefsRead(name, refs));
                state.scanned_refs.insert(folder, (digest, refs));
            }
            self.writer(state)?.add(entries)
        })
    }

    /// Logs what has become of the paths that were announced.
    pub fn reconcile(&self) {
        self.with(|state| self.reconcile_in(state, None))
    }

    /// The autorun files that had harmful changes and have been put back since the last call.
    pub fn take_put_back(&self) -> Vec<TreePath> {
        std::mem::take(&mut lock(&self.state).put_back)
    }

    /// What has been done to git's hooks and configuration, unvetted, since the last call.
    pub fn take_changed_controls(&self) -> Vec<ControlChange> {
        std::mem::take(&mut lock(&self.state).changed_controls)
    }

    /// What the open changeset has done to the work tree's files.
    pub fn changes(&self) -> Vec<OwnChange> {
        self.with(|state| {
            self.reconcile_in(state, None)?;
            let own = self.own_changes(state).into_iter().map(|change| {
                let now = self
                    .snapshots
                    .store
                    .look(&change.path, Keeping::like(change.after))?;
                let is_shared = !is_same(now, change.after) || state.foreign.contains(&change.path);
                Ok(OwnChange { change, is_shared })
            });
            own.collect()
        })
    }

    /// Whether the open changeset has changed a file. Nothing, if the file is not followed, or if
    /// a background command may have changed it between two calls.
    pub fn has_changed(&self, path: &Path) -> Option<bool> {
        let classifier = self.snapshots.classifier();
        let is_followed = path.starts_with(self.snapshots.store.root())
            && !self
                .snapshots
                .store
                .excluded
                .iter()
                .any(|own| path.starts_with(own))
            && !matches!(classifier.coverage(path), Coverage::Unwatched(_));
        let name = classifier.name(path);
        let has_changed = self.changes().iter().any(|own| own.change.path == name);
        let is_alone = lock(&self.state)
            .background
            .iter()
            .all(|(_, life)| life.strong_count() == 0);
        (is_followed && is_alone && self.failure().is_none()).then_some(has_changed)
    }

    /// The ignored files and folders that the open changeset has made. Git may since have stopped
    /// ignoring them.
    pub fn new_ignored(&self) -> Vec<TreePath> {
        let state = lock(&self.state);
        let changes = state.open.iter().flat_map(|open| open.log.net_changes());
        changes
            .filter(|it| it.before.is_none() && it.is_ignored())
            .map(|it| it.path)
            .collect()
    }

    fn own_changes(&self, state: &State) -> Vec<Change> {
        let Some(open) = &state.open else {
            return Vec::new();
        };
        let is_own = |change: &Change| {
            self.snapshots.is_work_tree_file(change)
                && !change.is_empty()
                && !open.log.doubted.contains(&change.path)
        };
        open.log.net_changes().filter(is_own).collect()
    }

    /// Ends the turn or phase.
    pub fn end(&self) {
        self.with(|state| {
            self.reconcile_in(state, None)?;
            if !state.background.is_empty() {
                self.catch_up(state)?;
            }
            self.close(state);
            Ok(())
        })
    }

    fn close(&self, state: &mut State) {
        state.since = Some(SystemTime::now());
        state.foreign.clear();
        state.made_unwatched.clear();
        let has_begun = std::mem::take(&mut state.has_begun);
        let open = state.open.take();
        if open.is_none() && !(has_begun && self.snapshots.folder().exists()) {
            return;
        }
        let has_changes = open.as_ref().is_some_and(|open| open.log.has_changes());
        let is_this = |part: &Part| open.as_ref().is_some_and(|open| open.name == part.log);
        let closed = self.snapshots.change_history(|history| {
            history.parts.retain(|part| has_changes || !is_this(part));
            for part in history.parts.iter_mut().filter(|part| is_this(part)) {
                part.is_open = false;
            }
            if has_changes {
                history.idle = None;
            } else if has_begun {
                history.idle = Some((self.run.clone(), state.name.clone()));
            }
        });
        Self::or_note(state, closed);
    }

    /// Ends the changeset that a killed process left open, and returns what it had changed while it
    /// was `alive`.
    pub fn end_killed(&self, alive: SystemTime) -> Vec<Change> {
        self.with(|state| {
            let parts = Self::or_note(state, self.snapshots.history()).parts;
            let Some(part) = parts.iter().rfind(|it| it.run == self.run && it.is_open) else {
                return Ok(Vec::new());
            };
            self.use_store(state)?;
            state.open = Some(LogWriter::reopen(self.snapshots.folder(), &part.log)?);
            self.reconcile_in(state, Some(alive))?;
            let changes = self.own_changes(state);
            self.close(state);
            Ok(changes)
        })
    }

    /// Ends the last changeset, and deletes what no undo can reach any more. If a file of the store
    /// is damaged, nothing is deleted.
    pub fn finish(&self) -> io::Result<()> {
        self.end();
        let mut state = lock(&self.state);
        state.in_use = None;
        if !state.has_logged || state.history_failure.is_some() {
            return Ok(());
        }
        self.snapshots.collect_if_due()
    }
}
