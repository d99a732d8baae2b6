//! Decides where each of a command's connections may go, and takes it there.

use std::{
    ffi::OsStr,
    io,
    net::{IpAddr, SocketAddr},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    thread,
};

use rustix::{
    fs::FileType,
    io::Errno,
    net::{SocketAddrUnix, SocketType, sockopt},
};

use super::{
    Supervisor,
    caller::Caller,
    notify::{Answer, Call},
    owned::{listeners_named, listeners_on},
    relay, resolver,
    socket::{Socket, errno_of, kind_of},
};
use crate::{
    Refused, layout::within, linux::hold::InnerNetwork, network::is_this_machine, tmp::TMP,
};

const NAME_SERVER_PORT: u16 = 53;

/// The C library tries these for every name and user, and does without.
const OPTIONAL_SOCKETS: [&str; 4] = [
    "/run/nscd",
    "/run/systemd",
    "/run/avahi-daemon",
    "/var/lib/sss",
];

pub(super) enum Target<'a> {
    File(&'a Path),
    /// A Unix socket with a name and no file. The name starts with a zero byte.
    Abstract(&'a [u8]),
    Internet(SocketAddr),
}

/// Reads a `sockaddr`.
pub(super) fn target(bytes: &[u8]) -> Option<Target<'_>> {
    let (family, rest) = bytes.split_first_chunk()?;
    let address = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?),
        libc::AF_UNIX if *rest.first()? == 0 => return Some(Target::Abstract(rest)),
        libc::AF_UNIX => {
            let name = rest.split(|byte| *byte == 0).next()?;
            return Some(Target::File(OsStr::from_bytes(name).as_ref()));
        }
        _ => return None,
    };
    let port = u16::from_be_bytes(*rest.first_chunk()?);
    Some(Target::Internet(SocketAddr::new(address, port)))
}

/// Where a connection goes.
enum Route {
    /// To the address that the command gave, within the command's own network.
    AsGiven,
    /// To the Unix socket that this descriptor stands for.
    File(OwnedFd),
    /// Through this process, to the host that the command knows by this address.
    Relay(SocketAddr, String),
    /// Through this process, to the run's name server at the second address.
    NameServer(SocketAddr, SocketAddr),
}

/// Whether something may be listening at an address in a network. To try to bind there takes
/// microseconds, and troubles no server.
fn is_taken(network: &InnerNetwork, address: SocketAddr) -> bool {
    network.tcp(address).is_ok_and(|probe| {
        sockopt::set_socket_reuseaddr(&probe, true).ok();
        let outcome = rustix::net::bind(&probe, &address);
        matches!(outcome, Err(Errno::ADDRINUSE | Errno::ACCESS))
    })
}

impl Supervisor {
    /// Nothing, if another thread has taken the call over.
    pub(super) fn on_connect(
        &mut self,
        call: Call,
        socket: i32,
        address: Vec<u8>,
    ) -> Option<Answer> {
        let caller = Caller(call.thread);
        let route = match target(&address) {
            Some(Target::File(path)) => self.route_to_file(caller, path),
            Some(Target::Abstract(name)) => self.route_to_name(caller, name),
            Some(Target::Internet(address)) => self.route_to_host(caller, socket, address),
            None => Ok(Route::AsGiven),
        };
        let started = match route {
            Ok(Route::AsGiven) if self.kernel_guards_sockets => return Some(Answer::Proceed),
            Ok(route) => self.follow(call, socket, address, route),
            Err(error) => Err(error),
        };
        started
            .err()
            .map(|error| Answer::Return(Err(errno_of(&error))))
    }

    fn route_to_file(&mut self, caller: Caller, path: &Path) -> io::Result<Route> {
        let place = self.view(caller)?.locate_path(caller, path)?;
        if place.found.ok_or(Errno::NOENT)? != FileType::Socket {
            return Err(Errno::CONNREFUSED.into());
        }
        let outside = self.layout.outside(&place.path);
        let is_allowed = match within(&self.layout.shared, &outside) {
            // The user's SSH agent listens there too.
            Some(_) if within(&self.layout.writable, &outside).is_none() => {
                self.owned.has_socket(&outside)
            }
            _ if self.has_namespaces && outside.starts_with("/dev") => true,
            _ => self.layout.bars(&outside).is_none(),
        };
        if !is_allowed {
            if !OPTIONAL_SOCKETS.iter().any(|up| outside.starts_with(up)) {
                self.capture.lock().refuse(Refused::Socket(outside));
            }
            return Err(Errno::ACCESS.into());
        }
        if self.kernel_guards_sockets && !place.path.starts_with(TMP) {
            return Ok(Route::AsGiven);
        }
        Ok(Route::File(self.view(caller)?.open(&place.path)?))
    }

