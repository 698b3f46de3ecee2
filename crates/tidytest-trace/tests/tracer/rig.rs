//! Runs a function in a traced process, and gives the trace.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use tidytest_trace::{
    Address, FilePolicy, Launch, NetworkPolicy, Policy, Trace, Tracer, Tracing, Zone,
};

const TRACER: &str = "--as-tracer";
const TRACEE: &str = "--as-tracee";

/// A name, what the traced process does, and the check of its trace. A name that starts with `strict`
/// gets a strict policy.
pub(crate) type Case = (&'static str, fn(), fn(&mut Traced));

pub(crate) struct Traced {
    pub(crate) dir: PathBuf,
    pub(crate) trace: Trace,
    pub(crate) tracer: Tracer,
    pub(crate) outcome: Tracing,
}

/// Each directory in the case's own is named for its zone.
struct ByDirectory {
    root: PathBuf,
    private: PathBuf,
}

impl FilePolicy for ByDirectory {
    fn zone(&self, path: &Path) -> Zone {
        let zones = [
            ("private", Zone::Private),
            ("watched", Zone::Watched),
            ("protected", Zone::Protected),
            ("read-only", Zone::ReadOnly),
        ];
        zones
            .into_iter()
            .find(|(dir, _)| path.starts_with(self.root.join(dir)))
            .map_or(Zone::Free, |(_, zone)| zone)
    }

    fn private_dir(&self) -> Option<&Path> {
        Some(&self.private)
    }
}

struct Offline;

impl NetworkPolicy for Offline {
    fn allows_remote(&self, _: &Address) -> bool {
        false
    }
}

pub(crate) fn main(cases: &[Case]) {
    let args: Vec<_> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [TRACER, root, name] => {
            // The tracer has no stderr.
            let log = Path::new(root).join("panic");
            std::panic::set_hook(Box::new(move |panic| drop(fs::write(&log, panic.to_string()))));
            let files = ByDirectory { root: root.into(), private: Path::new(root).join("private") };
            tidytest_trace::serve(Policy {
                network: Box::new(Offline),
                is_strict: name.starts_with("strict"),
                ..Policy::new(files)
            })
            .unwrap()
        }
        [TRACEE, name] => cases.iter().find(|case| case.0 == name).unwrap().1(),
        _ => {
            let trial = |&(name, _, check): &Case| {
                Trial::test(name, move || {
                    let dir = tempfile::tempdir()?;
                    check(&mut trace(name, dir.path().canonicalize()?));
                    Ok(())
                })
            };
            libtest_mimic::run(&Arguments::from_args(), cases.iter().map(trial).collect()).exit()
        }
    }
}

fn trace(name: &str, dir: PathBuf) -> Traced {
    for zone in ["private", "watched", "protected", "read-only"] {
        fs::create_dir(dir.join(zone)).unwrap();
    }
    for file in ["watched/old", "protected/old", "read-only/old"] {
        fs::write(dir.join(file), "old").unwrap();
    }
    let (own, socket) = (|| Command::new(env::current_exe().unwrap()), dir.join("socket"));
    let (mut server, mut tracee) = (own(), own());
    server.arg(TRACER).arg(&dir).arg(name);
    let mut tracer = Tracer::start(server, &socket).unwrap();
    tracee.args([TRACEE, name]).current_dir(&dir);
    tidytest_trace::attach(&socket, &mut tracee, Launch::new(1)).unwrap();
    let status = tracee.status().unwrap();
    assert!(
        status.success(),
        "the traced process ended with {status}: {:?}",
        fs::read_to_string(dir.join("panic"))
    );
    let outcome = tidytest_trace::outcome(&socket, 1).unwrap();
    Traced { trace: tracer.finish().unwrap(), dir, tracer, outcome }
}

impl Traced {
    /// The calls on `path`, each as its action and its effect.
    pub(crate) fn calls(&self, path: &str) -> String {
        let touches = self.trace.touches(&self.dir.join(path)).iter();
        touches
            .map(|touch| format!("{:?} {:?}", touch.action, touch.effect))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The paths that have authors, from the case's directory.
    pub(crate) fn authored(&self) -> Vec<&str> {
        let relative = |path| Path::new(path).strip_prefix(&self.dir).unwrap().to_str().unwrap();
        self.trace.authors.keys().map(relative).collect()
    }
}
