//! A command's name server. No question leaves the machine: an allowed name gets a stand-in
//! address, and is looked up only when the command connects to that.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket},
    os::fd::{AsFd, BorrowedFd},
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
    pub fn start(inner: &InnerNetwork, address: Ipv4Addr) -> io::Result<Self> {
        let address = SocketAddr::from((address, 53));
        let socket = UdpSocket::from(inner.udp()?);
        rustix::net::bind(&socket, &address)?;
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
