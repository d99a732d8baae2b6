//! Carries connections between the sandbox's network and the machine's.

use std::{
    env,
    io::{self, Read, Write},
    net::{
        IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs,
    },
    os::fd::OwnedFd,
    thread,
    time::Duration,
};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustix::io::Errno;

use crate::{
    Network,
    linux::hold::InnerNetwork,
    network::{authority, is_this_machine},
};

const DIAL_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_PROXY_REPLY: usize = 16 << 10;

/// The proxy variables that a command must not get. It would connect to the proxy and not to the
/// host, so [`dial`] uses the proxy for it.
pub(crate) fn unreachable_proxies(network: &Network) -> Vec<String> {
    let is_reachable = |value: String| {
        let matcher = Matcher::builder().all(value).build_lossy();
        let proxy = proxy_for(&matcher, "host", 443);
        proxy.is_some_and(|proxy| {
            let (host, port) = address_of(&proxy);
            network.allows(host, port)
        })
    };
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
        .into_iter()
        .flat_map(|name| [name.to_owned(), name.to_lowercase()])
        .filter(|name| env::var(name).is_ok_and(|value| !is_reachable(value)))
        .collect()
}

fn proxy_for(matcher: &Matcher, host: &str, port: u16) -> Option<Intercept> {
    let scheme = match port {
        80 => "http",
        443 => "https",
        _ => return None,
    };
    matcher.intercept(
        &format!("{scheme}://{}", authority(host, port))
            .parse()
            .ok()?,
    )
}

fn address_of(proxy: &Intercept) -> (&str, u16) {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(80);
    (host.trim_matches(['[', ']']), port)
}

/// Connects to a host from outside the sandbox, through the user's HTTP proxy if they have one.
pub(super) fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let proxy = proxy_for(&Matcher::from_env(), host, port)
        .filter(|proxy| proxy.uri().scheme_str() == Some("http") && !is_this_machine(host));
    let Some(proxy) = proxy else {
        return dial_directly(host, port);
    };
    let (proxy_host, proxy_port) = address_of(&proxy);
    let mut stream = dial_directly(proxy_host, proxy_port)?;
    let target = authority(host, port);
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some(login) = proxy.basic_auth().and_then(|login| login.to_str().ok()) {
        request += &format!("Proxy-Authorization: {login}\r\n");
    }
    stream.write_all(format!("{request}\r\n").as_bytes())?;
    stream.set_read_timeout(Some(DIAL_LIMIT))?;
    // A byte at a time, since what follows the reply is the host's.
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < LONGEST_PROXY_REPLY {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        reply.extend(byte);
    }
    stream.set_read_timeout(None)?;
    match reply.split(|byte| *byte == b' ').nth(1) {
        Some([b'2', ..]) => Ok(stream),
        _ => Err(Errno::CONNREFUSED.into()),
    }
}

fn dial_directly(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut failure = Errno::HOSTUNREACH.into();
    for address in (host, port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, DIAL_LIMIT) {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// The loopback address of the same family.
pub(super) fn loopback_like(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    }
}

/// Connects a command's socket to this process in place of `wanted`. Returns this end, and what the
/// command's own `connect` is to return.
pub(super) fn intercept(
    inner: &InnerNetwork,
    socket: &OwnedFd,
    wanted: IpAddr,
) -> io::Result<(TcpStream, Result<(), Errno>)> {
    let own = SocketAddr::new(loopback_like(wanted.to_canonical()), 0);
    let listener = TcpListener::from(inner.tcp(own)?);
    rustix::net::bind(&listener, &own)?;
    rustix::net::listen(&listener, 1)?;
    let mut target = listener.local_addr()?;
    if let (IpAddr::V6(_), IpAddr::V4(address)) = (wanted, target.ip()) {
        target.set_ip(address.to_ipv6_mapped().into());
    }
    let outcome = rustix::net::connect(socket, &target);
    if outcome != Err(Errno::INPROGRESS) {
        outcome?;
    }
    let port = SocketAddr::try_from(rustix::net::getsockname(socket)?)?.port();
    let (stream, peer) = listener.accept()?;
    // Another command, which may not be allowed this host, could have been quicker.
    if peer.port() != port {
        return Err(Errno::CONNREFUSED.into());
    }
    Ok((stream, outcome))
}

/// Copies in both directions until both have ended.
pub(super) fn splice(one: &TcpStream, other: &TcpStream) {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        to.set_nodelay(true).ok();
        let how = match io::copy(&mut from, &mut to) {
            Ok(_) => Shutdown::Write,
            Err(_) => Shutdown::Both,
        };
        to.shutdown(how).ok();
    };
    thread::scope(|scope| {
        let back = thread::Builder::new().spawn_scoped(scope, || copy(other, one));
        if back.is_ok() {
            copy(one, other);
        }
    });
}
