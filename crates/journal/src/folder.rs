//! One run's folder. Whatever differs between two like runs (times, paths, addresses) is in
//! `run.json`.

use std::{
    fs,
    io::{ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use coppice_context::ResultId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{At, Error, FORMAT_VERSION, Log, Result, files::if_present, read_json, read_text};

/// What `run.json` holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Meta {
    /// The version of the folder's format.
    pub format: u32,
    /// When the run began.
    pub started: Timestamp,
    /// The root of the workspace in which it last ran.
    pub workspace: PathBuf,
    /// The plan's path, or the start of the task.
    pub title: String,
    /// Whether lists leave it out, since nothing has happened in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlisted: bool,
    /// How the last process that wrote the run ended.
    pub exit: Option<u8>,
    /// Why it ended so, if it ran unattended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The last wait for a provider that the process has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// How many records the logs had then, since a hash chain cannot show that its end is missing.
    pub records: usize,
    /// The commit that the run began at. What was uncommitted is in `start.patch`.
    pub commit: Option<String>,
    /// The git branch that it began on.
    pub branch: Option<String>,
    /// The working folder, from the git root.
    pub subfolder: PathBuf,
    /// For a run outside a store: when a store last entered it in its register. It tells this run
    /// from another at the same path, and from a copy that has gone on elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registered: Option<Timestamp>,
    /// What the front end needs in order to resume.
    pub options: serde_json::Value,
}

/// A wait for a provider that is down or over its limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// When the next request is sent.
    pub until: Timestamp,
    /// What the provider said.
    pub reason: String,
}

impl Meta {
    /// The data of a run that begins now.
    pub fn new(workspace: &Path, title: &str, options: serde_json::Value) -> Self {
        let format = FORMAT_VERSION;
        let started = Timestamp::now();
        let workspace = workspace.into();
        let title = title.into();
        Self {
            format,
            started,
            workspace,
            title,
            is_unlisted: false,
            exit: None,
            reason: None,
            wait: None,
            records: 0,
            commit: None,
            branch: None,
            subfolder: PathBuf::new(),
            registered: None,
            options,
        }
    }
}

