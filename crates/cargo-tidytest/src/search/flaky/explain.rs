//! A fault as a warning: its sentence, the lines that matter, and its token.

use std::rc::Rc;

use tidytest_trace::{Hold, Moment, Visit};

use super::confirm::Fault;
use super::survey::Subject;
use super::trials::changes_second;
use crate::evidence::{Origin, Proof, Replay, Warning};
use crate::lab::{Lab, Outcome, TestId, Traced};
use crate::levels::Lint;
use crate::locate::Locator;

/// The functions that draw the keys of a hash table.
const HASHERS: [&str; 3] = ["RandomState", "hashmap_random_keys", "ahash::"];

/// One line of the report.
struct Row {
    /// Who runs the line, unless that is the test's own thread.
    actor: Option<&'static str>,
    origin: Origin,
    remark: &'static str,
}

pub(super) fn warning(lab: &Lab<'_>, subject: &Subject<'_>, fault: Fault) -> Warning {
    let (test, outcome) = (&subject.test, &fault.cause.outcome);
    let mut report = Report { fault: &fault, test, locator: lab.locator(), rows: Vec::new() };
    let (lint, when) = match fault.cause.scenario.hold() {
        Some(hold) => (Lint::Timing, report.timing(hold)),
        None if fault.cause.scenario.traced().any(|one| matches!(one, Traced::Listing(_))) => {
            (Lint::DirectoryOrder, report.listing())
        }
        None => (Lint::Random, report.draw()),
    };
    let verb = outcome.result(test).verb();
    report.add(report.last(|visit| visit.point.moment == Moment::Panic), verb);
    let Report { mut rows, mut locator, .. } = report;

    let held = outcome
        .visits(test)
        .iter()
        .find(|visit| fault.cause.scenario.hold().is_some_and(|hold| hold.point == visit.point));
    let held_line = held.map(|visit| text_at(outcome, test, visit, &mut locator));
    let token = lab.token(subject.binary, fault.replay.clone(), &held_line.unwrap_or_default());
    let replay = Replay::Token(token);

    rows.retain(|row| row.origin.location.is_some());
    let mut caption = |row: &Row| {
        let text = row.origin.location.as_ref().map(|at| locator.source(at)).unwrap_or_default();
        format!("{text}   <- {}", row.remark)
    };
    let headline = format!("{} ({}) {verb} {when}", test.label(), test.binary);
    let proof = Proof {
        captions: rows.iter().map(&mut caption).collect(),
        actors: rows.iter().map(|row| row.actor).collect(),
        margin: fault.margin,
        ..Proof::new(headline.clone(), vec![test.label().to_owned()], replay)
    };
    let mut origins: Vec<_> = rows.into_iter().map(|row| Rc::new(row.origin)).collect();
    if origins.is_empty() {
        origins.push(test.origin().into());
    }
    Warning { proof: Some(proof), ..Warning::new(lint, headline, origins) }
}

/// The text of the workspace's innermost line at `visit`.
pub(crate) fn text_at(
    outcome: &Outcome,
    test: &TestId,
    visit: &Visit,
    locator: &mut Locator<'_>,
) -> String {
    let location = outcome.origin(test, visit.site, locator).location;
    location.map(|at| locator.source(&at)).unwrap_or_default()
}

struct Report<'r> {
    fault: &'r Fault,
    test: &'r TestId,
    locator: Locator<'r>,
    rows: Vec<Row>,
}