    fn route_to_name(&self, caller: Caller, name: &[u8]) -> io::Result<Route> {
        let has_own_network = self.has_namespaces && !self.layout.network.is_open;
        if has_own_network || self.owned.has_listeners(&listeners_named(caller, name)) {
            return Ok(Route::AsGiven);
        }
        Err(Errno::CONNREFUSED.into())
    }

    fn route_to_host(
        &mut self,
        caller: Caller,
        socket: i32,
        given: SocketAddr,
    ) -> io::Result<Route> {
        let Some(resolver) = &self.resolver else {
            return Ok(Route::AsGiven);
        };
        let address = SocketAddr::new(given.ip().to_canonical(), given.port());
        let (ip, port) = (address.ip(), address.port());
        if self.has_namespaces && address == resolver.address {
            return Ok(Route::AsGiven);
        } else if !self.has_namespaces && port == NAME_SERVER_PORT {
            return Ok(Route::NameServer(given, resolver.address));
        }
        // Programs also connect a UDP socket just to learn of a route. It cannot leave a namespace.
        let is_tcp = || kind_of(caller, socket).is_some_and(|it| it.1 == SocketType::STREAM);
        if self.has_namespaces && !is_tcp() {
            return Ok(Route::AsGiven);
        }

        let network = &self.layout.network;
        let host = resolver.name_of(ip).map_or(ip.to_string(), Into::into);
        let is_local = is_this_machine(&host);
        let is_listed = || {
            resolver::listed_names(ip)
                .iter()
                .any(|name| network.allows(name, port))
        };
        let is_allowed = network.allows(&host, port)
            || (is_local && network.allows_under_local_name(port))
            || (!network.hosts.is_empty() && is_listed());
        if is_local && self.is_own_port(address, is_allowed) {
            return Ok(Route::AsGiven);
        } else if is_allowed {
            return Ok(Route::Relay(given, host));
        } else if is_local {
            if !listeners_on(port).is_empty() {
                self.capture.lock().refuse(Refused::Port(port));
            }
            return Err(Errno::CONNREFUSED.into());
        }
        let name = resolver::listed_names(ip).into_iter().next();
        let refused = Refused::Connection(name.unwrap_or(host), port);
        self.capture.lock().refuse(refused);
        Err(Errno::NETUNREACH.into())
    }

    /// Whether a connection to a port of `localhost` is for the run's own server.
    fn is_own_port(&self, address: SocketAddr, is_allowed: bool) -> bool {
        if !self.has_namespaces {
            return self.owned.has_listeners(&listeners_on(address.port()));
        }
        let may_be_for_outside = is_allowed || is_taken(&InnerNetwork::Machine, address);
        !may_be_for_outside || is_taken(&self.inner, address)
    }

    /// The caller waits until the peer has answered, so that it gets the real outcome.
    fn follow(&self, call: Call, socket: i32, address: Vec<u8>, route: Route) -> io::Result<()> {
        let socket = Socket::of(Caller(call.thread), socket)?;
        let (listener, inner) = (self.listener.clone(), self.inner.clone());
        let work = move || {
            // Connects the command to this process, and returns this end.
            let intercept = |socket: Socket, wanted: SocketAddr| {
                let ends = relay::intercept(&inner, &socket.descriptor, wanted.ip());
                let outcome = ends
                    .as_ref()
                    .map_err(errno_of)
                    .and_then(|(_, outcome)| *outcome);
                socket.hand_back(&listener, &call, outcome);
                ends.map(|(end, _)| end)
            };
            let outcome = match route {
                Route::AsGiven => socket.connect(&address),
                Route::File(file) => {
                    SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))
                        .and_then(|path| rustix::net::connect(&socket.descriptor, &path))
                }
                Route::Relay(wanted, host) => match relay::dial(&host, wanted.port()) {
                    Ok(outer) => {
                        return intercept(socket, wanted).map(|end| relay::splice(&end, &outer));
                    }
                    Err(error) => Err(errno_of(&error)),
                },
                Route::NameServer(wanted, server) => {
                    return resolver::pass_on(intercept(socket, wanted)?, server);
                }
            };
            socket.hand_back(&listener, &call, outcome);
            Ok(())
        };
        thread::Builder::new().spawn(work).map(drop)
    }
}
