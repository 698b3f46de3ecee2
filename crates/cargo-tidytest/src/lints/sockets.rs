//! `shared-port` and `network`.

use std::collections::BTreeMap;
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
            groups.entry(covering.unwrap_or(address)).or_default().extend(sites);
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
