//! Starts a command so that nothing it starts can outlive it, or outlive Coppice.

use std::{
    ffi::OsString,
    fmt, io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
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

/// Standard input is a socket that only Coppice holds open. When it closes, even by SIGKILL, the
/// group is killed. The redirection of the command's own input follows.
const WATCHED: &str =
    r#"exec 3<&0; (trap '' INT TERM HUP; read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-"#;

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

/// Package managers would try a refused connection again for minutes.
const NO_RETRIES: [&str; 7] = [
    "CARGO_NET_RETRY",
    "npm_config_fetch_retries",
    "pnpm_config_fetch_retries",
    "PIP_RETRIES",
    "UV_HTTP_RETRIES",
    "YARN_HTTP_RETRY",
    "BUNDLE_RETRY",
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
    pub limits: Limits,
    /// Variables that they get besides.
    pub variables: Vec<(&'static str, OsString)>,
    /// Shell text that runs before each script, inside the sandbox.
    pub prelude: String,
    /// Whether the user can reach the servers that they start.
    pub publishes_ports: bool,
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

    /// Runs a script to its end. If the future is dropped, `capture` still holds the output so far.
    pub async fn run_into(
        &self,
        script: &str,
        limit: Duration,
        capture: &SharedCapture,
    ) -> io::Result<(Capture, ExitReason)> {
        let mut child = Child::spawn(self, script, capture)?;
        let reason = tokio::time::timeout(limit, child.pump(MOST_OUTPUT)).await;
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

/// Whether a script may start a background command with `&`. Text that is not understood may, and
/// so may what `eval` takes from a variable.
fn may_start_in_background(script: &str) -> bool {
    coppice_shell::Script::parse(script).map_or(true, |script| {
        let mut commands = script.commands.iter();
        commands.any(|it| it.place.is_background || it.program() == "eval")
    })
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
    capture: SharedCapture,
    has_ended: bool,
    _lifeline: UnixStream,
}

impl Child {
    /// Starts a shell script, whose output and refusals go to `capture`.
    pub fn spawn(launcher: &Launcher, script: &str, capture: &SharedCapture) -> io::Result<Self> {
        let (watched, lifeline) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        // Fewer wake-ups for a command that prints a lot. The default size works too.
        #[cfg(target_os = "linux")]
        rustix::pipe::fcntl_setpipe_size(&output, 1 << 20).ok();
        let mut command = launcher.command("/bin/sh");
        // Linux's helper answers over the socket, and gives the script no input itself.
        let has_helper = cfg!(target_os = "linux") && launcher.sandbox.is_some();
        let input = if has_helper { "" } else { "</dev/null" };
        command
            .args(["-c", &format!("{WATCHED} {input}"), "sh"])
            .envs(UNATTENDED)
            .envs(launcher.variables.clone());
        if let Some(sandbox) = launcher.sandbox {
            if sandbox.has_namespaces() {
                sandbox.tmp.admit_named_in(script);
            }
            let layout = sandbox.layout(launcher.root, &launcher.limits);
            command.envs(sandbox.variables(script, &launcher.limits));
            // uv would warn that it cannot link from its cache, which is another mount.
            command.env("UV_LINK_MODE", "copy");
            if !layout.network.is_open {
                command.envs(NO_RETRIES.map(|name| (name, "0")));
            }
            let jail = sandbox.jail()?;
            jail.confine(&mut command, layout, launcher, &lifeline, capture)?;
        }
        // Linux's sandbox sees every process that is left. Elsewhere only the shell knows, and only
        // of its own background commands.
        let script = if !has_helper && may_start_in_background(script) {
            format!(
                "__left() {{ [ -z \"$(jobs -pr 2>/dev/null)\" ] || echo '{LEFT_RUNNING}'; }}; trap __left EXIT; {script}"
            )
        } else {
            script.into()
        };
        command.args([*SHELL, "-c", &format!("{}{script}", launcher.prelude)]);
        command
            .stdin(OwnedFd::from(watched))
            .stdout(writer.try_clone()?)
            .stderr(Stdio::from(writer));
        let process = start(command)?;
        Ok(Self {
            process,
            output: pipe::Receiver::from_owned_fd(output.into())?,
            capture: capture.clone(),
            has_ended: false,
            _lifeline: lifeline,
        })
    }

    /// Captures the output until the command ends, or has printed `most` bytes that nobody took. It
    /// does not wait for children that still hold the pipe.
    pub async fn pump(&mut self, most: usize) -> io::Result<ExitReason> {
        let mut chunk = vec![0; CHUNK];
        let mut is_open = true;
        let status = loop {
            tokio::select! {
                read = self.output.read(&mut chunk), if is_open => match read? {
                    0 => is_open = false,
                    read if self.capture.push(&chunk[..read]) >= most => return Ok(ExitReason::Flooded),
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
            self.capture.push(&chunk[..read]);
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
