//! Decides what happens to a call on a socket, and records it.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::calls::{AddressArg, SocketCall};
use super::changes::Change;
use super::files::{self, Decision, PendingChanges, Who};
use super::history::push_last;
use super::log::{Log, Shared, add_site, port_only};
use super::refusal::Need;
use super::resolve::{Unresolved, View, unresolved};
use super::{listeners, proc};
use crate::{Action, Address, Binding, Effect, Site, Touch};

const DNS_PORT: u16 = 53;
/// The size of a `sockaddr_un`, the longest address that matters.
const LONGEST_ADDRESS: usize = 110;
/// The kernel sends no more of the messages in one `sendmmsg`.
const MOST_MESSAGES: u32 = 1024;
const LOOPBACK_INDEX: u32 = 1;
/// The services that libc talks to by itself. They change no file on a test's behalf.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd", "/run/systemd", "/var/lib/sss", "/dev/log"];

/// A call that has yet to return.
pub(super) enum PendingSocket {
    Bind {
        binding: Binding,
        site: Site,
        file: Option<PendingChanges>,
    },
    /// It reaches for sockets on this machine that no traced process is known to have opened.
    Reach(Vec<Address>),
    OwnAddress {
        socket: i32,
        buffer: u64,
    },
}

/// Judges a call at its entry. `who` unwinds the stack, so it is called only if need be.
pub(super) fn decide(
    shared: &Shared,
    view: View<'_>,
    call: SocketCall,
    who: impl FnOnce() -> Who,
) -> Result<Decision<PendingSocket>, Unresolved> {
    let (socket, addresses) = match call {
        SocketCall::OwnAddress { socket, buffer } => {
            return Ok(Decision::AwaitResult(PendingSocket::OwnAddress { socket, buffer }));
        }
        SocketCall::Bind { socket, address } => return bind(shared, view, socket, address, who),
        SocketCall::Reach { socket, address } => (socket, vec![read_address(view, address, true)?]),
        SocketCall::SendMessages { socket, headers, count } => {
            (socket, message_addresses(view, headers, count)?)
        }
        SocketCall::Join { socket, option, value } => {
            (socket, Vec::from_iter(group(view, option, value)?))
        }
    };
    let is_own = |address: &Address| {
        let protocol = proc::socket_protocol(view.tid, socket);
        listeners::answering(address)
            .any(|own| shared.log().own_addresses.contains(&(protocol.clone(), own)))
    };
    let (mut remote, mut foreign) = (Vec::new(), Vec::new());
    for address in addresses {
        match address {
            Address::Ip(address) if is_network(address) => remote.push(address),
            Address::Path(path)
                if SYSTEM_SOCKETS.iter().any(|known| Path::new(&path).starts_with(known)) => {}
            local if is_own(&local) => {}
            local => foreign.push(local),
        }
    }
    let is_refused = |address: &&Address| {
        !shared.policy.network.allows_local(address)
            && may_answer(address)
            && !listeners::is_held_by(address, |pid| shared.log().processes.contains_key(&pid))
    };
    if let Some(server) = foreign.iter().find(is_refused) {
        log::debug!("refused a connection to {server}");
        let site = who().site;
        add_site(shared.log().trace.refused_servers.entry(server.clone()).or_default(), site);
        return Ok(Decision::Fail(libc::ECONNREFUSED));
    }
    foreign.retain(|address| !shared.log().own_sockets.contains(&port_only(address)));
    if !remote.is_empty() {
        let site = who().site;
        for &address in &remote {
            add_site(shared.log().trace.connections.entry(address).or_default(), site);
        }
        let mut servers = remote.into_iter().map(Address::Ip);
        if let Some(server) = servers.find(|server| !shared.policy.network.allows_remote(server)) {
            log::debug!("refused a connection to {server}");
            add_site(shared.log().trace.refused_servers.entry(server).or_default(), site);
            let joins = matches!(call, SocketCall::Join { .. });
            return Ok(Decision::Fail(if joins { libc::ENODEV } else { libc::ENETUNREACH }));
        }
    }
    Ok(if foreign.is_empty() {
        Decision::Proceed
    } else {
        Decision::AwaitResult(PendingSocket::Reach(foreign))
    })
}

/// Whether a server may be at `address`. A socket's file may lead to another network namespace, as
/// Docker's does in a container, and the kernel's lists do not have that socket.
fn may_answer(address: &Address) -> bool {
    match address {
        Address::Path(path) => Path::new(path).exists(),
        _ => listeners::is_bound(address),
    }
}

/// The address of each message that has one. An `mmsghdr` starts with a `msghdr`.
fn message_addresses(view: View<'_>, headers: u64, count: u32) -> Result<Vec<Address>, Unresolved> {
    let mut addresses = Vec::new();
    for index in 0..u64::from(count.min(MOST_MESSAGES)) {
        let header = view.tid.read_array::<12>(headers + index * size_of::<libc::mmsghdr>() as u64);
        let address = header.map_err(unresolved).and_then(|header| {
            let (name, length) = (
                u64::from_ne_bytes(bytes_at(&header, 0)),
                u32::from_ne_bytes(bytes_at(&header, 8)),
            );
            if name == 0 {
                Err(Unresolved::NoPath)
            } else {
                read_address(view, AddressArg(name, length.into()), true)
            }
        });
        match address {
            Err(Unresolved::NoPath) => {}
            address => addresses.push(address?),
        }
    }
    Ok(addresses)
}

