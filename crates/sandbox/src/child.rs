//! Starts a command so that nothing it starts can outlive it, or outlive Coppice.

use std::{
    ffi::OsString,
    fmt, io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::Stdio,
    sync::LazyLock,
    time::{Duration, Instant},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup, ProcessSession};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{ChildStdin, ChildStdout, Command},
};

use super::capture::{Capture, SharedCapture};
use crate::{Limits, Sandbox};

const MOST_OUTPUT: usize = 1 << 30;
const CHUNK: usize = 256 << 10;
/// How long a command that is stopped has until it is killed.
const GRACE: Duration = Duration::from_millis(250);

/// Standard input is a pipe that only Coppice holds open. When it closes, even by SIGKILL, the
/// group is killed.
const WATCHED: &str = r#"exec 3<&0 </dev/null; (trap '' INT TERM HUP; read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-"#;

/// Added to the output of a command that leaves a process running.
pub const LEFT_RUNNING: &str =
    "[a process that this command left running was stopped; set `background` to keep one]";

/// Programs that would wait for a person, or decorate their output, are told not to.
const UNATTENDED: [(&str, &str); 7] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PYTHONUNBUFFERED", "1"),
];

static SHELL: LazyLock<&str> = LazyLock::new(|| {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&path).any(|folder| folder.join("bash").is_file()) {
        "bash"
    } else {
        "sh"
    }
});

/// Why a command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitReason {
    /// It exited with this status.
    Exit(i32),
    /// This signal ended it.
    Signal(i32),
    /// It was stopped at this time limit.
    TimedOut(Duration),
    /// It was stopped for printing without end.
    Flooded,
}

impl fmt::Display for ExitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut(limit) => {
                write!(f, "timed out after {} s and was stopped", limit.as_secs())
            }
            Self::Flooded => write!(f, "stopped after 1 GiB of output"),
        }
    }
}

/// Where, and within which limits, commands are started.
pub struct Launcher<'a> {
    /// The folder that they start in.
    pub folder: &'a Path,
    /// The folder that the limits call the workspace.
    pub root: &'a Path,
    /// The variables that they do not inherit.
    pub withheld: Vec<OsString>,
    /// Without one, they are not confined.
    pub sandbox: Option<&'a Sandbox>,
    /// What the sandbox allows them.
    pub limits: &'a Limits,
}

impl Launcher<'_> {
    /// A program that starts in the folder and inherits no withheld variable. It is not confined.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command.current_dir(self.folder);
        command
    }

    /// Runs a script to its end.
    pub async fn run(&self, script: &str, limit: Duration) -> io::Result<(Capture, ExitReason)> {
        self.run_into(script, limit, &SharedCapture::default())
            .await
    }

    /// The same, but if the future is dropped, `capture` still holds the output so far.
    pub async fn run_into(
        &self,
        script: &str,
        limit: Duration,
        capture: &SharedCapture,
    ) -> io::Result<(Capture, ExitReason)> {
        let mut child = Child::spawn(self, script)?;
        let pump = child.pump(|bytes| capture.push(bytes) < MOST_OUTPUT);
        let reason = tokio::time::timeout(limit, pump).await;
        let output = capture.take();
        Ok((output, reason.unwrap_or(Ok(ExitReason::TimedOut(limit)))?))
    }
}

/// A word that a shell reads as exactly this text.
pub fn quote(word: &str) -> String {
    shlex::Quoter::new()
        .allow_nul(true)
        .quote(word)
        .unwrap_or_default()
        .into()
}

/// Starts a group of its own, with no terminal to prompt on or draw on.
fn start(command: Command) -> io::Result<Box<dyn ChildWrapper>> {
    static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::fs::File::open("/dev/tty").is_ok());
    let mut command = CommandWrap::from(command);
    // Leaving the session takes a fork, which costs milliseconds with the tokenizer in memory.
    if *HAS_TERMINAL {
        command.wrap(ProcessSession)
    } else {
        command.wrap(ProcessGroup::leader())
    }
    .spawn()
}

