//! `narrow`, on a lab of plain data with planted causes and noise.

use std::sync::Mutex;

use fastrand::Rng;
use tidytest_trace::{Address, Changed, Pause, Site, Step};

use super::super::outcome::{Access, Target};
use super::super::scenario::Process;
use super::*;

const NAMES: [&str; 16] =
    ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p"];

/// What one test does, given the scenario and whether a coin fell heads.
type Behaviour = fn(&Seen<'_>) -> (TestResult, Option<Refused>);

/// A lab in which every test whose name starts with `v` behaves as told, and all others pass.
struct Table {
    victim: Behaviour,
    rng: Mutex<Rng>,
    runs: Mutex<usize>,
}

struct Seen<'s> {
    scenario: &'s Scenario,
    /// The first letter of each step's test, in order.
    steps: String,
    is_heads: bool,
}

impl Seen<'_> {
    fn has_variable(&self, name: &'static str) -> bool {
        self.scenario.has(Process::Variable(name, None))
    }

    /// Whether `partner` takes a step between the victim's first and its last.
    fn interrupts(&self, partner: char) -> bool {
        self.steps.trim_matches(|test| test != 'v').contains(partner)
    }

    fn comes_first(&self, partner: char) -> bool {
        self.steps.split('v').next().unwrap().contains(partner)
    }

    fn is_delayed(&self) -> bool {
        self.scenario.traced().any(|traced| matches!(traced, Traced::Delays(_)))
    }
}

impl Experiments for Table {
    fn run(&self, scenario: &Scenario, _: Purpose) -> Result<Outcome> {
        *self.runs.lock().unwrap() += 1;
        let order = scenario.plan().map(|plan| plan.steps.clone()).unwrap_or_default();
        let steps = order.iter().map(|&test| &scenario.tests[test].label()[..1]).collect();
        let seen = Seen { scenario, steps, is_heads: self.rng.lock().unwrap().bool() };
        let mut outcome = Outcome::of([]);
        for test in &scenario.tests {
            let (result, refused) =
                if test.label().starts_with('v') { (self.victim)(&seen) } else { passes() };
            outcome.results.insert(test.clone(), result);
            let access = |refused| Access {
                test: test.clone(),
                target: Target::Refused(refused),
                site: Site(0),
            };
            outcome.accesses.extend(refused.map(access));
        }
        let step = |test| Step {
            test,
            from: Pause::Line,
            point: None,
            began: Duration::ZERO,
            changed: Changed::Nothing,
            holds_program: false,
            site: None,
        };
        outcome.steps = order.into_iter().map(step).collect();
        Ok(outcome)
    }
}

fn table(victim: Behaviour, seed: u64) -> Table {
    Table { victim, rng: Rng::with_seed(seed).into(), runs: 0.into() }
}

fn test(name: &str) -> TestId {
    TestId::whole("app").sibling(name)
}

fn passes() -> (TestResult, Option<Refused>) {
    (TestResult::Passed, None)
}

fn fails_if(condition: bool) -> (TestResult, Option<Refused>) {
    if condition { (TestResult::Failed, None) } else { passes() }
}

fn write() -> Option<Refused> {
    Some(Refused::Write("/srv/file".into()))
}

fn server() -> Option<Refused> {
    Some(Refused::Server(Address::Abstract("db".into())))
}

/// The scenario in which the tests take steps as `order` spells them.
fn scheduled(order: &str, is_serial: bool) -> Scenario {
    let tests: Vec<_> = NAMES.iter().chain(&["v"]).map(|name| test(name)).collect();
    let steps = order.chars().map(|name| tests.binary_search(&test(&name.to_string())).unwrap());
    Scenario::scheduled(&tests, &Plan { steps: steps.collect(), is_serial }, Vec::new())
}

fn interleaved() -> Scenario {
    scheduled(&"abcdefghvijklmnop".repeat(3), false)
}

/// The victim alone, with no network and none of sixteen variables.
fn packaged() -> Scenario {
    let variables = NAMES.map(|name| Process::Variable(name, None).into());
    Scenario::new([test("v")], variables.to_vec()).with(Traced::Offline)
}

fn describe(lab: &Table, failing: &Scenario) -> String {
    match narrow(lab, &test("v"), failing, &[]).unwrap() {
        Narrowed::Unconfirmed => "unconfirmed".to_owned(),
        Narrowed::FailsAnyway(None) => "fails anyway".to_owned(),
        Narrowed::FailsAnyway(Some(_)) => "refused".to_owned(),
        Narrowed::Cause(cause) => {
            let runs = cause.scenario.plan().map(Plan::runs).unwrap_or_default();
            let order: String =
                runs.iter().map(|run| cause.scenario.tests[run[0]].label()).collect();
            let name = |condition: &Condition| match condition {
                Condition::Process(Process::Variable(name, _)) => name.to_uppercase(),
                _ => "offline".to_owned(),
            };
            let conditions: String = cause.scenario.suspects().iter().map(name).collect();
            format!("{}{order}{conditions}", if cause.needs_partners { "needs " } else { "" })
        }
    }
}

