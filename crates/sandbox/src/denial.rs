//! What was refused, and what would allow it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::{HostPattern, network::authority};

/// A widening of the limits.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    /// To reach the whole network.
    Network,
    /// To reach one host.
    Host(HostPattern),
    /// To reach one service on this machine.
    Port(u16),
    /// To read this hidden path.
    Read(PathBuf),
    /// To write at this path.
    Write(PathBuf),
    /// To run where there is no sandbox.
    Unconfined,
    /// To make one call that a rule of the user asks about. It widens nothing.
    Call,
    /// For what the user runs by hand.
    Everything,
}

impl Grant {
    /// Whether it is for one host or one port.
    pub fn is_for_one_address(&self) -> bool {
        matches!(self, Self::Host(_) | Self::Port(_))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network => f.write_str("with network access"),
            Self::Host(host) => write!(f, "with network access to {host}"),
            Self::Port(port) => write!(f, "with access to port {port}"),
            Self::Read(path) => write!(f, "with read access to {}", path.display()),
            Self::Write(path) => write!(f, "with write access to {}", path.display()),
            Self::Call => f.write_str("within the usual limits"),
            Self::Unconfined | Self::Everything => f.write_str("outside the sandbox"),
        }
    }
}

/// Something that the sandbox refused, in words.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// Such as `writing /etc/hosts`.
    pub what: String,
    /// What would allow it.
    pub grant: Grant,
    /// Whether it was only read from a command's output. A guess decides nothing.
    pub is_guess: bool,
}

impl Denial {
    /// How each [notice](Self::notice) begins.
    pub const NOTICE_START: &str = "[denied by the sandbox: ";

    /// A denial that is known for a fact.
    pub fn new(what: impl Into<String>, grant: Grant) -> Self {
        Self {
            what: what.into(),
            grant,
            is_guess: false,
        }
    }

    /// The denial of reading a hidden file, which the model knows as `name`.
    pub fn of_reading(name: &str, path: &Path) -> Self {
        Self::new(format!("reading {name}"), Grant::Read(path.into()))
    }

    /// The line that tells the model.
    pub fn notice(&self) -> String {
        let flag = |flag: &str| format!("The user can allow it with {flag}");
        let remedy = match &self.grant {
            Grant::Network => flag("--allow-network"),
            Grant::Host(host) => flag(&format!("--allow-host {host} or --allow-network")),
            Grant::Port(port) => flag(&format!("--allow-port {port}")),
            Grant::Read(_) => flag("--allow-read"),
            Grant::Write(_) => {
                "Scratch files can go in $TMPDIR, and the user can allow this with --allow-write"
                    .into()
            }
            Grant::Call | Grant::Unconfined | Grant::Everything => {
                "Only the user can allow it".into()
            }
        };
        format!("{}{}. {remedy}.]", Self::NOTICE_START, self.what)
    }
}

/// A connection that a command tried, and the sandbox did not let it make.
#[derive(Clone, Debug, PartialEq)]
pub enum Refused {
    /// To connect to this Unix socket.
    Socket(PathBuf),
    /// To look up this name.
    Lookup(String),
    /// To connect to this host and port.
    Connection(String, u16),
    /// To connect to the service that listens on this port of the machine.
    Port(u16),
}

impl Refused {
    /// Programs try many sockets that they can do without, so the refusal of one is worth telling only
    /// if the command has failed or complained.
    pub fn is_worth_telling(&self, output: &str, has_failed: bool) -> bool {
        !matches!(self, Self::Socket(_)) || has_failed || crate::guess::has_complaint(output)
    }

    /// `name` gives a path's name for the model.
    pub fn denial(&self, name: &dyn Fn(&Path) -> String) -> Denial {
        match self {
            Self::Socket(path) => Denial::new(
                format!("connecting to {}", name(path)),
                Grant::Write(path.clone()),
            ),
            Self::Lookup(host) => Denial::new(
                format!("network access to {host}"),
                Grant::Host(HostPattern::of(host)),
            ),
            Self::Connection(host, port) => Denial::new(
                format!("network access to {}", authority(host, *port)),
                Grant::Host(HostPattern::of(host)),
            ),
            Self::Port(port) => Denial::new(
                format!("connecting to the user's service on port {port}"),
                Grant::Port(*port),
            ),
        }
    }
}