impl<'r> Report<'r> {
    /// Adds the rows for `hold`, and says when the test fails.
    fn timing(&mut self, hold: &Hold) -> String {
        let held = self.visits().iter().find(|visit| visit.point == hold.point);
        let (Some(held), false) = (held, changes_second(hold)) else {
            self.add(held, "reads one second");
            let is_later = |visit: &Visit| held.is_some_and(|held| visit.last > held.first);
            let mut readings = self.visits().iter().filter(|visit| is_later(visit));
            self.add(
                readings.find(|visit| visit.point.moment == Moment::WallClock),
                "reads the next",
            );
            return if changes_second(hold) {
                "if the clock's second changes between two readings".to_owned()
            } else {
                format!("if one of its threads is {} ms late", self.margin())
            };
        };
        let first_line = self.first_line(held);
        let remark = match held.point.moment {
            Moment::ThreadStart | Moment::Line | Moment::TestLine => "held here",
            Moment::ProcessStart => "held as it starts",
            Moment::Write => "held before it writes",
            Moment::Notify if self.actor(held) == Some("process") => "held after it has written",
            _ => "held just after this",
        };
        let (outcome, shown) = first_line.unwrap_or((&self.fault.cause.outcome, held));
        self.add_from(outcome, shown, remark);

        let failed = self.last(|visit| visit.point.moment == Moment::Panic).map(|panic| panic.last);
        let is_meanwhile = |visit: &Visit| {
            visit.thread != held.thread
                && visit.point.moment == Moment::Sleep
                && held.first < visit.last
                && visit.last <= failed.unwrap_or(held.first + hold.length)
        };
        let own = self.last(|visit| is_meanwhile(visit) && visit.thread.is_empty());
        self.add(own.or_else(|| self.last(is_meanwhile)), "waits no longer than this");
        match self.actor(held) {
            Some(actor) => format!("if a {actor} that it starts is {} ms late", self.margin()),
            None => format!("if it is held up for {} ms", self.margin()),
        }
    }

    /// The first line of the thread that was `held` as it started. The line that spawns it says less.
    fn first_line(&mut self, held: &Visit) -> Option<(&'r Outcome, &'r Visit)> {
        let (outcome, test) = (self.fault.undisturbed.as_ref()?, self.test);
        let spawn =
            self.fault.cause.outcome.origin(test, held.site, &mut self.locator).thread_start;
        let is_own = |one: &&Visit| one.point.moment == Moment::Line && one.thread == held.thread;
        let mut lines = outcome.visits(test).iter().filter(is_own);
        let first =
            lines.find(|one| outcome.origin(test, one.site, &mut self.locator).location != spawn);
        Some((outcome, first?))
    }

    fn listing(&mut self) -> String {
        self.add(self.last(|visit| visit.point.moment == Moment::Listing), "lists it");
        "if a directory is listed in another order".to_owned()
    }

    fn draw(&mut self) -> String {
        let decides =
            |visit: &Visit| self.fault.draw.as_ref().is_none_or(|draw| *draw == visit.point);
        let draw = self.last(|visit| visit.point.moment == Moment::Draw && decides(visit));
        self.add(draw, "draws them");
        let Some(row) = self.rows.last_mut().filter(|row| row.origin.command.is_none()) else {
            return "for some of the random bytes that a process gets".to_owned();
        };
        let mut functions = row.origin.library_frames().map(|frame| &frame.function);
        if functions.any(|function| HASHERS.iter().any(|name| function.contains(name))) {
            row.remark = "seeds this thread's hash tables";
            "for some orders of a `HashMap` or a `HashSet`".to_owned()
        } else {
            row.remark = "the generator gets its seed here";
            "for some of the numbers that a random generator gives".to_owned()
        }
    }

    fn margin(&self) -> u128 {
        self.fault.margin.unwrap_or_default().as_millis()
    }

    fn visits(&self) -> &'r [Visit] {
        self.fault.cause.outcome.visits(self.test)
    }

    fn last(&self, is_wanted: impl Fn(&Visit) -> bool) -> Option<&'r Visit> {
        self.visits().iter().filter(|visit| is_wanted(visit)).max_by_key(|visit| visit.last)
    }

    fn actor(&self, visit: &Visit) -> Option<&'static str> {
        let starts_it = |other: &Visit| {
            other.point.moment == Moment::ProcessStart && visit.thread.starts_with(&other.thread)
        };
        let actor = if self.visits().iter().any(starts_it) { "process" } else { "thread" };
        if visit.thread.is_empty() { None } else { Some(actor) }
    }

    fn add(&mut self, visit: Option<&Visit>, remark: &'static str) {
        visit.into_iter().for_each(|visit| self.add_from(&self.fault.cause.outcome, visit, remark));
    }

    fn add_from(&mut self, outcome: &Outcome, visit: &Visit, remark: &'static str) {
        let mut origin = outcome.origin(self.test, visit.site, &mut self.locator);
        origin.location = origin.telling_line().or(origin.thread_start.as_ref()).cloned();
        self.rows.push(Row { actor: self.actor(visit), origin, remark });
    }
}
