//! `shared-port` and `network`.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::path::Path;

use tidytest_trace::{Address, Effect, Site, Touch};

use super::overlap::can_overlap;
use crate::evidence::{Location, Run, Warning};
use crate::levels::Lint;

pub(super) fn find(run: &Run, subject: &mut dyn FnMut(&Path) -> Option<String>) -> Vec<Warning> {
    let sites_of = |touches: &[Touch]| touches.iter().map(|touch| touch.site).collect::<Vec<_>>();
    let mut bound: Vec<(String, Vec<Site>)> = Vec::new();
    // The hosts that were bound at each port.
    let mut ports: BTreeMap<_, Vec<(SocketAddr, Vec<Site>)>> = BTreeMap::new();
    for (binding, touches) in &run.trace.bindings {
        match &binding.address {
            Address::Ip(address) => ports
                .entry((binding.namespace, &binding.protocol, address.port()))
                .or_default()
                .push((*address, sites_of(touches))),
            Address::Path(path) => {
                bound.extend(subject(path.as_ref()).map(|subject| (subject, sites_of(touches))))
            }
            name => bound.push((name.to_string(), sites_of(touches))),
        }
    }
    let searches = port_searches(run);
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
                .extend(sites.into_iter().filter(|&site| !searches.contains(&place(run, site))));
        }
        bound.extend(groups.into_iter().map(|(address, sites)| (address.to_string(), sites)));
    }
    bound.retain(|(_, sites)| can_overlap(run, sites.iter().copied(), sites.iter().copied()));

    let warning = |lint, subject, sites: &[Site]| {
        Warning::new(lint, subject, sites.iter().map(|&site| run.origin(site).clone()).collect())
    };
    let shared =
        bound.into_iter().map(|(subject, sites)| warning(Lint::SharedPort, subject, &sites));
    shared
        .chain(
            run.trace
                .connections
                .iter()
                .map(|(address, sites)| warning(Lint::Network, address.to_string(), sites)),
        )
        .collect()
}

/// The line of a call or, with no debug information, its site.
fn place(run: &Run, site: Site) -> Result<&Location, Site> {
    run.origin(site).location.as_ref().ok_or(site)
}

/// The places at which a test found a port in use, and went on to get another. They take whichever is free.
fn port_searches(run: &Run) -> HashSet<Result<&Location, Site>> {
    let tries = |effect| {
        let bindings = run
            .trace
            .bindings
            .iter()
            .filter(|(binding, _)| matches!(binding.address, Address::Ip(_)));
        let touches = bindings
            .flat_map(|(binding, touches)| touches.iter().map(move |touch| (binding, touch)));
        touches.filter(move |(_, touch)| touch.effect == effect).map(|(binding, touch)| {
            ((run.origin(touch.site).test_id(), place(run, touch.site)), binding)
        })
    };
    // A range of fixed ports may also work in part, but then it stops at the one in use.
    let mut highest = std::collections::HashMap::new();
    highest.extend(tries(Effect::Done));
    let went_on =
        tries(Effect::Taken).filter(|(key, taken)| highest.get(key).is_some_and(|got| got > taken));
    went_on.map(|((_, place), _)| place).collect()
}