/// The multicast group that is joined, unless that is on the loopback interface.
fn group(view: View<'_>, option: i32, value: u64) -> Result<Option<Address>, Unresolved> {
    let (group, is_loopback) = if option == libc::IP_ADD_MEMBERSHIP {
        let request = view.tid.read_array::<8>(value).map_err(unresolved)?;
        (
            IpAddr::from(bytes_at::<4>(&request, 0)),
            IpAddr::from(bytes_at::<4>(&request, 4)).is_loopback(),
        )
    } else {
        let request = view.tid.read_array::<20>(value).map_err(unresolved)?;
        (
            IpAddr::from(bytes_at::<16>(&request, 0)),
            u32::from_ne_bytes(bytes_at(&request, 16)) == LOOPBACK_INDEX,
        )
    };
    Ok(if !is_loopback && group.is_multicast() {
        Some(Address::Ip((group, 0).into()))
    } else {
        None
    })
}

fn bind(
    shared: &Shared,
    view: View<'_>,
    socket: i32,
    address: AddressArg,
    who: impl FnOnce() -> Who,
) -> Result<Decision<PendingSocket>, Unresolved> {
    let address = read_address(view, address, false)?;
    if matches!(address, Address::Ip(address) if address.port() == 0) {
        return Ok(Decision::Proceed);
    }
    let who = who();
    let (mut file, mut namespace) = (None, 0);
    if let Address::Path(path) = &address {
        let changes = vec![Change::new(shared, view, path.into(), Action::Create, Need::Absence)];
        match files::decide(shared, view, changes, || who) {
            Decision::Fail(libc::EEXIST) => return Ok(Decision::Fail(libc::EADDRINUSE)),
            Decision::Fail(errno) => return Ok(Decision::Fail(errno)),
            Decision::AwaitResult(pending) => file = Some(pending),
            Decision::Proceed => {}
        }
    } else {
        namespace = proc::network_namespace(view.tid);
    }
    let binding = Binding { namespace, protocol: proc::socket_protocol(view.tid, socket), address };
    Ok(Decision::AwaitResult(PendingSocket::Bind { binding, site: who.site, file }))
}

impl PendingSocket {
    /// Records the call, which failed if there is an `errno`.
    pub(super) fn record(self, shared: &Shared, view: View<'_>, errno: Option<i32>) {
        match (self, errno) {
            (Self::Bind { binding, site, file }, _) => {
                if let Some(file) = file {
                    file.record(shared, errno);
                }
                let log = &mut *shared.log();
                match errno {
                    None => record_binding(log, binding, site, Effect::Done),
                    Some(libc::EADDRINUSE) => record_binding(log, binding, site, Effect::Taken),
                    Some(_) => {}
                }
            }
            (Self::Reach(addresses), None | Some(libc::EINPROGRESS)) => {
                shared.distrust_private_dir();
                shared.log().trace.foreign_sockets.extend(addresses);
            }
            (Self::OwnAddress { socket, buffer }, None) => {
                let arg = AddressArg(buffer, size_of::<libc::sockaddr_in6>() as u64);
                if let Ok(own @ Address::Ip(address)) = read_address(view, arg, false) {
                    let protocol = proc::socket_protocol(view.tid, socket);
                    let log = &mut *shared.log();
                    record_own(log, protocol, own);
                    if !log.fixed_ports.contains(&address.port()) {
                        log.chosen_ports.insert(address.port());
                    }
                }
            }
            _ => {}
        }
    }
}

fn record_own(log: &mut Log, protocol: String, address: Address) {
    log.own_sockets.insert(port_only(&address));
    log.own_addresses.insert((protocol, address));
}

fn record_binding(log: &mut Log, binding: Binding, site: Site, effect: Effect) {
    if effect == Effect::Done {
        record_own(log, binding.protocol.clone(), binding.address.clone());
    }
    if let Address::Ip(address) = binding.address {
        // Two tests that each ask for a free port, and then bind it, may get the same.
        if log.chosen_ports.contains(&address.port()) {
            return;
        }
        log.fixed_ports.insert(address.port());
    }
    let touch = Touch { site, action: Action::Create, effect };
    push_last(log.trace.bindings.entry(binding).or_default(), touch, |old| *old == touch);
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}

fn is_network(address: SocketAddr) -> bool {
    address.port() == DNS_PORT || !(address.ip().is_loopback() || address.ip().is_unspecified())
}

fn read_address(
    view: View<'_>,
    AddressArg(at, length): AddressArg,
    follow: bool,
) -> Result<Address, Unresolved> {
    let mut buffer = [0; LONGEST_ADDRESS];
    let length = view
        .tid
        .read(at, &mut buffer[..LONGEST_ADDRESS.min(length as usize)])
        .map_err(unresolved)?;
    let port = u16::from_be_bytes([buffer[2], buffer[3]]);
    match (i32::from(u16::from_ne_bytes([buffer[0], buffer[1]])), buffer.get(2..length)) {
        (libc::AF_INET, _) => Ok(Address::Ip((bytes_at::<4>(&buffer, 4), port).into())),
        (libc::AF_INET6, _) => {
            Ok(Address::Ip((IpAddr::from(bytes_at::<16>(&buffer, 8)).to_canonical(), port).into()))
        }
        (libc::AF_UNIX, Some([0, name @ ..])) => {
            Ok(Address::Abstract(String::from_utf8_lossy(name).into_owned()))
        }
        (libc::AF_UNIX, Some(text @ [_, ..])) => {
            let text = OsStr::from_bytes(text.split(|&byte| byte == 0).next().unwrap_or(text));
            Ok(Address::Path(view.resolve(libc::AT_FDCWD, text.as_ref(), follow)?.into()))
        }
        _ => Err(Unresolved::NoPath),
    }
}
