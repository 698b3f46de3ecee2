//! Which sockets answer at a local address, and which processes hold them.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use procfs::net;
use procfs::process::FDTarget;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

use super::proc;
use super::sys::Tid;
use crate::Address;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;

/// Whether the processes that answer at `address` have `variable`, given as `NAME=value`.
pub fn is_served_by(address: &Address, variable: &OsStr) -> bool {
    is_held_by(address, |pid| proc::words(pid, "environ").iter().any(|own| own == variable))
}

pub(super) fn is_bound(address: &Address) -> bool {
    !bound_sockets(address).is_empty()
}

/// The addresses that a socket may be bound to, and get what is sent to `address`.
pub(super) fn answering(address: &Address) -> impl Iterator<Item = Address> {
    let mut others = Vec::new();
    if let Address::Ip(address) = address {
        let (any, loopback): (IpAddr, IpAddr) = match address.ip() {
            IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED.into(), Ipv6Addr::LOCALHOST.into()),
        };
        let hosts =
            [if address.ip() == any { loopback } else { any }, Ipv6Addr::UNSPECIFIED.into()];
        others.extend(hosts.map(|host| Address::Ip((host, address.port()).into())));
    }
    others.into_iter().chain([address.clone()])
}

/// The inodes of the sockets that answer at `address`, in one list for each protocol that has any.
fn bound_sockets(address: &Address) -> Vec<Vec<u64>> {
    let answers = |own: SocketAddr| {
        let own = Address::Ip((own.ip().to_canonical(), own.port()).into());
        answering(address).any(|other| other == own)
    };
    let mut lists: Vec<Vec<u64>> = Vec::new();
    if let Address::Ip(address) = address {
        let tables = may_listen_on(address.port()).then(|| [net::tcp(), net::tcp6()]);
        let tcp = tables.into_iter().flatten().flatten().flatten();
        let tcp =
            tcp.filter(|one| one.state == net::TcpState::Listen && answers(one.local_address));
        lists.push(tcp.map(|one| one.inode).collect());
        let udp = [net::udp(), net::udp6()].into_iter().flatten().flatten();
        lists.push(udp.filter(|one| answers(one.local_address)).map(|one| one.inode).collect());
    } else {
        let (name, all) =
            (Some(PathBuf::from(address.to_string())), net::unix().into_iter().flatten());
        lists.push(all.filter(|one| one.path == name).map(|one| one.inode).collect());
    }
    lists.retain(|inodes| !inodes.is_empty());
    lists
}

/// Whether something answers at `address`, and under each protocol that is a process for which `is_own` holds.
pub(super) fn is_held_by(address: &Address, is_own: impl Fn(Tid) -> bool) -> bool {
    let mut unheld = bound_sockets(address);
    if unheld.is_empty() {
        return false;
    }
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    for pid in processes.map(|process| Tid(process.pid as u32)).filter(|&pid| is_own(pid)) {
        for (_, target) in proc::descriptors(pid) {
            if let FDTarget::Socket(inode) = target {
                unheld.retain(|inodes| !inodes.contains(&inode));
            }
        }
    }
    unheld.is_empty()
}

/// It is false only if the kernel says that no TCP socket listens on `port`. To read the tables in
/// `/proc` takes a hundred times as long, and a test may try every port.
fn may_listen_on(port: u16) -> bool {
    let has_none = |family: i32| -> rustix::io::Result<bool> {
        let (kind, flags) = (SocketType::DGRAM, SocketFlags::CLOEXEC);
        let kernel = socket_with(AddressFamily::NETLINK, kind, flags, Some(netlink::SOCK_DIAG))?;
        // An `nlmsghdr`, then an `inet_diag_req_v2`.
        let mut request = [0; 72];
        request[..4].copy_from_slice(&72_u32.to_ne_bytes());
        request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request[6..8]
            .copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
        request[16..18].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
        request[20..24].copy_from_slice(&(1_u32 << TCP_LISTEN).to_ne_bytes());
        request[24..26].copy_from_slice(&port.to_be_bytes());
        rustix::io::write(&kernel, &request)?;
        // An `nlmsghdr` that ends the list, then an error number.
        let mut reply = [0; 20];
        rustix::io::read(&kernel, &mut reply)?;
        Ok(reply[4..6] == (libc::NLMSG_DONE as u16).to_ne_bytes() && reply[16..] == [0; 4])
    };
    [libc::AF_INET, libc::AF_INET6].into_iter().any(|family| has_none(family) != Ok(true))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_port_is_bound_while_a_socket_listens_on_it() {
        // A machine may lack IPv6.
        let version_6 = TcpListener::bind("[::1]:0").ok();
        for listener in [TcpListener::bind("127.0.0.1:0").unwrap()].into_iter().chain(version_6) {
            let address = Address::Ip(listener.local_addr().unwrap());
            assert!(is_bound(&address), "{address}");
        }
        assert!(!is_bound(&Address::Ip((Ipv4Addr::LOCALHOST, 0).into())));
    }
}
