//! The one way in which Coppice runs git: a list of arguments in, and its whole output or an error
//! out.
//!
//! A command that reads or writes the work tree's files can start a filter or a hook, so it runs
//! through [`GitCommand::confined`]. The others run outside the sandbox, with hooks, the file
//! monitor and every transport switched off.

use std::{
    ffi::OsString,
    fmt::Display,
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use coppice_sandbox::{ExitReason, Launcher, quote};
use tempfile::NamedTempFile;

/// Hooks can run a whole test suite.
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The variables that would lead git to another repository than the one that is meant.
const LOCATIONS: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
];

const STARTS_NOTHING: [&str; 3] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "log.showSignature=false",
];

/// One call of git.
#[derive(Clone, Default)]
#[must_use]
pub struct GitCommand {
    /// Each is `name=value`.
    settings: Vec<&'static str>,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    input: Vec<u8>,
}

impl GitCommand {
    /// The first argument is the subcommand.
    pub fn new(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::default().args(arguments)
    }

    /// The command that prints where one of git's own files is.
    pub fn path_of(name: &str) -> Self {
        Self::new(["rev-parse", "--path-format=absolute", "--git-path", name])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds a setting, as `name=value`.
    pub fn setting(mut self, setting: &'static str) -> Self {
        self.settings.push(setting);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Sets its standard input.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Has it commit under Coppice's own name.
    pub fn as_coppice(self) -> Self {
        self.env("GIT_AUTHOR_NAME", "Coppice")
            .env("GIT_AUTHOR_EMAIL", "coppice@localhost")
            .env("GIT_COMMITTER_NAME", "Coppice")
            .env("GIT_COMMITTER_EMAIL", "coppice@localhost")
    }

    fn words(&self) -> impl Iterator<Item = OsString> {
        let settings = self.settings.iter().flat_map(|setting| ["-c", setting]);
        settings.map(Into::into).chain(self.arguments.clone())
    }

    fn error(&self, what: impl Display) -> io::Error {
        let name = self.arguments.first().cloned().unwrap_or_default();
        io::Error::other(format!("`git {}` {what}", name.display()))
    }

    fn start(&self, folder: &Path, errors: Stdio) -> io::Result<Child> {
        let mut command = Command::new("git");
        for name in LOCATIONS {
            command.env_remove(name);
        }
        command
            .current_dir(folder.parent().unwrap_or(folder))
            .env("GIT_ALLOW_PROTOCOL", "")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .envs(self.variables.clone())
            .arg("--git-dir")
            .arg(folder)
            .args(self.words())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors)
            .spawn()
            .map_err(|error| self.error(format_args!("could not be started: {error}")))
    }

    /// Starts it outside the sandbox, to be spoken to over its input and output.
    pub fn spawn_in(mut self, folder: &Path) -> io::Result<Child> {
        self.settings.extend(STARTS_NOTHING);
        self.start(folder, Stdio::null())
    }

    /// Runs it outside the sandbox, and blocks. `folder` is a git folder, or a `.git` file that
    /// leads to one.
    pub fn output_in(mut self, folder: &Path) -> io::Result<Vec<u8>> {
        self.settings.extend(STARTS_NOTHING);
        self.output_as_configured(folder)
    }

    /// Runs it with no setting of ours on top. That is safe only for reading the configuration.
    pub fn output_as_configured(self, folder: &Path) -> io::Result<Vec<u8>> {
        let mut child = self.start(folder, Stdio::piped())?;
        let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let input = &self.input;
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output()
        })?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(self.error(format_args!("failed: {}", said.trim())));
        }
        Ok(output.stdout)
    }

    /// Runs it outside the sandbox, and returns its output without the last line's end.
    pub fn text_in(self, folder: &Path) -> io::Result<String> {
        let bytes = self.output_in(folder)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end().into())
    }

    /// Runs it at the launcher's root, as confined as any command. `temporary` is a folder that
    /// commands can write. The error holds whatever git and its hooks printed.
    pub async fn confined(self, launcher: Launcher<'_>, temporary: &Path) -> io::Result<Vec<u8>> {
        let mut launcher = Launcher {
            folder: launcher.root,
            ..launcher
        };
        launcher.variables.push(("GIT_OPTIONAL_LOCKS", "0".into()));
        launcher.variables.extend(self.variables.clone());

        // A launcher gives no input, and keeps only the ends of a long output.
        let mut input = NamedTempFile::new_in(temporary)?;
        input.write_all(&self.input)?;
        let mut output = NamedTempFile::new_in(temporary)?;
        let words = Vec::from_iter(self.words().map(|word| quote(&word.to_string_lossy())));
        let [from, to] = [&input, &output].map(|file| quote(&file.path().to_string_lossy()));
        let script = format!("exec git {} <{from} >{to}", words.join(" "));

        let ran = launcher.run(&script, TIME_LIMIT).await;
        let (said, ending) =
            ran.map_err(|error| self.error(format_args!("could not be started: {error}")))?;
        let mut bytes = Vec::new();
        output.read_to_end(&mut bytes)?;
        if ending == ExitReason::Exit(0) {
            return Ok(bytes);
        }
        let mut said = said;
        said.push(&bytes);
        Err(self.error(format_args!(
            "failed ({ending}): {}",
            said.into_text().trim()
        )))
    }
}
