//! Which variables are credentials, by their names.
//!
//! A name must say both whose it is and that it is a secret. So a suite keeps its own
//! `POSTGRES_PASSWORD`, and its `AWS_REGION`.

use std::ffi::OsStr;
use std::io::Write;

use testmain::{Env, Status, Suite, Tests};

const DEFERRED_NOTE: &str = "TIDYTEST_CREDENTIALS_NOTE";

/// The words that a service's variables start with. [`Builder`](crate::Builder) lists them for users.
#[rustfmt::skip]
const SERVICES: &[&str] = &[
    // Forges, and their CI.
    "ACTIONS", "BITBUCKET", "BUILDKITE", "CI", "CIRCLE", "CODEBERG", "CODECOV", "COVERALLS", "FORGEJO", "GH", "GITEA",
    "GITHUB", "GITLAB", "GL", "GLAB", "SYSTEM",
    // Clouds.
    "ALIBABA", "ARM", "AWS", "AZURE", "CF", "CLOUDFLARE", "CLOUDSDK", "DIGITALOCEAN", "FLY", "GCLOUD", "GCP",
    "GOOGLE", "HCLOUD", "HEROKU", "LINODE", "NETLIFY", "PULUMI", "TF", "VAULT", "VERCEL",
    // Registries.
    "CARGO", "CRATES", "DOCKER", "DOCKERHUB", "GEM", "GHCR", "HF", "HOMEBREW", "HUGGING", "HUGGINGFACE", "MATURIN",
    "NODE", "NPM", "NUGET", "POETRY", "PYPI", "QUAY", "RUBYGEMS", "TWINE", "UV", "YARN",
    // Paid models.
    "ANTHROPIC", "GEMINI", "OPENAI",
];
#[rustfmt::skip]
const SECRETS: &[&str] = &[
    "ACCESSTOKEN", "APIKEY", "AUTH", "AUTHTOKEN", "CONNECTION", "CREDENTIALS", "JWT", "KEY", "OAUTH", "PASS", "PASSWORD", "PAT", "SECRET", "TOKEN",
];
/// GitLab puts the job's token in this address.
const WITH_TOKEN: &str = "CI_REPOSITORY_URL";
/// Cargo makes these from the names of a package's programs and features, which may have any word.
const CARGOS_OWN: [&str; 3] = ["CARGO_BIN_", "CARGO_FEATURE_", "CARGO_CFG_"];

pub(crate) fn is_credential(variable: &OsStr) -> bool {
    let name = variable.to_str().unwrap_or_default();
    if name == WITH_TOKEN {
        return true;
    }
    // A GitHub action gets each of its inputs under this prefix.
    let Some((first, rest)) = name.trim_start_matches("INPUT_").split_once('_') else {
        return false;
    };
    let is_among =
        |list: &[&str], word: &str| list.iter().any(|known| known.eq_ignore_ascii_case(word));
    rest.split('_').any(|word| is_among(SECRETS, word))
        && is_among(SERVICES, first)
        && !CARGOS_OWN.iter().any(|start| name.starts_with(start))
}

/// What to say after a failure, if these credentials were cleared.
pub(crate) fn note(names: &[String]) -> String {
    let Some(first) = names.first() else { return String::new() };
    format!(
        "note: testenv kept these credentials from the tests: {}\n\
         help: if a test needs one, give `testenv::Builder::new().keep({first:?})` to `testenv::main!`, \
         or use its `isolate` in place of `testenv::isolate`\n",
        names.join(", ")
    )
}

/// Passes the note on to each test of a nextest run, since a `once` layer ends too late to print it.
pub(crate) fn defer_note(env: Env, names: &[String]) -> Env {
    env.set(DEFERRED_NOTE, note(names))
}

/// The layer around each such test.
pub(crate) fn print_deferred_note(tests: Tests, env: Env) -> Status {
    let note = env.get(DEFERRED_NOTE).unwrap_or_default();
    let status = tests.run(env.remove(DEFERRED_NOTE));
    if !status.passed() {
        let _ = std::io::stderr().write_all(note.as_encoded_bytes());
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_has_a_service_and_a_secret_in_its_name() {
        let cleared = "GITHUB_TOKEN GH_ENTERPRISE_TOKEN CI_JOB_TOKEN SYSTEM_ACCESSTOKEN AWS_ACCESS_KEY_ID \
            AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AZURE_CLIENT_SECRET GOOGLE_APPLICATION_CREDENTIALS \
            CARGO_REGISTRY_TOKEN CARGO_REGISTRIES_WORK_TOKEN npm_config__authToken TWINE_PASSWORD OPENAI_API_KEY \
            CI_REPOSITORY_URL AZURE_STORAGE_CONNECTION_STRING INPUT_GITHUB_TOKEN";
        let kept = "GITHUB_PATH GITHUB_SHA AWS_REGION CI TOKEN POSTGRES_PASSWORD JWT_SECRET CARGO_HOME \
            CARGO_REGISTRY_CREDENTIAL_PROVIDER CARGO_BIN_EXE_key CARGO_BIN_EXE_make_token GHOST_TOKEN";
        for (names, expected) in [(cleared, true), (kept, false)] {
            for name in names.split_whitespace() {
                assert_eq!(is_credential(name.as_ref()), expected, "{name}");
            }
        }
    }

    #[test]
    fn the_manual_lists_every_word() {
        let manual = include_str!("builder.rs");
        for word in SERVICES.iter().chain(SECRETS) {
            assert!(manual.contains(&format!("`{word}`")), "{word}");
        }
    }
}
