//! What commands may reach beyond the sandbox's own loopback.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};

/// The part of the network that the user has allowed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// Whether that is all of it.
    pub is_open: bool,
    /// Hosts on the network.
    pub hosts: Vec<HostPattern>,
    /// Services on this machine.
    pub ports: Vec<u16>,
}

impl Network {
    /// Whether a name may be looked up, which it may if any of its ports is allowed.
    pub fn allows_name(&self, host: &str) -> bool {
        self.is_open || self.hosts.iter().any(|allowed| allowed.names(host))
    }

    /// Whether a connection may be made. `host` is a name or an address.
    pub fn allows(&self, host: &str, port: u16) -> bool {
        let matches = |allowed: &HostPattern| {
            allowed.names(host) && allowed.port.is_none_or(|only| only == port)
        };
        self.is_open
            || self.hosts.iter().any(matches)
            || (is_this_machine(host) && self.ports.contains(&port))
    }

    /// Whether a port of this machine is allowed under one of loopback's names, which programs
    /// resolve without asking.
    pub fn allows_under_local_name(&self, port: u16) -> bool {
        self.hosts.iter().any(|allowed| {
            allowed.host.ends_with("localhost")
                && is_this_machine(&allowed.host)
                && allowed.port.is_none_or(|only| only == port)
        })
    }

    /// Whether nothing outside can be reached.
    pub fn is_closed(&self) -> bool {
        !self.is_open && self.hosts.is_empty() && self.ports.is_empty()
    }

    /// The allowed hosts and ports, for people and models to read.
    pub fn exceptions(&self) -> Vec<String> {
        let hosts = self.hosts.iter().map(ToString::to_string);
        let ports = self.ports.iter().map(|port| format!("localhost:{port}"));
        hosts.chain(ports).collect()
    }
}

/// Whether a name or an address means the loopback interface.
pub(crate) fn is_this_machine(host: &str) -> bool {
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// A host's name or address, or `*.` and a domain. It may be followed by a port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HostPattern {
    host: String,
    port: Option<u16>,
}

impl HostPattern {
    /// Exactly this host, on any port.
    pub(crate) fn of(host: &str) -> Self {
        Self {
            host: host.into(),
            port: None,
        }
    }

    fn names(&self, host: &str) -> bool {
        match self.host.strip_prefix('*') {
            Some(domain) => host.ends_with(domain),
            None => self.host == host,
        }
    }
}

/// Whether this has only what a host's name can have, and so is safe to show and to pass on.
pub(crate) fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        !label.is_empty() && label.bytes().all(is_allowed)
    };
    name.split('.').all(is_label)
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = || {
            format!(
                "`{text}` is not a host; write it as example.com, '*.example.com' or example.com:443"
            )
        };
        let lowered = text.trim().to_ascii_lowercase();
        let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>();
        let (host, port) = match lowered.rsplit_once(':') {
            Some((host, port)) if is_address(&lowered).is_err() => {
                (host, Some(port.parse().map_err(|_| refusal())?))
            }
            _ => (&*lowered, None),
        };
        let name = host.trim_end_matches('.');
        let host = match is_address(host) {
            Ok(address) => address.to_canonical().to_string(),
            Err(_) if is_host_name(name.strip_prefix("*.").unwrap_or(name)) => name.into(),
            Err(_) => return Err(refusal()),
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            None => f.write_str(&self.host),
            Some(port) => f.write_str(&authority(&self.host, port)),
        }
    }
}

/// A host and a port as a URL has them.
pub(crate) fn authority(host: &str, port: u16) -> String {
    if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_allows_what_it_names_and_no_more() {
        let cases = [
            ("Example.COM.", "example.com", 22, true),
            ("example.com", "www.example.com", 443, false),
            ("example.com", "badexample.com", 443, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "badexample.com", 443, false),
            ("example.com:443", "example.com", 443, true),
            ("example.com:443", "example.com", 80, false),
            ("::1", "::1", 80, true),
            ("[::1]:80", "::1", 81, false),
            ("192.0.2.1:80", "192.0.2.1", 80, true),
        ];
        for (pattern, host, port, is_allowed) in cases {
            let pattern: HostPattern = pattern.parse().expect("a pattern");
            assert_eq!(pattern.to_string().parse(), Ok(pattern.clone()));
            let network = Network {
                hosts: vec![pattern],
                ..Network::default()
            };
            assert_eq!(network.allows(host, port), is_allowed, "{network:?} {host}");
        }
        for bad in ["", "*", "*com", "https://a.b", "a.b/c", "a b", "a.b:x"] {
            assert!(bad.parse::<HostPattern>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_port_is_allowed_on_this_machine_alone() {
        let network = Network {
            ports: vec![5432],
            ..Network::default()
        };
        assert!(network.allows("127.0.0.1", 5432) && network.allows("::1", 5432));
        assert!(!network.allows("192.0.2.1", 5432) && !network.allows("localhost", 5433));
    }
}
