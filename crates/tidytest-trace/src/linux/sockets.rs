//! Decides what happens to a call on a socket, and records it.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::calls::{AddressArg, SocketCall};
use super::files::{self, Change, Decision, PendingChanges};
use super::log::{Log, Shared, add_caller, port_only};
use super::owner::Caller;
use super::predict::Need;
use super::proc;
use super::resolve::{Unresolved, View, unresolved};
use crate::{Action, Address, Binding};

const DNS_PORT: u16 = 53;
/// The size of a `sockaddr_un`, the longest address that matters.
const LONGEST_ADDRESS: usize = 110;
/// The services that libc talks to by itself. They change no file on a test's behalf.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd", "/run/systemd", "/var/lib/sss", "/dev/log"];

/// A call that has yet to return.
pub(super) enum PendingSocket {
    Bind { binding: Binding, caller: Arc<Caller>, file: Option<PendingChanges> },
    Connect(Address),
    OwnAddress(u64),
}

/// Judges a call at its entry. `caller` unwinds the stack, so it is called only if need be.
pub(super) fn decide(
    shared: &Shared,
    view: View,
    call: SocketCall,
    caller: impl FnOnce() -> Arc<Caller>,
) -> Result<Decision<PendingSocket>, Unresolved> {
    let (arg, connects) = match call {
        SocketCall::OwnAddress(buffer) => {
            return Ok(Decision::AwaitResult(PendingSocket::OwnAddress(buffer)));
        }
        SocketCall::Bind { socket, address } => return bind(shared, view, socket, address, caller),
        SocketCall::Connect(address) => (address, true),
        SocketCall::SendTo(address) => (address, false),
        SocketCall::SendMessage(header) => {
            let (mut name, mut length) = ([0; 8], [0; 4]);
            view.tid.read(header, &mut name).map_err(unresolved)?;
            if name == [0; 8] {
                return Ok(Decision::Proceed);
            }
            view.tid.read(header + 8, &mut length).map_err(unresolved)?;
            (AddressArg(u64::from_ne_bytes(name), u32::from_ne_bytes(length).into()), false)
        }
    };
    Ok(match read_address(view, arg, true)? {
        Address::Ip(address) if is_network(address) => {
            let caller = caller();
            add_caller(shared.log().trace.connections.entry(address).or_default(), caller);
            if shared.policy.allows_network() {
                Decision::Proceed
            } else {
                Decision::Fail(libc::ENETUNREACH)
            }
        }
        Address::Path(path)
            if SYSTEM_SOCKETS.iter().any(|known| Path::new(&path).starts_with(known)) =>
        {
            Decision::Proceed
        }
        local if !connects || shared.log().own_sockets.contains(&port_only(&local)) => {
            Decision::Proceed
        }
        local => Decision::AwaitResult(PendingSocket::Connect(local)),
    })
}

fn bind(
    shared: &Shared,
    view: View,
    socket: i32,
    address: AddressArg,
    caller: impl FnOnce() -> Arc<Caller>,
) -> Result<Decision<PendingSocket>, Unresolved> {
    let address = read_address(view, address, false)?;
    if matches!(address, Address::Ip(address) if address.port() == 0) {
        return Ok(Decision::Proceed);
    }
    let caller = caller();
    let (mut file, mut namespace) = (None, 0);
    if let Address::Path(path) = &address {
        let changes = vec![Change::new(shared, path.into(), Action::Create, Need::Absence)];
        match files::decide(shared, view, changes, || caller.clone()) {
            Decision::Fail(libc::EEXIST) => return Ok(Decision::Fail(libc::EADDRINUSE)),
            Decision::Fail(errno) => return Ok(Decision::Fail(errno)),
            Decision::AwaitResult(pending) => file = Some(pending),
            Decision::Proceed => {}
        }
    } else {
        namespace = proc::network_namespace(view.tid);
    }
    let binding = Binding { namespace, protocol: proc::socket_protocol(view.tid, socket), address };
    Ok(Decision::AwaitResult(PendingSocket::Bind { binding, caller, file }))
}

impl PendingSocket {
    /// Records the call, which failed if there is an `errno`.
    pub(super) fn record(self, log: &mut Log, view: View, errno: Option<i32>) {
        match (self, errno) {
            (Self::Bind { binding, caller, file }, None | Some(libc::EADDRINUSE)) => {
                if let Some(file) = file {
                    file.record(log, errno);
                }
                if errno.is_none() {
                    log.own_sockets.insert(port_only(&binding.address));
                }
                if let Address::Ip(address) = binding.address {
                    // Two tests that each ask for a free port, and then bind it, may get the same.
                    if log.chosen_ports.contains(&address.port()) {
                        return;
                    }
                    log.fixed_ports.insert(address.port());
                }
                add_caller(log.trace.bindings.entry(binding).or_default(), caller);
            }
            (Self::Connect(address), None | Some(libc::EINPROGRESS)) => {
                log.trace.foreign_sockets.insert(address);
            }
            (Self::OwnAddress(buffer), None) => {
                let arg = AddressArg(buffer, size_of::<libc::sockaddr_in6>() as u64);
                if let Ok(own @ Address::Ip(address)) = read_address(view, arg, false) {
                    log.own_sockets.insert(port_only(&own));
                    if !log.fixed_ports.contains(&address.port()) {
                        log.chosen_ports.insert(address.port());
                    }
                }
            }
            _ => {}
        }
    }
}

fn is_network(address: SocketAddr) -> bool {
    address.port() == DNS_PORT || !(address.ip().is_loopback() || address.ip().is_unspecified())
}

fn read_address(
    view: View,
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
        (libc::AF_INET, _) => Ok(Address::Ip(
            (std::array::from_fn::<u8, 4, _>(|index| buffer[4 + index]), port).into(),
        )),
        (libc::AF_INET6, _) => {
            let host = std::net::Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|index| {
                buffer[8 + index]
            }));
            Ok(Address::Ip((host.to_canonical(), port).into()))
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
