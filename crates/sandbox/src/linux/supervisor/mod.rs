//! Sees what a command tries to do, by holding its system calls until a thread of this process has
//! looked at them.
//!
//! Namespaces and Landlock are what confine a command. The supervisor names the connections that
//! they deny, and carries the allowed ones out. Where they cannot guard a socket or a path, it does.

mod caller;
mod connections;
mod files;
mod notify;
mod owned;

mod relay;
mod resolver;
mod servers;
mod socket;
mod syscalls;

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
    thread,
};

use rustix::event::{PollFd, PollFlags, poll};

use super::{Jail, Order, descriptors, hold::InnerNetwork};
use crate::{Launcher, Layout, Refused, SharedCapture};
use caller::{Caller, View};
use notify::{Answer, Listener};
pub(super) use owned::Owned;

pub(super) use relay::unreachable_proxies;
use resolver::Resolver;
use servers::Published;
use syscalls::Syscall;

/// Puts this process under supervision. Its supervisor needs the descriptor.
pub(super) fn install(order: &Order) -> io::Result<OwnedFd> {
    notify::install(syscalls::rules(order).map_err(io::Error::other)?)
}

/// Whether this process could be supervised. It is left with a filter that stops nothing.
pub(super) fn is_possible() -> bool {
    notify::install(Default::default()).is_ok()
}

struct Supervisor {
    listener: Arc<Listener>,
    layout: Layout,
    has_namespaces: bool,
    /// If it does not, the supervisor makes every connection itself.
    kernel_guards_sockets: bool,
    owned: Arc<Owned>,

    capture: SharedCapture,

    view: Option<View>,
    inner: Arc<InnerNetwork>,
    /// A command that has the whole network has none.
    resolver: Option<Resolver>,

    publishes_ports: bool,
    published: Vec<Published>,
    /// The inode and port of the socket that was last bound, without namespaces.
    last_bound: Option<(u64, u16)>,
}

/// Supervises the command whose helper answers on `channel`, until all of its processes have ended.
pub(super) fn start(
    order: Order,
    jail: &Jail,
    launcher: &Launcher,
    channel: &UnixStream,
    capture: &SharedCapture,
) -> io::Result<()> {
    let resolver =
        (!order.layout.network.is_open).then(|| Resolver::start(&jail.network, order.resolver));
    let resolver = resolver.transpose()?;
    let channel = channel.try_clone()?;
    let (inner, owned) = (jail.network.clone(), jail.owned.clone());
    let capture = capture.clone();
    let publishes_ports = launcher.publishes_ports;
    let work = move || {
        let listener = Listener::new(descriptors::receive(channel)?);
        let supervisor = Supervisor {
            listener: listener.into(),
            has_namespaces: order.holder.is_some(),
            kernel_guards_sockets: order.kernel_guards_sockets(),
            owned,
            layout: order.layout,

            capture,
            view: None,
            inner,
            resolver,

            publishes_ports,
            published: Vec::new(),
            last_bound: None,
        };
        supervisor.run()
    };
    thread::Builder::new().spawn(work).map(drop)
}

impl Supervisor {
    fn run(mut self) -> io::Result<()> {
        loop {
            let ready = self.wait()?;
            if let Some(resolver) = &mut self.resolver
                && !ready[1].is_empty()
            {
                let refuse = |name| self.capture.lock().refuse(Refused::Lookup(name));
                resolver.answer(&self.layout.network, refuse);
            }
            for (published, ready) in self.published.iter().zip(ready.iter().skip(2)) {
                if !ready.is_empty() {
                    self.on_visitor(published).ok();
                }
            }
            if ready[0].contains(PollFlags::IN) {
                self.on_call();
            } else if !ready[0].is_empty() {
                self.owned.forget_removed();
                return Ok(());
            }
        }
    }

    /// The state of the listener, the resolver and each published port, once one has news.
    fn wait(&self) -> io::Result<Vec<PollFlags>> {
        let mut sources = vec![self.listener.as_fd()];
        sources.extend(self.resolver.iter().map(AsFd::as_fd));
        sources.extend(self.published.iter().map(|port| port.listener.as_fd()));
        let mut polled: Vec<_> = sources
            .into_iter()
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN))
            .collect();
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        Ok(polled.iter().map(PollFd::revents).collect())
    }

    fn on_call(&mut self) {
        let Some(call) = self.listener.receive() else {
            return;
        };
        let caller = Caller(call.thread);
        let read_address = |place, length: usize| {
            let length = length.min(size_of::<libc::sockaddr_storage>());
            caller.read(place, length).unwrap_or_default()
        };
        let answer = match syscalls::decode(call.number, call.arguments) {
            Some(Syscall::Connect(socket, place, length)) => {
                self.on_connect(call, socket, read_address(place, length))
            }
            Some(Syscall::Bind(socket, place, length)) => {
                self.on_bind(caller, socket, &read_address(place, length));
                Some(Answer::Proceed)
            }
            Some(Syscall::Listen(socket)) => {
                self.on_listen(caller, socket);
                Some(Answer::Proceed)
            }

            Some(change) => Some(self.on_file_call(caller, change)),
            None => Some(Answer::Proceed),
        };
        if let Some(answer) = answer {
            self.listener.answer(&call, answer);
        }
    }
}
