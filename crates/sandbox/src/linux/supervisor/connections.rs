//! Rules on a command's connections, and makes a background command's servers reachable.

use std::{
    ffi::OsStr,
    fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    thread,
};

use rustix::{
    fs::FileType,
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType, sockopt},
};

use super::{
    Supervisor,
    caller::Caller,
    notify::{Answer, Call},
    relay, resolver,
};
use crate::{Refused, network::is_this_machine};

const MOST_PUBLISHED: usize = 16;
/// The C library tries these for every name and user, and does without.
const OPTIONAL_SOCKETS: [&str; 4] = [
    "/run/nscd",
    "/run/systemd",
    "/run/avahi-daemon",
    "/var/lib/sss",
];

/// A background command's server, and the port on the machine's own loopback that leads to it.
pub(super) struct Published {
    pub listener: TcpListener,
    server: SocketAddr,
}

enum Target<'a> {
    Unix(&'a Path),
    Internet(SocketAddr),
}

/// Reads a `sockaddr`.
fn target(bytes: &[u8]) -> Option<Target<'_>> {
    let (family, rest) = bytes.split_first_chunk()?;
    let port = u16::from_be_bytes(*rest.first_chunk()?);
    let address = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?),
        libc::AF_UNIX => {
            let name = rest.split(|byte| *byte == 0).next()?;
            return Some(Target::Unix(OsStr::from_bytes(name).as_ref()));
        }
        _ => return None,
    };
    Some(Target::Internet(SocketAddr::new(address, port)))
}

fn tcp_socket(caller: Caller, descriptor: i32) -> Option<OwnedFd> {
    let socket = caller.descriptor(descriptor)?;
    (sockopt::socket_type(&socket) == Ok(SocketType::STREAM)).then_some(socket)
}

/// Whether something may be listening at an address in this socket's network. To try to bind there
/// takes microseconds, and troubles no server.
fn is_taken(probe: io::Result<OwnedFd>, address: SocketAddr) -> bool {
    probe.is_ok_and(|probe| {
        sockopt::set_socket_reuseaddr(&probe, true).ok();
        let outcome = rustix::net::bind(&probe, &address);
        matches!(outcome, Err(Errno::ADDRINUSE | Errno::ACCESS))
    })
}

fn outer_socket(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    let flags = SocketFlags::CLOEXEC;
    Ok(rustix::net::socket_with(
        family,
        SocketType::STREAM,
        flags,
        None,
    )?)
}

/// Whether a service on the machine does listen on this port. This takes milliseconds.
fn has_service(port: u16) -> bool {
    const LISTENING: &str = "0A";
    let ending = format!(":{port:04X}");
    let is_service = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        matches!(fields[..], [_, local, _, LISTENING, ..] if local.ends_with(&ending))
    };
    ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .filter_map(|table| fs::read_to_string(table).ok())
        .any(|table| table.lines().any(is_service))
}

impl Supervisor {
    /// Nothing, if a relay has taken the call over.
    pub(super) fn on_connect(&mut self, call: Call, socket: i32, address: &[u8]) -> Option<Answer> {
        let caller = Caller(call.thread);
        match target(address) {
            Some(Target::Unix(path)) => self.note_socket(caller, path),
            Some(Target::Internet(address)) => {
                if let Some((socket, host)) = self.way_out(caller, socket, address)
                    && self.relay(call, socket, address, host).is_ok()
                {
                    return None;
                }
            }
            None => {}
        }
        // Inside, whatever is not there fails at once.
        Some(Answer::Proceed)
    }

    fn note_socket(&mut self, caller: Caller, path: &Path) {
        let place = self
            .view(caller)
            .and_then(|view| view.locate_path(caller, path));
        let Some(place) = place.ok().filter(|at| at.found == Some(FileType::Socket)) else {
            return;
        };
        let path = self.layout.outside(&place.path);
        let is_optional = OPTIONAL_SOCKETS.iter().any(|up| path.starts_with(up));
        if !is_optional && self.layout.bars(&path).is_some() {
            self.refusals.add(Some(caller), Refused::Socket(path));
        }
    }

