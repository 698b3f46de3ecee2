//! Finds the files that receive this process's output, as `> test.log` and `| tee test.log` do.

use std::collections::HashSet;
use std::path::PathBuf;

/// One open descriptor of a process.
#[derive(Debug, PartialEq)]
pub(crate) struct Descriptor {
    pub(crate) pid: u32,
    pub(crate) number: u32,
    pub(crate) writes: bool,
    /// The absolute path of a file. For a pipe it is any relative name that both its ends have.
    pub(crate) target: PathBuf,
}

/// The files that the output of the processes `pids` goes to: directly, or through programs that read it.
///
/// `inputs` has the stdin of every process, and `of` gives all the descriptors of one.
pub(crate) fn files(
    pids: &[u32],
    mut inputs: Vec<Descriptor>,
    of: impl Fn(u32) -> Vec<Descriptor>,
) -> HashSet<PathBuf> {
    let streams = pids.iter().flat_map(|&pid| of(pid)).filter(|one| matches!(one.number, 1 | 2));
    let mut outputs: HashSet<_> = streams.map(|one| one.target).collect();
    while let Some(index) =
        inputs.iter().position(|stdin| !stdin.target.has_root() && outputs.contains(&stdin.target))
    {
        let filter = inputs.swap_remove(index).pid;
        outputs.extend(of(filter).into_iter().filter(|one| one.writes).map(|one| one.target));
    }
    outputs
}

/// The same, from what `lsof -F pfatdn` printed. It has one field on each line, whose first letter says which.
///
/// macOS has no `/proc`. There, each end of a pipe has its own handle as its device, and the other's as its name.
pub(crate) fn files_in_lsof(pids: &[u32], listing: &str) -> HashSet<PathBuf> {
    let of = |wanted: &dyn Fn(u32, u32) -> bool| {
        let (mut all, mut pid, mut number, mut access, mut device) = (Vec::new(), 0, None, "", "");
        for (field, value) in listing.lines().filter_map(|line| line.split_at_checked(1)) {
            match (field, number) {
                ("p", _) => pid = value.parse().unwrap_or(0),
                ("f", _) => (number, access, device) = (value.parse().ok(), "", ""),
                ("a", _) => access = value,
                ("d", _) => device = value,
                ("n", Some(number)) if wanted(pid, number) && !value.is_empty() => {
                    let peer = value.strip_prefix("->").and_then(|peer| peer.split(',').next());
                    // A pipe has no access there, and a filter's own pipe is its stdout.
                    let writes = matches!(access, "w" | "u") || peer.is_some() && number == 1;
                    let target = peer.map_or(value, |peer| peer.min(device)).into();
                    all.push(Descriptor { pid, number, writes, target });
                }
                _ => {}
            }
        }
        all
    };
    files(pids, of(&|_, number| number == 0), |wanted| of(&|pid, _| pid == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lsof_shows_the_files_behind_each_filter_and_no_other() {
        const TEE: &str =
            "p8 f0 tPIPE d0xb n->0xa,cnt=3 f3 aw tREG n/p/tee.log f4 ar tREG n/p/input";
        let through_cat =
            format!("p7 f1 tPIPE d0xc n->0xd p9 f0 tPIPE d0xd n->0xc f1 tPIPE d0xa n->0xb {TEE}");
        for (listing, expected) in [
            (
                "p7 fcwd tDIR n/p f1 aw tREG n/p/out.log f2 aw tREG n/p/err.log f3 aw tREG n/p/db",
                "/p/err.log /p/out.log",
            ),
            (&format!("p7 f1 tPIPE d0xa n->0xb {TEE}"), "/p/tee.log"),
            (&through_cat, "/p/tee.log"),
            (&format!("p7 f1 tPIPE d0xe n->0xf {TEE}"), ""),
            // An editor in the same terminal is no filter.
            (
                "p7 f1 au tCHR n/dev/ttys1 p8 f0 au tCHR n/dev/ttys1 f3 au tREG n/p/notes",
                "/dev/ttys1",
            ),
        ] {
            let found = files_in_lsof(&[7], &listing.replace(' ', "\n"));
            let mut found: Vec<_> = found
                .iter()
                .filter(|path| path.has_root())
                .filter_map(|path| path.to_str())
                .collect();
            found.sort();
            assert_eq!(found.join(" "), expected, "{listing}");
        }
    }
}
