//! A scratch workspace with a home folder of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use crate::Server;

/// A scratch workspace, which is deleted when this is dropped.
pub struct Project {
    binary: PathBuf,
    /// Holds the workspace, the home folder, and `outside`.
    pub base: PathBuf,
    /// The workspace.
    pub root: PathBuf,
    /// What programs get as `HOME`.
    pub home: PathBuf,
    /// A folder that is neither.
    pub outside: PathBuf,
    _scratch: tempfile::TempDir,
}

/// How a run of the binary ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code, or -1 if a signal ended it.
    pub code: i32,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self {
            code: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }
}

impl Ran {
    /// Runs a program to its end.
    pub fn of(command: &mut Command) -> Self {
        command.output().expect("the program starts").into()
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.out, self.err
        );
        self
    }

    /// Asserts that one of the two streams holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no `{text}` in stdout:\n{}\nstderr:\n{}",
            self.out,
            self.err
        );
        self
    }

    /// The last line of standard output, as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.out.lines().next_back().unwrap_or_default())
            .expect("the last line is JSON")
    }
}

impl Project {
    /// An empty project in which to run this binary.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::within(&std::env::temp_dir(), binary)
    }

    /// The same, somewhere in this folder.
    pub fn within(folder: &std::path::Path, binary: impl Into<PathBuf>) -> Self {
        let scratch = tempfile::tempdir_in(folder).expect("a temporary folder");
        let base = scratch.path().canonicalize().expect("it exists");
        let [root, home, outside, _] = ["project", "home", "outside", "tmp"].map(|name| {
            fs::create_dir(base.join(name)).expect("a new folder");
            base.join(name)
        });
        Self {
            binary: binary.into(),
            base,
            root,
            home,
            outside,
            _scratch: scratch,
        }
    }

    /// `path` is from the root, unless it is absolute.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(path, content))
            .expect("the file can be written");
        self
    }

    /// A file's text. `path` is from the root, unless it is absolute.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).expect("the file can be read")
    }

    /// Whether there is a file, folder or link at this path.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// A program that starts in the root, with nothing of the tester's environment but the
    /// toolchains.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env_clear()
            .env("HOME", &self.home)
            .env("TMPDIR", self.base.join("tmp"));
        let real_home = std::env::home_dir().unwrap_or_default();
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            command.env(
                name,
                std::env::var_os(name).unwrap_or(real_home.join(usual).into()),
            );
        }
        command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            // A reviewer would take the scripted replies that are meant for the work.
            .env("AGENT_REVIEW", "off");
        command
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::of(self.command("sh").args(["-ec", script]))
            .exits(0)
            .out
    }

    /// Makes the root a repository, with what it holds as the first commit.
    pub fn commit(&self) -> &Self {
        self.sh("git init -qb main; git add -A");
        self.sh(
            "git -c user.name=Test -c user.email=test@localhost commit -qm start --allow-empty",
        );
        self
    }

    /// The binary, with these arguments.
    pub fn agent(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.binary);
        command.args(arguments);
        command
    }

    /// Runs the binary to its end.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.agent(arguments))
    }

    /// The binary, set to use `server`.
    pub fn agent_on(&self, server: &Server, arguments: &[&str]) -> Command {
        let mut command = self.agent(arguments);
        for (flag, value) in [
            ("--base-url", &*server.url),
            ("--model", "scripted"),
            ("--window", "128000"),
        ] {
            command.args([flag, value].iter().filter(|_| !arguments.contains(&flag)));
        }
        command
    }

    /// Runs the binary to its end against `server`.
    pub fn run_on(&self, server: &Server, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.agent_on(server, arguments))
    }

    /// The folder of the newest run.
    pub fn last_run(&self) -> PathBuf {
        self.run(&["log", "list", "--json", "--all"]).json()[0]["folder"]
            .as_str()
            .expect("there is a run")
            .into()
    }
}
