use std::path::Path;

use serde_json::Value;

/// A JSON report of `cargo tidytest`.
pub struct JsonReport(pub Value);

impl JsonReport {
    /// Reads the file at `path`.
    #[track_caller]
    pub fn read(path: &Path) -> Self {
        Self(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
    }

    /// Its findings, each as `place change path`, then ` by ` and any tests.
    pub fn findings(&self) -> Vec<String> {
        self.lines("findings", &["place", "change", "path"])
    }

    /// Its warnings, each as `lint subject`, then ` by ` and any tests.
    pub fn warnings(&self) -> Vec<String> {
        self.lines("warnings", &["lint", "subject"])
    }

    /// Each finding's path, and for each origin `binary test file:line command` with `-` for a gap.
    pub fn origins(&self) -> Vec<String> {
        let origin = |origin: &Value| {
            let [binary, test, file, line, command] =
                ["binary", "test", "file", "line", "command"].map(|key| text(&origin[key]));
            format!("{binary} {test} {file}:{line} {command}")
        };
        let line = |finding: &Value| {
            format!(
                "{}: {}",
                text(&finding["path"]),
                items(&finding["origins"]).map(origin).collect::<Vec<_>>().join("; ")
            )
        };
        items(&self.0["findings"]).map(line).collect()
    }

    fn lines(&self, list: &str, keys: &[&str]) -> Vec<String> {
        let line = |item: &Value| {
            let what = keys.iter().map(|key| text(&item[key])).collect::<Vec<_>>().join(" ");
            let tests: Vec<_> = items(&item["tests"]).map(text).collect();
            if tests.is_empty() { what } else { format!("{what} by {}", tests.join(", ")) }
        };
        items(&self.0[list]).map(line).collect()
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
