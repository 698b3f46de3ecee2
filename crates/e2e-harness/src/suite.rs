use e2ecalls::{Fixtures, Run, RunStatus};
use helper_loc::{Outcome, T, TestResult};

use crate::record::Record;

/// Runs the body of a test with the default [`Suite`]. Return the result from the test.
#[track_caller]
pub fn test<R: TestResult>(body: impl AsyncFnOnce(&T) -> R) -> impl Future<Output = Outcome> {
    Suite::new().test(body)
}

/// What the tests run against, for a server with a backend. Coverage is kept apart by runtime.
///
/// All the tests of one binary must describe the same one, so make it in one function.
///
/// ```
/// use e2e_harness::{Outcome, Suite};
///
/// fn suite() -> Suite {
///     let suite = Suite::new().runtime("community", "free");
///     match std::env::var("BACKEND_URL") {
///         Ok(_) => suite,
///         Err(_) => suite.refuse("BACKEND_URL is not set"),
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// async fn main() -> Outcome {
///     suite().test(async |t| t.log("the backend is there")).await
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a suite does nothing until `test`"]
pub struct Suite(pub(crate) Run);

impl Suite {
    /// The runtime `default/default`.
    pub fn new() -> Self {
        let (edition, tier, requirement) = ("default".into(), "default".into(), "any".into());
        Self(Run { edition, tier, requirement, status: RunStatus::Started, ..Run::default() })
    }

    /// Sets the backend's edition and tier.
    pub fn runtime(self, edition: &str, tier: &str) -> Self {
        Self(Run { edition: edition.into(), tier: tier.into(), ..self.0 })
    }

    /// Says that the backend itself reported the tier, and this version.
    pub fn confirmed(self, version: &str) -> Self {
        Self(Run { tier_confirmed: true, gitlab_version: version.into(), ..self.0 })
    }

    /// Names the runtime that these tests need.
    pub fn requirement(self, requirement: &str) -> Self {
        Self(Run { requirement: requirement.into(), ..self.0 })
    }

    /// Says what the runtime offers, which explains a skip.
    pub fn fixtures(self, fixtures: Fixtures) -> Self {
        Self(Run { fixtures, ..self.0 })
    }

    /// Skips every test, and records the run as refused, which fails `e2e-audit check`.
    pub fn refuse(self, reason: &str) -> Self {
        Self(Run { status: RunStatus::Refused, reason: reason.into(), ..self.0 })
    }

    /// Runs the body of a test. Return the result from the test.
    #[track_caller]
    pub fn test<R: TestResult>(
        self,
        body: impl AsyncFnOnce(&T) -> R,
    ) -> impl Future<Output = Outcome> {
        helper_loc::run_async(async move |t| {
            let record = Record::of(&self).unwrap_or_else(|error| t.fatal(error));
            let test = t.clone();
            t.on_end(move |verdict| record.end(&test, verdict));
            if self.0.status == RunStatus::Refused {
                t.skip(&self.0.reason);
            }
            body(t).await
        })
    }
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}