    /// The caller's socket and the host to relay it to, if the connection is for the outside and
    /// is allowed.
    fn way_out(
        &mut self,
        caller: Caller,
        descriptor: i32,
        address: SocketAddr,
    ) -> Option<(OwnedFd, String)> {
        let resolver = self.resolver.as_ref()?;
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let (ip, port) = (address.ip(), address.port());
        if address == resolver.address {
            self.last_asker = Some(caller);
            return None;
        }
        let network = &self.layout.network;
        let host = resolver.name_of(ip).map_or(ip.to_string(), Into::into);
        let is_local = is_this_machine(&host);
        let is_allowed = network.allows(&host, port)
            || (is_local && network.allows_under_local_name(port))
            || (!network.hosts.is_empty()
                && resolver::listed_names(ip)
                    .iter()
                    .any(|name| network.allows(name, port)));
        if is_local {
            let is_for_outside = is_allowed || is_taken(outer_socket(address), address);
            if !is_for_outside || is_taken(self.inner.tcp(address), address) {
                return None;
            }
        }
        // Programs also connect a UDP socket just to learn of a route.
        let socket = tcp_socket(caller, descriptor)?;
        if is_allowed {
            return Some((socket, host));
        }
        if !is_local {
            let name = resolver::listed_names(ip).into_iter().next();
            let refused = Refused::Connection(name.unwrap_or(host), port);
            self.refusals.add(Some(caller), refused);
        } else if has_service(port) {
            self.refusals.add(Some(caller), Refused::Port(port));
        }
        None
    }

    /// The caller waits until the host has answered, so that it gets the real outcome.
    fn relay(
        &self,
        call: Call,
        socket: OwnedFd,
        wanted: SocketAddr,
        host: String,
    ) -> io::Result<()> {
        let listener = self.listener.clone();
        let inner = self.inner.clone();
        let work = move || {
            let ends = relay::dial(&host, wanted.port())
                .and_then(|outer| Ok((outer, relay::intercept(&inner, &socket, wanted.ip())?)));
            drop(socket);
            match ends {
                Ok((outer, (inner, outcome))) => {
                    listener.answer(&call, Answer::Return(outcome));
                    relay::splice(&inner, &outer);
                }
                Err(error) => {
                    let error = Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH);
                    listener.answer(&call, Answer::Return(Err(error)));
                }
            }
        };
        thread::Builder::new().spawn(work).map(drop)
    }

    pub(super) fn on_listen(&mut self, caller: Caller, descriptor: i32) -> Option<()> {
        self.resolver.as_ref()?;
        let socket = tcp_socket(caller, descriptor)?;
        let mut server = SocketAddr::try_from(rustix::net::getsockname(socket).ok()?).ok()?;
        let port = server.port();
        // The command was only waiting for its own server to start.
        self.refusals.withdraw(&Refused::Port(port));
        let is_known = self
            .published
            .iter()
            .any(|known| known.server.port() == port);
        if !self.publishes_ports || port == 0 || is_known || self.published.len() >= MOST_PUBLISHED
        {
            return None;
        }
        if server.ip().is_unspecified() {
            server.set_ip(relay::loopback_like(server.ip()));
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        self.capture.lock().served.push((port, listener.is_ok()));
        let listener = listener.ok()?;
        listener.set_nonblocking(true).ok()?;
        self.published.push(Published { listener, server });
        Some(())
    }

    /// Leads someone on the machine to a background command's server.
    pub(super) fn on_visitor(&self, published: &Published) -> io::Result<()> {
        let (visitor, _) = published.listener.accept()?;
        let server = published.server;
        let inner = TcpStream::from(self.inner.tcp(server)?);
        let work = move || {
            if rustix::net::connect(&inner, &server).is_ok() {
                relay::splice(&visitor, &inner);
            }
        };
        thread::Builder::new().spawn(work).map(drop)
    }
}
