//! The servers that commands start, and how the user reaches those in the background.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::unix::fs::MetadataExt,
    thread,
};

use super::{
    Supervisor,
    caller::Caller,
    connections::{Target, target},
    relay,
};
use crate::Refused;

const MOST_PUBLISHED: usize = 16;

/// A background command's server, and the port on the machine's own loopback that leads to it.
pub(super) struct Published {
    pub listener: TcpListener,
    server: SocketAddr,
}

impl Supervisor {
    /// A Unix socket that a command makes in a shared folder is the run's own.
    pub(super) fn on_bind(&mut self, caller: Caller, socket: i32, address: &[u8]) -> Option<()> {
        match target(address)? {
            Target::File(path) => {
                let place = self.view(caller).ok()?.locate_path(caller, path).ok()?;
                if place.found.is_none() {
                    self.owned.note_socket(place.path);
                }
            }
            Target::Internet(address) => {
                self.last_bound = Some((inode_of(caller, socket)?, address.port()))
            }
            Target::Abstract(_) => {}
        }
        Some(())
    }

    pub(super) fn on_listen(&mut self, caller: Caller, descriptor: i32) -> Option<()> {
        let inode = inode_of(caller, descriptor)?;
        self.owned.note_listener(inode);
        if !self.has_namespaces {
            let (_, port) = self
                .last_bound
                .take()
                .filter(|it| it.0 == inode && it.1 != 0)?;
            self.capture
                .lock()
                .served
                .extend(self.publishes_ports.then_some((port, true)));
            return None;
        }

        self.resolver.as_ref()?;
        let socket = caller.descriptor(descriptor)?;
        let mut server = SocketAddr::try_from(rustix::net::getsockname(socket).ok()?).ok()?;
        let port = server.port();
        // The command was only waiting for its own server to start.
        let waited = Refused::Port(port);
        self.capture.lock().refusals.retain(|it| *it != waited);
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

fn inode_of(caller: Caller, socket: i32) -> Option<u64> {
    let file = caller.entry(format!("fd/{socket}")).metadata();
    file.ok().map(|file| file.ino())
}
