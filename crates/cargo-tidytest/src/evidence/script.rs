//! Writes a [`Run`] from a few words, for tests of the rules.

use std::path::Path;
use std::rc::Rc;
use std::time::UNIX_EPOCH;

use tidytest_trace::{Action, Address, Binding, Caller, Effect, History, Lock, Site, Touch};
use treeguard::Change;

use super::launch::LaunchRecord;
use super::origin::{Frame, Location, Origin};
use super::run::{Observed, Provenance, Run, Scope};
use crate::paths::Area;

/// A whole, traced run of the binary `app`, in the tree `/p` with the temp directory `/t` and the home `/h`.
///
/// Steps are parted by `; `, and each is `TEST VERB PATH`, then any of:
///
/// | word | the call |
/// | --- | --- |
/// | `missing`, `taken`, `idle` | had that effect |
/// | `old` | found a path that is older than the run |
/// | `lock=NAME`, `read-lock=NAME` | was made under that lock |
/// | `once=NAME` | was made in that shared set-up |
/// | `via=FUNCTION`, `in=FUNCTION` | went through that function of another crate, or of the workspace |
/// | `tracked`, `untracked`, `rewritten`, `unknown`, `leftover` | changed an older file of that provenance |
/// | `left` | left its path as a change; in `/t`, the top-level entry is the change |
///
/// `-` stands for no test.
pub(crate) fn run(script: &str) -> Run {
    let areas = [
        ("/p", Area::Tree),
        ("/t", Area::Temp),
        ("/h", Area::Home),
        ("/h/.local/run", Area::Runtime),
        ("/tmp", Area::SharedTemp),
    ];
    let mut run =
        Run::new("/p".into(), areas.into_iter().map(|(dir, area)| (dir.into(), area)).collect());
    run.has_tracer = true;
    run.scope = Scope { is_cargo: true, is_whole: true, is_unfiltered: true, ..Scope::default() };
    run.launches.insert(
        0,
        LaunchRecord { passed: true, ..LaunchRecord::new(0, Some("app".into()), UNIX_EPOCH) },
    );
    for step in script.split("; ").filter(|step| !step.is_empty()) {
        add_step(&mut run, &step.split(' ').collect::<Vec<_>>());
    }
    run.changes.sort_by_key(|change| (change.finding.place, change.finding.path.clone()));
    run
}

fn add_step(run: &mut Run, words: &[&str]) {
    let site = add_site(run, words);
    let effects = [("missing", Effect::Missing), ("taken", Effect::Taken), ("idle", Effect::Idle)];
    let effect = effects
        .iter()
        .find(|(word, _)| words.contains(word))
        .map_or(Effect::Done, |(_, effect)| *effect);
    let action = match words[1] {
        "passes" => return,
        "create" | "mkdir" | "bind" => Action::Create,
        "write" => Action::Truncate,
        "append" => Action::Append,
        "remove" | "rmdir" => Action::Remove,
        "lock" => Action::Lock,
        "look" => Action::LookUp,
        verb => panic!("unknown verb {verb}"),
    };
    let (touch, path) = (Touch { site, action, effect }, Path::new(words[2]));
    if words[1] == "bind" {
        let binding = Binding {
            namespace: 0,
            protocol: "TCP".into(),
            address: Address::Ip(words[2].parse().unwrap()),
        };
        return run.trace.bindings.entry(binding).or_default().push(touch);
    }
    let history = History {
        existed: words.contains(&"old"),
        is_dir: words[1].ends_with("dir"),
        touches: Vec::new(),
    };
    run.trace.paths.entry(path.into()).or_insert(history).touches.push(touch);
    if words.contains(&"left") {
        let top = path.ancestors().find(|dir| dir.parent() == Some("/t".as_ref())).unwrap_or(path);
        if run.changes.iter().all(|change| change.finding.absolute != top) {
            run.changes.push(observed(run, top, words));
        }
        let origin = run.origin(site).clone();
        let change = run.changes.iter_mut().find(|change| change.finding.absolute == top).unwrap();
        if top == path { &mut change.authors } else { &mut change.content_authors }.push(origin);
    }
}

fn observed(run: &Run, path: &Path, words: &[&str]) -> Observed {
    use Provenance::*;
    let is_named = |one: &Provenance| words.contains(&&*format!("{one:?}").to_lowercase());
    let older = [Tracked, Untracked, Rewritten, Unknown, Leftover].into_iter().find(is_named);
    let change = match (older, words[1]) {
        (None, _) => Change::Added,
        (_, "remove") => Change::Deleted,
        _ => Change::Modified,
    };
    let mut finding = run.areas.as_finding(path, &run.root, change);
    let is_made =
        |dir: &&Path| run.trace.paths.get(dir.as_os_str()).is_some_and(|history| !history.existed);
    let new_dir = path.ancestors().skip(1).filter(is_made).last();
    finding.new_dir = new_dir.and_then(|dir| Some(dir.strip_prefix(&run.root).ok()?.to_owned()));
    Observed { provenance: older.unwrap_or(Leftover), ..Observed::new(finding) }
}

fn add_site(run: &mut Run, words: &[&str]) -> Site {
    let value = |key: &str| words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    let (binary, test) =
        (Some("app".to_owned()), Some(words[0].to_owned()).filter(|test| test != "-"));
    let lock = |key, is_exclusive| Some(Lock { path: value(key)?.into(), is_exclusive });
    let locks = lock("lock", true).into_iter().chain(lock("read-lock", false)).collect();
    run.trace.callers.push(Caller { launch: 0, harness: None, test: test.clone(), locks });
    run.tests.entry(binary.clone()).or_default().started.extend(test.clone());

    let own = value("in").unwrap_or(words[0]);
    let location = Some(Location { file: format!("{own}.rs"), line: 1 });
    let library =
        value("via").map(|function| Frame { function: function.to_owned(), ..Frame::default() });
    let own = Frame { function: format!("app::{own}"), is_own: true, ..Frame::default() };
    let stack = library.into_iter().chain([own]).map(Rc::new).collect();
    let setup = value("once").map(str::to_owned);
    run.origins.push(Rc::new(Origin { binary, test, location, stack, setup, ..Origin::default() }));
    Site(run.origins.len() as u32 - 1)
}
