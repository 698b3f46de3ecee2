//! What `/proc` tells about a process.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::sys::Tid;
use crate::Address;

pub(super) fn entry(tid: Tid, name: &str) -> PathBuf {
    format!("/proc/{}/{name}", tid.0).into()
}

/// The words of `cmdline` or `environ`.
pub(super) fn words(tid: Tid, name: &str) -> Vec<OsString> {
    let bytes = fs::read(entry(tid, name)).unwrap_or_default();
    let Some(bytes) = bytes.strip_suffix(b"\0") else { return Vec::new() };
    bytes.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned()).collect()
}

pub(super) fn argv(tid: Tid) -> Vec<String> {
    words(tid, "cmdline").iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The first 15 bytes of the thread's name.
pub(super) fn thread_name(tid: Tid) -> Option<Vec<u8>> {
    let mut name = fs::read(entry(tid, "comm")).ok()?;
    name.pop();
    Some(name)
}

/// The numbers on one line of `status`, such as `Uid`.
pub(super) fn status_numbers(tid: Tid, key: &str) -> Vec<u32> {
    let status = fs::read(entry(tid, "status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    line.unwrap_or_default().split_whitespace().filter_map(|number| number.parse().ok()).collect()
}

/// The inode of the thread's network namespace.
pub(super) fn network_namespace(tid: Tid) -> u64 {
    fs::metadata(entry(tid, "ns/net")).map_or(0, |metadata| metadata.ino())
}

/// Such as `TCP` or `UDP`, for either version of IP.
pub(super) fn socket_protocol(tid: Tid, descriptor: i32) -> String {
    let mut name = [0; 32];
    let link = entry(tid, &format!("fd/{descriptor}"));
    let length = rustix::fs::getxattr(link, "system.sockprotoname", &mut name).unwrap_or(0);
    String::from_utf8_lossy(&name[..length])
        .trim_end_matches('\0')
        .trim_end_matches("v6")
        .to_owned()
}

/// The `NAME=value` pairs that process `pid` started with, as far as this user may see them.
pub fn environment(pid: u32) -> Vec<OsString> {
    words(Tid(pid), "environ")
}

/// The processes that now hold a socket bound to `address`, as far as this user may see them.
pub fn listeners(address: &Address) -> Vec<u32> {
    // Each table, the column of its address and that of its inode.
    let (tables, wanted): (&[_], _) = match address {
        Address::Ip(address) => (
            &[("tcp", 1, 9), ("tcp6", 1, 9), ("udp", 1, 9), ("udp6", 1, 9)],
            format!(":{:04X}", address.port()),
        ),
        unix => (&[("unix", 7, 6)], unix.to_string()),
    };
    let mut sockets = Vec::new();
    for &(table, address, inode) in tables {
        for line in fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default().lines() {
            let columns: Vec<_> = line.split_whitespace().collect();
            if columns.get(address).is_some_and(|address| address.ends_with(&wanted)) {
                sockets.extend(
                    columns.get(inode).map(|inode| PathBuf::from(format!("socket:[{inode}]"))),
                );
            }
        }
    }
    let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
    let holds_one = |pid: &u32| {
        list(entry(Tid(*pid), "fd"))
            .any(|link| link.path().read_link().is_ok_and(|target| sockets.contains(&target)))
    };
    let pids = list("/proc".into()).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(holds_one).collect()
}
