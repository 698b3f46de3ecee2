//! The findings that the user's globs accept.

use std::collections::HashMap;

use anyhow::Result;
use treeguard::{AllowRule, Allowlist, Finding, Report};

use crate::attribution::Attribution;

/// Drops what the settings allow, and what the guards inside the binary that left it allow.
pub(super) fn remove_allowed(
    report: &mut Report,
    allowlist: &Allowlist,
    attribution: &Attribution<'_>,
) -> Result<Vec<Finding>> {
    // Under nextest, many launches share one list.
    let mut lists: HashMap<&[u8], Allowlist> = HashMap::new();
    for bytes in attribution.launches.iter().filter_map(|launch| launch.allowlist.as_deref()) {
        if !lists.contains_key(bytes) {
            lists.entry(bytes).or_default().add_bytes(bytes)?;
        }
    }
    let is_allowed_by_its_binary = |finding: &Finding| {
        if !lists.values().any(|list| list.allows(finding)) {
            return false;
        }
        let suspects = attribution.suspects(finding);
        let mut verdicts = suspects.iter().map(|launch| {
            launch.allowlist.as_deref().is_some_and(|bytes| lists[bytes].allows(finding))
        });
        // A traced suspect did it, so each must allow it. Of the others, one may have.
        if attribution.sites(finding).is_empty() {
            suspects.is_empty() || verdicts.any(|allows| allows)
        } else {
            verdicts.all(|allows| allows)
        }
    };
    Ok(report
        .findings
        .extract_if(.., |finding| allowlist.allows(finding) || is_allowed_by_its_binary(finding))
        .collect())
}

/// The rules that match nothing in `used`.
pub(super) fn unused<'a>(
    allowlist: &'a Allowlist,
    used: &[Finding],
) -> impl Iterator<Item = &'a AllowRule> {
    allowlist.rules().iter().filter(move |rule| !used.iter().any(|finding| rule.allows(finding)))
}