#[test]
fn it_finds_the_planted_cause_and_no_more() {
    let (forward, backward) =
        (scheduled("abcdefghijklmnopv", true), scheduled("vponmlkjihgfedcba", true));
    let rows: [(Behaviour, Scenario, &str); 13] = [
        // `b` only shifts the step at which `c` must come.
        (
            |seen| {
                fails_if(seen.interrupts('c') && (seen.steps.contains('b') || seen.steps == "vvcv"))
            },
            interleaved(),
            "vcv",
        ),
        (|seen| fails_if(seen.interrupts('c')), interleaved(), "vcv"),
        (|seen| fails_if(seen.steps.contains('d') && seen.comes_first('d')), interleaved(), "dv"),
        (|seen| fails_if(seen.comes_first('b') && seen.comes_first('n')), forward.clone(), "bnv"),
        (|seen| fails_if(seen.steps.len() > 6), forward.clone(), "unconfirmed"),
        (|seen| fails_if(!seen.comes_first('k')), backward.clone(), "needs vk"),
        (|_| fails_if(true), backward, "fails anyway"),
        (|_| fails_if(true), forward, "fails anyway"),
        (|seen| fails_if(seen.has_variable("k")), packaged(), "K"),
        (|seen| fails_if(seen.has_variable("a") && seen.has_variable("p")), packaged(), "AP"),
        (|seen| fails_if(seen.scenario.suspects().len() > 3), packaged(), "unconfirmed"),
        (|_| fails_if(true), packaged(), "fails anyway"),
        (|_| passes(), interleaved(), "unconfirmed"),
    ];
    for (index, (victim, failing, expected)) in rows.into_iter().enumerate() {
        assert_eq!(describe(&table(victim, 0), &failing), expected, "row {index}");
    }
}

#[test]
fn a_refusal_a_delay_or_a_test_that_did_not_run_proves_nothing() {
    let rows: [(Behaviour, Scenario, &str); 10] = [
        (
            |seen| match seen.has_variable("k") {
                true => (TestResult::Failed, Some(Refused::Write("/srv/another".into()))),
                false => (TestResult::Passed, write()),
            },
            packaged(),
            "unconfirmed",
        ),
        (
            |seen| if seen.interrupts('c') { (TestResult::Failed, write()) } else { passes() },
            interleaved(),
            "unconfirmed",
        ),
        (
            |seen| if seen.has_variable("k") { (TestResult::Failed, write()) } else { passes() },
            packaged(),
            "unconfirmed",
        ),
        (|_| (TestResult::Failed, server()), interleaved(), "refused"),
        // A refusal that the test lives with is no cause, and a missing server is a packager's condition.
        (|seen| (fails_if(seen.interrupts('c')).0, write()), interleaved(), "vcv"),
        (|_| (TestResult::Hung, server()), packaged(), "offline"),
        (|seen| fails_if(seen.interrupts('c') || seen.is_delayed()), interleaved(), "unconfirmed"),
        (
            |seen| if seen.interrupts('c') { (TestResult::NotRun, None) } else { passes() },
            interleaved(),
            "unconfirmed",
        ),
        (
            |seen| {
                (if seen.has_variable("k") { TestResult::Failed } else { TestResult::NotRun }, None)
            },
            packaged(),
            "fails anyway",
        ),
        (
            |seen| {
                if seen.is_delayed() {
                    (TestResult::NotRun, None)
                } else {
                    fails_if(seen.interrupts('c'))
                }
            },
            interleaved(),
            "unconfirmed",
        ),
    ];
    for (index, (victim, failing, expected)) in rows.into_iter().enumerate() {
        assert_eq!(describe(&table(victim, 0), &failing), expected, "row {index}");
    }
}

#[test]
fn a_test_that_fails_by_chance_gets_no_cause() {
    for (seed, failing) in (0..200).zip([interleaved(), packaged()].iter().cycle()) {
        let found = describe(&table(|seen| fails_if(seen.is_heads), seed), failing);
        assert!(matches!(&*found, "unconfirmed" | "fails anyway"), "seed {seed} gave {found}");
    }
}

#[test]
fn a_hundred_tests_with_one_cause_cost_no_more_than_two() {
    let runs = [2, 100].map(|count| {
        let lab = table(|seen| fails_if(seen.has_variable("k")), 0);
        let Narrowed::Cause(cause) = narrow(&lab, &test("v"), &packaged(), &[]).unwrap() else {
            panic!()
        };
        let others: Vec<_> =
            (1..count).map(|nth| test(&format!("v{nth}"))).chain([test("sound")]).collect();
        assert_eq!(sharing(&lab, &cause, &others).unwrap().len(), count - 1);
        lab.runs.into_inner().unwrap()
    });
    assert_eq!(runs[0], runs[1]);
}