/// A program that is spoken to over its input and output. Dropping it kills its whole process
/// group.
pub struct ServerProcess(Box<dyn ChildWrapper>);

impl ServerProcess {
    /// Starts the program, and returns the pipes to talk to it by.
    pub fn spawn(mut command: Command) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = start(command)?;
        let pipes = process
            .stdout()
            .take()
            .zip(process.stdin().take())
            .ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self(process), pipes))
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.0.start_kill().ok();
    }
}

/// Dropping it ends the command's whole process group.
pub struct Child {
    process: Box<dyn ChildWrapper>,
    output: pipe::Receiver,
    has_ended: bool,
    _lifeline: io::PipeWriter,
}

impl Child {
    /// Starts a shell script.
    pub fn spawn(launcher: &Launcher, script: &str) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let (output, writer) = io::pipe()?;
        // Fewer wake-ups for a command that prints a lot. The default size works too.
        #[cfg(target_os = "linux")]
        rustix::pipe::fcntl_setpipe_size(&output, 1 << 20).ok();
        let mut command = launcher.command("/bin/sh");
        command.args(["-c", WATCHED, "sh"]).envs(UNATTENDED);
        if let Some(sandbox) = launcher.sandbox {
            command
                .args(sandbox.command_prefix(launcher.root, launcher.limits)?)
                .envs(sandbox.variables(launcher.limits));
        }
        // Linux's sandbox sees every process that is left. Elsewhere only the shell knows, and only
        // of its own jobs.
        let is_watched = cfg!(target_os = "linux") && launcher.sandbox.is_some();
        let script = if !is_watched && script.replace("&&", "").replace(">&", "").contains('&') {
            format!(
                "__left() {{ [ -z \"$(jobs -pr 2>/dev/null)\" ] || echo '{LEFT_RUNNING}'; }}; trap __left EXIT; {script}"
            )
        } else {
            script.into()
        };
        command.args([*SHELL, "-c", &script]);
        command
            .stdin(watched)
            .stdout(writer.try_clone()?)
            .stderr(Stdio::from(writer));
        let process = start(command)?;
        Ok(Self {
            process,
            output: pipe::Receiver::from_owned_fd(output.into())?,
            has_ended: false,
            _lifeline: lifeline,
        })
    }

    /// Feeds `sink` until the command ends. It does not wait for children that still hold the pipe.
    pub async fn pump(&mut self, mut sink: impl FnMut(&[u8]) -> bool) -> io::Result<ExitReason> {
        let mut chunk = vec![0; CHUNK];
        let mut is_open = true;
        let status = loop {
            tokio::select! {
                read = self.output.read(&mut chunk), if is_open => match read? {
                    0 => is_open = false,
                    read if !sink(&chunk[..read]) => return Ok(ExitReason::Flooded),
                    _ => {}
                },
                status = self.process.inner_mut().wait() => break status?,
            }
        };
        self.has_ended = true;
        self.process.start_kill().ok();
        let mut left = rustix::io::ioctl_fionread(&self.output)? as usize;
        while left > 0 {
            let read = self.output.read(&mut chunk[..left.min(CHUNK)]).await?;
            sink(&chunk[..read]);
            left -= read;
        }
        Ok(status.code().map_or_else(
            || ExitReason::Signal(status.signal().unwrap_or_default()),
            ExitReason::Exit,
        ))
    }

    /// Gives the command a moment to clean up, as git does with its locks. It has ended once
    /// nothing holds its output open.
    fn ask_to_end(&self) -> io::Result<()> {
        self.process
            .signal(rustix::process::Signal::TERM.as_raw())?;
        let start = Instant::now();
        let mut discarded = [0; 4096];
        while start.elapsed() < GRACE {
            match rustix::io::read(&self.output, &mut discarded) {
                Ok(0) => break,
                Ok(_) => {}
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        Ok(())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.has_ended {
            self.ask_to_end().ok();
        }
        self.process.start_kill().ok();
    }
}
