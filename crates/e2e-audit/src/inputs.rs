//! The two files that people write: the catalog and the exemptions.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::{Cell, Error, Kind};

/// Each action, with the tools that can carry it.
#[derive(Clone, Debug, Default)]
pub struct Catalog(pub BTreeMap<String, Vec<String>>);

/// Cells that are left out of the share, such as a tool that needs a paid plan or only a test has.
#[derive(Clone, Debug, Deserialize)]

pub struct Exemption {
    /// Their kind.
    pub kind: Kind,
    /// Their name.
    pub name: String,
    /// Why.
    pub reason: String,
}

impl Catalog {
    /// Reads a JSON object from action to tools.
    pub fn read(path: &Path) -> Result<Self, Error> {
        read(path, r#"a JSON object such as {"issue.list": ["issue_tool"]}"#, |catalog: &Self| {
            catalog.0.is_empty().then(|| "it names no action".to_owned())
        })
    }
}

impl Exemption {
    /// Tells whether a cell is one of `exemptions`. A tool's takes its arguments and error path too.
    pub(crate) fn matcher(exemptions: &[Self]) -> impl Fn(&Cell<'_>) -> bool {
        let named: HashSet<_> =
            exemptions.iter().map(|one| (one.kind, one.name.as_str())).collect();
        move |cell| {
            named.contains(&(cell.kind, &cell.full_name()))
                || cell.kind.is_detail() && named.contains(&(Kind::Tool, cell.name))
        }
    }

    /// Reads a JSON list of exemptions.
    pub fn read(path: &Path) -> Result<Vec<Self>, Error> {
        read(path, r#"a JSON list of {"kind", "name", "reason"}"#, |all: &Vec<Self>| {
            let bare = all.iter().find(|exemption| exemption.reason.trim().is_empty())?;
            Some(format!("the {} {:?} has an empty reason", bare.kind, bare.name))
        })
    }
}

fn read<T: DeserializeOwned>(
    path: &Path,
    expected: &'static str,
    fault: impl Fn(&T) -> Option<String>,
) -> Result<T, Error> {
    let bad = |cause: String| Error::Input { path: path.to_owned(), expected, cause };
    let bytes = std::fs::read(path).map_err(|error| bad(error.to_string()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(bad("it is not UTF-8".to_owned()));
    }
    let value = serde_json::from_str(&text).map_err(|error| bad(error.to_string()))?;
    fault(&value).map_or(Ok(value), |cause| Err(bad(cause)))
}

/// An action that is listed twice keeps the tools of both entries.
impl<'de> Deserialize<'de> for Catalog {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Catalog {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((action, tools)) = map.next_entry::<String, Vec<String>>()? {
            self.0.entry(action).or_default().extend(tools);
        }
        Ok(self)
    }
}
