//! The end of a server's error output, which usually says why it failed.

use std::{
    io,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use coppice_sandbox::{lock, without_escapes};
use tokio::{io::AsyncReadExt, net::unix::pipe, sync::watch};

const KEPT_BYTES: usize = 4 << 10;
const SHOWN_LINES: usize = 8;
/// A server's last words can come after its other streams have closed.
const GRACE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct ErrorOutput {
    tail: Arc<Mutex<Vec<u8>>>,
    /// Closes when the output has ended.
    is_open: watch::Receiver<()>,
}

impl ErrorOutput {
    /// Starts to collect a server's error output, and returns the stream to give to the server too.
    pub fn collect() -> io::Result<(Self, Stdio)> {
        let (reader, writer) = io::pipe()?;
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let (open, is_open) = watch::channel(());
        let tail = Arc::<Mutex<Vec<u8>>>::default();
        let kept = tail.clone();
        tokio::spawn(async move {
            let mut buffer = [0; KEPT_BYTES];
            while let Ok(count @ 1..) = reader.read(&mut buffer).await {
                let mut kept = lock(&kept);
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
            drop(open);
        });
        Ok((Self { tail, is_open }, writer.into()))
    }

    /// What to add to a message about a failure. Nothing, if the server has said nothing.
    pub async fn quoted(&self) -> String {
        let mut is_open = self.is_open.clone();
        tokio::time::timeout(GRACE, is_open.changed()).await.ok();
        let tail = lock(&self.tail).clone();
        let text = without_escapes(String::from_utf8_lossy(&tail).into());
        // The first line may have lost its start, and with it what marks a secret.
        let whole_lines = text.lines().skip(usize::from(tail.len() == KEPT_BYTES));
        let lines: Vec<_> = whole_lines.filter(|line| !line.trim().is_empty()).collect();
        match &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
            [] => String::new(),
            last => format!("\nIts error output ends:\n  {}", last.join("\n  ")),
        }
    }
}
