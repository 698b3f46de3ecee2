//! `shared-port` and `network`.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;

use tidytest_trace::{Address, Site, Trace};

use super::candidate::{Candidate, Scope, spans_tests};
use crate::levels::Lint;

pub(super) fn candidates(scope: &Scope<'_>, trace: &Trace) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    // The hosts that were bound at each port.
    let mut ports: BTreeMap<_, Vec<(SocketAddr, &Vec<Site>)>> = BTreeMap::new();
    for (binding, sites) in &trace.bindings {
        match &binding.address {
            Address::Ip(address) => ports
                .entry((binding.namespace, &binding.protocol, address.port()))
                .or_default()
                .push((*address, sites)),
            Address::Path(path)
                if scope.subject.settings.allowlist.allows(&scope.as_finding(path.as_ref())) => {}
            Address::Path(path) => candidates.push(Candidate::new(
                Lint::SharedPort,
                scope.subject_for(path.as_ref()),
                sites.clone(),
            )),
            name => {
                candidates.push(Candidate::new(Lint::SharedPort, name.to_string(), sites.clone()))
            }
        }
    }
    let searchers = port_searchers(trace);
    for hosts in ports.into_values() {
        // A listener on all interfaces takes the port from every other; one for IPv6 from IPv4's too.
        let widest = hosts
            .iter()
            .map(|(address, _)| *address)
            .filter(|address| address.ip().is_unspecified())
            .max();
        let mut groups: BTreeMap<SocketAddr, Vec<Site>> = BTreeMap::new();
        for (address, sites) in hosts {
            let covering = widest.filter(|widest| widest.is_ipv6() || address.is_ipv4());
            groups
                .entry(covering.unwrap_or(address))
                .or_default()
                .extend(sites.iter().filter(|site| !searchers.contains(&site.test)));
        }
        candidates.extend(
            groups.into_iter().map(|(address, sites)| {
                Candidate::new(Lint::SharedPort, address.to_string(), sites)
            }),
        );
    }
    candidates.retain(|candidate| spans_tests(candidate.sites.iter().copied()));
    candidates.extend(
        trace.connections.iter().map(|(address, sites)| {
            Candidate::new(Lint::Network, address.to_string(), sites.clone())
        }),
    );
    candidates
}

/// The tests that tried one port after another from one line. They take whichever is free.
fn port_searchers(trace: &Trace) -> HashSet<Option<u64>> {
    let mut tried = HashSet::new();
    for (binding, sites) in &trace.bindings {
        if let Address::Ip(address) = binding.address {
            tried.extend(sites.iter().map(|site| (*site, address.port())));
        }
    }
    let went_on =
        tried.iter().filter(|(site, port)| tried.contains(&(*site, port.wrapping_add(1))));
    went_on.map(|(site, _)| site.test).collect()
}
