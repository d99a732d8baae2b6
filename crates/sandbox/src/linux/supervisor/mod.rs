//! Sees what a command tries to do, by holding its system calls until a thread of this process has
//! looked at them.
//!
//! The namespaces and mounts are what confine a command. The supervisor knows what they deny it,
//! tells the [`Observer`] of changes to files, and carries allowed connections out.

mod caller;
mod connections;
mod files;
mod notify;
mod refusals;
mod relay;
mod resolver;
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

use super::{Order, descriptors, hold::InnerNetwork};
use crate::{Launcher, Layout, Observer, Refused, SharedCapture};
use caller::{Caller, View};
use connections::Published;
use notify::{Answer, Listener};
use refusals::Refusals;
pub(super) use relay::unreachable_proxies;
use resolver::Resolver;
use syscalls::Syscall;

/// Puts this process under supervision. Its supervisor needs the descriptor.
pub(super) fn install() -> io::Result<OwnedFd> {
    notify::install(syscalls::rules().map_err(io::Error::other)?)
}

/// Whether this process could be supervised. It is left with a filter that stops nothing.
pub(super) fn is_possible() -> bool {
    notify::install(Default::default()).is_ok()
}

struct Supervisor {
    listener: Arc<Listener>,
    layout: Layout,
    observer: Option<Arc<dyn Observer>>,
    capture: SharedCapture,
    refusals: Refusals,
    view: Option<View>,
    inner: Arc<InnerNetwork>,
    /// A command that has the whole network has none.
    resolver: Option<Resolver>,
    /// Who last connected to it, and so is taken to have asked the next question.
    last_asker: Option<Caller>,
    publishes_ports: bool,
    published: Vec<Published>,
}

/// Supervises the command whose helper answers on `channel`, until all of its processes have ended.
pub(super) fn start(
    order: Order,
    inner: &Arc<InnerNetwork>,
    launcher: &Launcher,
    channel: &UnixStream,
    capture: &SharedCapture,
) -> io::Result<()> {
    let resolver = order.resolver.map(|at| Resolver::start(inner, at));
    let resolver = resolver.transpose()?;
    let channel = channel.try_clone()?;
    let inner = inner.clone();
    let capture = capture.clone();
    let observer = launcher.observer.clone();
    let publishes_ports = launcher.publishes_ports;
    let work = move || {
        let listener = Listener::new(descriptors::receive(channel)?);
        let supervisor = Supervisor {
            listener: listener.into(),
            layout: order.layout,
            observer,
            refusals: Refusals::new(capture.clone()),
            capture,
            view: None,
            inner,
            resolver,
            last_asker: None,
            publishes_ports,
            published: Vec::new(),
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
                let refuse = |name| self.refusals.add(self.last_asker, Refused::Lookup(name));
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
        let answer = match syscalls::decode(call.number, call.arguments) {
            Some(Syscall::Connect(socket, address, length)) => {
                let length = length.min(size_of::<libc::sockaddr_storage>());
                let address = caller.read(address, length).unwrap_or_default();
                self.on_connect(call, socket, &address)
            }
            Some(Syscall::Listen(socket)) => {
                self.on_listen(caller, socket);
                Some(Answer::Proceed)
            }
            Some(Syscall::Fail) => {
                self.refusals.failed(caller);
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
