//! Confines commands with the system's `sandbox-exec`.

use std::{io, path::Path};

use super::{Layout, caches::Cache};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

pub(super) struct Jail;

/// Nothing here runs as a helper.
pub fn run_as_helper() {}

impl Jail {
    pub fn start(_: &mut [Cache]) -> io::Result<Self> {
        Path::new(PROGRAM)
            .exists()
            .then_some(Self)
            .ok_or_else(|| io::Error::other(format!("{PROGRAM} is missing")))
    }

    /// Later rules win. Paths go in as parameters, so that none is ever read as profile text.
    pub fn command_prefix(&self, layout: Layout) -> io::Result<Vec<String>> {
        let mut profile = String::from(concat!(
            r#"(version 1)(allow default)(deny file-write*)(deny network*)(deny appleevent-send)(deny lsopen)"#,
            r#"(deny mach-lookup (global-name "com.apple.SecurityServer"))"#,
            r#"(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/ptmx") (subpath "/dev/fd"))"#,
            r#"(allow network-bind network-inbound (local ip "localhost:*"))"#,
            r#"(allow network-outbound (remote ip "localhost:*"))"#,
        ));
        if layout.network {
            profile += r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))"#;
        }
        let rules = [
            ("allow file-write* network*", layout.writable),
            ("deny file-write*", layout.read_only),
            ("deny file-read* file-write*", layout.hidden),
        ];
        let mut line = vec![PROGRAM.to_owned()];
        for (rule, paths) in rules {
            for path in paths {
                let name = format!("P{}", line.len());
                profile += &format!(r#"({rule} (subpath (param "{name}")))"#);
                line.push(format!("-D{name}={}", path.display()));
            }
        }
        line.extend(["-p".into(), profile]);
        Ok(line)
    }
}
