//! A command's name server. No question leaves the machine: an allowed name gets a stand-in
//! address, and is looked up only when the command connects to that.

use std::{
    fs,
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, UdpSocket},
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use simple_dns::{
    CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE,
    rdata::{A, RData},
};

use crate::{
    Network,
    linux::hold::InnerNetwork,
    network::{is_host_name, is_this_machine},
};

/// From the range that RFC 2544 sets aside, which no real host has.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const MOST_NAMES: usize = 65_000;

pub(super) struct Resolver {
    socket: UdpSocket,
    pub address: SocketAddr,
    /// The names that have stand-ins, in the order of those.
    names: Vec<String>,
}

impl Resolver {
    /// Without an address of its own, it takes a free port of the machine's loopback.
    pub fn start(inner: &InnerNetwork, address: Option<Ipv4Addr>) -> io::Result<Self> {
        let address = address.map_or((Ipv4Addr::LOCALHOST, 0), |own| (own, 53));
        let socket = UdpSocket::from(inner.udp()?);
        rustix::net::bind(&socket, &SocketAddr::from(address))?;
        let address = socket.local_addr()?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            address,
            names: Vec::new(),
        })
    }

    /// Answers one question. `refuse` hears of a name that is not allowed, before the command does.
    pub fn answer(&mut self, network: &Network, refuse: impl FnOnce(String)) -> Option<()> {
        let mut bytes = [0; 1500];
        let (length, asker) = self.socket.recv_from(&mut bytes).ok()?;
        let query = Packet::parse(&bytes[..length]).ok()?;
        let question = query.questions.first()?.clone();
        let name = question.qname.to_string().to_ascii_lowercase();
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        match self.address_of(&name, network) {
            Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                let data = RData::A(A::from(address));
                let record = ResourceRecord::new(question.qname.clone(), CLASS::IN, 0, data);
                reply.answers.push(record);
            }
            Some(_) => {}
            None => {
                *reply.rcode_mut() = RCODE::NameError;
                if is_host_name(&name) && !name.ends_with(".arpa") {
                    refuse(name);
                }
            }
        }
        reply.questions.push(question);
        let reply = reply.build_bytes_vec().ok()?;
        self.socket.send_to(&reply, asker).ok().map(drop)
    }

    fn address_of(&mut self, name: &str, network: &Network) -> Option<Ipv4Addr> {
        let is_own = |own: String| own.trim().eq_ignore_ascii_case(name);
        if is_this_machine(name)
            || fs::read_to_string("/proc/sys/kernel/hostname").is_ok_and(is_own)
        {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if !is_host_name(name) || !network.allows_name(name) || self.names.len() >= MOST_NAMES {
            return None;
        }
        let known = self.names.iter().position(|known| known == name);
        let place = known.unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        });
        Some((FIRST_STAND_IN.to_bits() + place as u32).into())
    }

    /// The name that an address stands in for.
    pub fn name_of(&self, address: IpAddr) -> Option<&str> {
        let IpAddr::V4(address) = address else {
            return None;
        };
        let place = address.to_bits().checked_sub(FIRST_STAND_IN.to_bits())?;
        self.names.get(place as usize).map(String::as_str)
    }
}

impl AsFd for Resolver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Takes the questions that come over TCP to the name server at this address, until there are no
/// more. Over TCP, each message follows its length (RFC 1035, section 4.2.2).
pub(super) fn pass_on(mut asker: TcpStream, server: SocketAddr) -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(server)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    asker.set_nodelay(true)?;
    let mut message = vec![0; u16::MAX.into()];
    loop {
        let mut length = [0; 2];
        asker.read_exact(&mut length)?;
        let question = &mut message[..u16::from_be_bytes(length).into()];
        asker.read_exact(question)?;
        socket.send(question)?;
        let length = socket.recv(&mut message)?;
        asker.write_all(&[&(length as u16).to_be_bytes(), &message[..length]].concat())?;
    }
}

/// The names that `/etc/hosts` gives an address. Programs look there first, and ask no server.
pub(super) fn listed_names(address: IpAddr) -> Vec<String> {
    let hosts = fs::read_to_string("/etc/hosts").unwrap_or_default();
    let mut names = Vec::new();
    for line in hosts.lines() {
        let mut words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        if words.next().and_then(|word| word.parse().ok()) == Some(address) {
            names.extend(words.map(str::to_ascii_lowercase));
        }
    }
    names
}
