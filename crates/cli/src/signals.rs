//! The signals that ask the program to end.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::Exit;

pub struct Termination {
    terminate: Signal,
    /// Nothing under `nohup`, whose user wants the run to outlive the terminal.
    hangup: Option<Signal>,
}

impl Termination {
    pub fn listen() -> io::Result<Self> {
        let hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup()));
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            hangup: hangup.transpose()?,
        })
    }

    /// Waits for SIGTERM or SIGHUP, and gives the exit code that stands for it.
    pub async fn requested(&mut self) -> Exit {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.terminate.recv() => Exit::TERMINATED,
            Some(()) = hangup => Exit::HUNG_UP,
        }
    }
}

#[allow(unsafe_code)]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
