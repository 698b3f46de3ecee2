//! `tidytest-baseline.toml`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use toml::Spanned;
use treeguard::{Change, Place};

use super::entry::{Entry, Kind, Who};
use crate::levels::Lint;

pub(super) const NAME: &str = "tidytest-baseline.toml";
/// Version 1 had no `function` and no `path`, and version 2 had no `change`.
const VERSION: u32 = 3;
const CHANGES: [Change; 4] = [Change::Added, Change::Modified, Change::Deleted, Change::Blocked];
const HEADER: &str = "\
# What the tests were known to leave, or to be warned of. `cargo tidytest` accepts these and no more.
# `cargo tidytest --bless` writes this file. To pay the debt, fix a test and delete its line.
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    binary: Option<String>,
    test: Option<String>,
    function: Option<String>,
    place: Option<String>,
    lint: Option<String>,
    path: Option<String>,
    change: Option<String>,
}

#[derive(Deserialize)]
struct Head {
    #[expect(dead_code, reason = "reading it is the check")]
    version: Version,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[expect(dead_code, reason = "`Head` checks it")]
    version: Version,
    #[serde(default)]
    entries: Vec<Spanned<Fields>>,
}

#[derive(Deserialize)]
#[serde(try_from = "u32")]
struct Version;

/// The entries of the file at `path`, if there is one.
pub(super) fn read(path: &Path) -> Result<Option<BTreeSet<Entry>>> {
    let text = match fs_err::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    parse(&text).map(Some).with_context(|| format!("bad baseline in {}", path.display()))
}

fn parse(text: &str) -> Result<BTreeSet<Entry>> {
    // The version comes first, since a later one may have other fields.
    let file = toml::from_str::<Head>(text).and_then(|_| toml::from_str::<File>(text));
    let entry = |fields: Spanned<Fields>| {
        let start = fields.span().start;
        Entry::try_from(fields.into_inner())
            .map_err(|cause| anyhow!("line {}: {cause}", text[..start].matches('\n').count() + 1))
    };
    file.map_err(|error| anyhow!("{}", error.to_string().trim_end()))?
        .entries
        .into_iter()
        .map(entry)
        .collect()
}

/// Replaces the file in one step, and only if its text changes.
pub(super) fn write(path: &Path, entries: &BTreeSet<Entry>) -> Result<()> {
    let mut text = format!("{HEADER}version = {VERSION}\nentries = [\n");
    for Entry { binary, who, kind, path, change } in entries {
        let change = change.map(|change| change.to_string());
        let (test, function) = match who {
            Who::Unnamed => (None, None),
            Who::Test(test) => (Some(test), None),
            Who::Function(function) => (None, Some(function)),
        };
        let (place, lint) = match kind {
            Kind::Place(place) => (Some(place.name()), None),
            Kind::Lint(lint) => (None, Some(lint.name())),
        };
        let fields = [
            ("binary", binary.as_deref()),
            ("test", test.map(String::as_str)),
            ("function", function.map(String::as_str)),
            ("place", place),
            ("lint", lint),
            ("path", path.as_deref()),
            ("change", change.as_deref()),
        ];
        // A JSON string is a TOML one too, and always fits on one line.
        let field = |(key, value): (_, Option<&str>)| {
            Some(format!("{key} = {}", serde_json::Value::from(value?)).replace('\x7f', "\\u007f"))
        };
        writeln!(
            text,
            "    {{ {} }},",
            fields.into_iter().filter_map(field).collect::<Vec<_>>().join(", ")
        )?;
    }
    text += "]\n";
    if std::fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    Ok(testmain::scratch::SharedDir::at(path.with_file_name("")).write(NAME, text.as_bytes())?)
}

impl TryFrom<Fields> for Entry {
    type Error = String;

    fn try_from(
        Fields { binary, test, function, place, lint, path, change }: Fields,
    ) -> Result<Self, String> {
        let kind = match (place, lint) {
            (Some(place), None) => {
                Kind::Place(Place::named(&place).ok_or(format!("unknown place `{place}`"))?)
            }
            (None, Some(lint)) => {
                Kind::Lint(Lint::named(&lint).ok_or(format!("unknown lint `{lint}`"))?)
            }
            _ => return Err("an entry needs either `place` or `lint`".to_owned()),
        };
        let who = match (test, function) {
            (None, None) => Who::Unnamed,
            (Some(test), None) => Who::Test(test),
            (None, Some(function)) => Who::Function(function),
            _ => return Err("an entry cannot have both `test` and `function`".to_owned()),
        };
        let named = |name: String| {
            let known = CHANGES.into_iter().find(|change| change.to_string() == name);
            known.ok_or(format!(
                "unknown change `{name}`, expected `added`, `modified`, `deleted` or `blocked`"
            ))
        };
        Ok(Self { binary, who, kind, path, change: change.map(named).transpose()? })
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if (1..=VERSION).contains(&version) {
            Ok(Self)
        } else {
            Err(format!(
                "this cargo tidytest reads versions up to {VERSION}, not {version}; update it"
            ))
        }
    }
}
