//! Confines commands with the system's `sandbox-exec`.

use std::{io, os::unix::net::UnixStream, path::Path};

use tokio::process::Command;

use super::{
    Launcher, Layout, SharedCapture,
    caches::Cache,
    seatbelt::{PROGRAM, Seatbelt},
};

pub(super) struct Jail(Seatbelt);

/// Nothing here runs as a helper.
pub fn run_as_helper() {}

impl Jail {
    pub fn start(_: &mut [Cache]) -> io::Result<Self> {
        if !Path::new(PROGRAM).exists() {
            return Err(io::Error::other(format!("{PROGRAM} is missing")));
        }
        Seatbelt::new().map(Self)
    }

    pub fn supervises(&self) -> bool {
        false
    }

    pub fn has_namespaces(&self) -> bool {
        false
    }

    /// Adds the words that run the rest of a command line inside the sandbox.
    pub fn confine(
        &self,
        command: &mut Command,
        layout: Layout,
        _: &Launcher,
        _: &UnixStream,
        _: &SharedCapture,
    ) -> io::Result<()> {
        self.0.confine(command.as_std_mut(), layout)
    }
}