/// A handle to one run's folder.
#[derive(Clone, Debug)]
pub struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    /// Starts a run in a folder that is new or empty.
    pub fn create(path: &Path, meta: &Meta) -> Result<Self> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .at(path)?;
        if fs::read_dir(path).at(path)?.next().is_some() {
            let path = path.display();
            return Err(Error::Refused(format!(
                "{path} is not empty; to go on with a run there, use `agent resume {path}`"
            )));
        }
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).at(path)?;
        let folder = Self {
            path: path.canonicalize().at(path)?,
        };
        // Inside a workspace, it must stay out of commits and out of the model's searches.
        folder.write(".gitignore", b"*\n")?;
        folder.set_meta(meta)?;
        Ok(folder)
    }

    /// Opens a run, unless its format is newer than this version's.
    pub fn open(path: &Path) -> Result<Self> {
        if !Self::exists(path) {
            return Err(Error::Refused(format!(
                "{} is not a run folder: it has no run.json",
                path.display()
            )));
        }
        let folder = Self {
            path: path.canonicalize().at(path)?,
        };
        folder.meta()?;
        Ok(folder)
    }

    /// Whether there is a run at this path.
    pub fn exists(path: &Path) -> bool {
        path.join("run.json").is_file()
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name by which a person can refer to the run.
    pub fn id(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// Where `run.json` is.
    pub fn meta_path(&self) -> PathBuf {
        self.path.join("run.json")
    }

    /// Reads `run.json`.
    pub fn meta(&self) -> Result<Meta> {
        let path = self.meta_path();
        let meta: serde_json::Value =
            read_json(&path)?.ok_or_else(|| Error::invalid(&path, "it is missing"))?;
        if let Some(format) = meta["format"]
            .as_u64()
            .filter(|format| *format > FORMAT_VERSION.into())
        {
            let path = self.path.display();
            return Err(Error::Refused(format!(
                "{path} has format {format}, which needs a newer version of Coppice"
            )));
        }
        serde_json::from_value(meta).map_err(|error| Error::invalid(&path, error))
    }

    fn set_meta(&self, meta: &Meta) -> Result<()> {
        self.write(
            "run.json",
            &serde_json::to_vec_pretty(meta)
                .map_err(Into::into)
                .at(&self.path)?,
        )
    }

    /// Takes the log for writing, unless another process has it.
    pub fn lock(&self) -> Result<Log> {
        let outputs = self.path.join("outputs");
        fs::create_dir_all(&outputs).at(&outputs)?;
        Log::lock(&self.path.join("context.jsonl"))
    }

    /// Whether a process is writing the run now.
    pub fn is_live(&self) -> bool {
        let log = fs::File::open(self.path.join("context.jsonl"));
        log.is_ok_and(|log| matches!(log.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Until when the last process that wrote the run was alive.
    pub fn last_alive(&self) -> Result<std::time::SystemTime> {
        let path = self.path.join("context.jsonl");
        path.metadata().and_then(|log| log.modified()).at(&path)
    }

    /// When `run.json` was last written, as it is when a process closes the run.
    pub fn meta_changed(&self) -> Result<std::time::SystemTime> {
        let path = self.meta_path();
        path.metadata().and_then(|file| file.modified()).at(&path)
    }

    /// Where a result's whole output is stored.
    pub fn output_path(&self, id: ResultId) -> PathBuf {
        self.path.join(format!("outputs/{id}.txt"))
    }

    /// The file behind a result's id or a handoff's name.
    pub fn stored(&self, name: &str) -> Option<PathBuf> {
        let handoff = Path::new(name.trim())
            .file_name()?
            .to_str()
            .filter(|name| name.starts_with("handoff-"));
        let path = handoff
            .map(|name| self.path.join(name))
            .or_else(|| Some(self.output_path(name.parse().ok()?)))?;
        // A folder from elsewhere could hold a link to any file.
        path.symlink_metadata()
            .is_ok_and(|file| file.is_file())
            .then_some(path)
    }

    /// Copies the whole run into `other`, which keeps its own `run.json`.
    pub fn copy_into(&self, other: &Self) -> Result<()> {
        for part in ["", "outputs", "conversations"] {
            let from = self.path.join(part);
            let to = other.path.join(part);
            fs::create_dir_all(&to).at(&to)?;
            for entry in fs::read_dir(&from).at(&from)? {
                let entry = entry.at(&from)?;
                let is_file = entry.file_type().at(&entry.path())?.is_file();
                if is_file && entry.file_name() != "run.json" {
                    fs::copy(entry.path(), to.join(entry.file_name())).at(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    /// Rewrites `run.json`.
    pub fn change_meta(&self, change: impl FnOnce(&mut Meta)) -> Result<()> {
        let mut meta = self.meta()?;
        change(&mut meta);
        self.set_meta(&meta)
    }

    /// Stores a result's whole output.
    pub fn set_output(&self, id: ResultId, text: &str) -> Result<()> {
        let path = self.output_path(id);
        fs::write(&path, text).at(&path)
    }

    /// Keeps the result of an unattended run, as Markdown.
    pub fn set_summary(&self, markdown: &str) -> Result<()> {
        self.write("summary.md", markdown.as_bytes())
    }

    /// Leaves a message for the process that writes the run, after those that are there.
    pub fn add_message(&self, text: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path).at(&self.path)?;
        file.write_all(text.as_bytes()).at(&self.path)?;
        let mut number = 1;
        while let Err(refused) = file.persist_noclobber(self.message_path(number)) {
            if refused.error.kind() != ErrorKind::AlreadyExists {
                return Err(refused.error).at(&self.path);
            }
            file = refused.file;
            number += 1;
        }
        Ok(())
    }

    /// The message that was left with this number, from 1.
    pub fn message(&self, number: usize) -> Result<Option<String>> {
        let path = self.message_path(number);
        // A folder from elsewhere could hold a link to any file.
        if !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return Ok(None);
        }
        read_text(&path)
    }

    fn message_path(&self, number: usize) -> PathBuf {
        self.path.join(format!("message-{number}.txt"))
    }

    /// The bytes of a file of the folder, or `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path.join(name);
        if_present(fs::read(&path)).at(&path)
    }

    /// Deletes a file of the folder, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        if_present(fs::remove_file(&path)).map(drop).at(&path)
    }

    /// Replaces a file of the folder atomically, so that a kill leaves the old or the new.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.path.join(name);
        let mut file = tempfile::NamedTempFile::new_in(&self.path).at(&path)?;
        file.write_all(bytes).at(&path)?;
        file.persist(&path).map(drop).map_err(Into::into).at(&path)
    }
}
