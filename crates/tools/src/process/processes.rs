//! A conversation's commands: the one in the foreground, and the background commands, which go on
//! until the conversation ends. The model knows a background command as a "job".

use std::{
    io,
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

use coppice_sandbox::{Child, ExitReason, SharedCapture, lock};
use coppice_workspace::{Guard, Masked, Source, Workspace};
use tokio::{sync::watch, task::AbortHandle};

use crate::{context::learn_secrets, output::Attempt};

const MOST_RUNNING: usize = 16;
const RUNNING: &str = "running";

/// A conversation's commands.
#[derive(Default)]
pub struct Processes {
    background: Mutex<Vec<Arc<BackgroundCommand>>>,
    /// What the command in the foreground has printed so far.
    pub foreground: SharedCapture,
    /// The last command's output, until the result that holds it is masked.
    pub masked_output: Mutex<Option<Masked>>,
    /// Whether a failure has listed the withheld variables yet.
    pub has_named_withheld: AtomicBool,
}

struct BackgroundCommand {
    script: String,
    unread: SharedCapture,
    /// A line that was read before its end, and may stop in the middle of a secret.
    held: Mutex<String>,
    ending: watch::Receiver<Option<ExitReason>>,
    task: AbortHandle,
    /// The guard is kept until the command has ended and its changes to protected files are undone.
    guard: Mutex<Option<Guard>>,
}

impl Drop for BackgroundCommand {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Processes {
    /// Starts a background command, and returns its number.
    pub fn start(&self, workspace: &Workspace, script: &str) -> io::Result<usize> {
        self.put_back();
        let mut commands = lock(&self.background);
        if commands
            .iter()
            .filter(|command| !command.task.is_finished())
            .count()
            >= MOST_RUNNING
        {
            return Err(io::Error::other(format!(
                "{MOST_RUNNING} jobs are running; stop one first"
            )));
        }
        let guard = Guard::start(workspace)?;

        let unread = SharedCapture::default();
        let life = Arc::default();
        let mut child = Child::spawn(&guard.background_launcher(&life), script, &unread)?;
        let (report, ending) = watch::channel(None);
        let task = tokio::spawn(async move {
            let ending = child.pump(usize::MAX).await.ok();
            drop(life);
            report.send_replace(ending);
        });
        commands.push(Arc::new(BackgroundCommand {
            script: script.into(),
            unread,
            held: Mutex::default(),
            ending,
            task: task.abort_handle(),
            guard: Some(guard).into(),
        }));
        Ok(commands.len())
    }

    /// What a background command has printed since it was last read, after waiting up to `wait` for
    /// it to end.
    pub async fn read(
        &self,
        workspace: &Workspace,
        number: usize,
        wait: Duration,
        stop: bool,
    ) -> Attempt<String> {
        let command = lock(&self.background).get(number.wrapping_sub(1)).cloned();
        let command = command.ok_or_else(|| {
            format!("There is no job {number}. Jobs end with their conversation.")
        })?;
        if stop {
            command.task.abort();
        }
        let mut ending = command.ending.clone();
        let state = match tokio::time::timeout(wait, ending.wait_for(Option::is_some)).await {
            Ok(Ok(ending)) => ending.map(|ending| ending.to_string()).unwrap_or_default(),
            Ok(Err(_)) => "stopped".into(),
            Err(_) => RUNNING.into(),
        };
        let mut capture = command.unread.take();
        let refusals = std::mem::take(&mut capture.refusals);
        let mut notices = self.put_back();
        notices.extend(capture.served.iter().copied().map(served));
        let held = &mut *lock(&command.held);
        let mut text = std::mem::take(held) + &capture.into_text();
        if state == RUNNING {
            learn_secrets(workspace, &command.script);
            *held = text;
            text = workspace.secrets.take_complete(held);
        }
        notices.extend(workspace.explain(&refusals, &text, false, false).notices);
        let notices: String = notices.into_iter().map(|notice| notice + "\n").collect();
        let text = format!("[job {number}: {state}]\n{notices}{text}");
        Ok(self.mask_once(workspace, &command.script, text))
    }

    /// Masks what a command has printed, and keeps a copy so that its result is not searched again.
    pub fn mask_once(&self, workspace: &Workspace, command: &str, printed: String) -> String {
        learn_secrets(workspace, command);
        let masked = workspace.secrets.mask(printed, Source::Output(command));
        lock(&self.masked_output).insert(masked).to_string()
    }

    /// Undoes what background commands have done to protected files so far, and returns the lines
    /// that say so.
    pub fn put_back(&self) -> Vec<String> {
        let put_back = |command: &Arc<BackgroundCommand>| {
            let mut guard = lock(&command.guard);
            if command.task.is_finished() {
                guard.take()?.finish()
            } else {
                guard.as_ref()?.put_back()
            }
        };
        lock(&self.background).iter().filter_map(put_back).collect()
    }
}

fn served((port, is_reachable): (u16, bool)) -> String {
    if is_reachable {
        format!("[the user can reach this server at localhost:{port}]")
    } else {
        format!(
            "[the user cannot reach this server, since port {port} is not free on their machine]"
        )
    }
}
