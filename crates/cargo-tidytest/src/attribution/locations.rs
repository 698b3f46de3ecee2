//! Picks the workspace's own lines out of a stack.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tidytest_trace::Frame;
use treeguard::{Location, text};

use crate::project::Project;

pub(super) struct Locator<'s> {
    subject: &'s Project,
    /// Each file that was seen, with its path from the root if it is the workspace's own.
    files: HashMap<String, Option<String>>,
}

impl<'s> Locator<'s> {
    pub(super) fn new(subject: &'s Project) -> Self {
        Self { subject, files: HashMap::new() }
    }

    pub(super) fn innermost(&mut self, stack: &[Frame]) -> Option<Location> {
        stack.iter().find_map(|frame| self.locate(frame))
    }

    /// The line in the body of `test` or, if that is not on the stack, the outermost line.
    ///
    /// Further out than the body lie only the wrappers that `#[test]` and `#[tokio::test]` add.
    pub(super) fn outermost(&mut self, stack: &[Frame], test: Option<&str>) -> Option<Location> {
        let is_in_test = |frame: &&Frame| {
            let path = frame
                .function
                .as_deref()
                .and_then(|function| function.split_once("::")?.1.split("::{").next());
            path.is_some() && path == test
        };
        let in_test = stack.iter().filter(is_in_test).find_map(|frame| self.locate(frame));
        in_test.or_else(|| stack.iter().rev().find_map(|frame| self.locate(frame)))
    }

    /// A frame as `--verbose` shows it.
    pub(super) fn describe(&mut self, frame: &Frame) -> String {
        let function = frame.function.as_deref().unwrap_or("?");
        match (self.locate(frame), &frame.file, frame.line) {
            (Some(location), ..) => format!("{function} at {location}"),
            (None, Some(file), Some(line)) => format!("{function} at {file}:{line}"),
            _ => function.to_owned(),
        }
    }

    fn locate(&mut self, frame: &Frame) -> Option<Location> {
        let (file, line) = (frame.file.as_ref()?, frame.line.filter(|&line| line > 0)?);
        // Given `-g`, a doctest names its source file but counts the lines of rustdoc's wrapper.
        if frame
            .function
            .as_ref()
            .is_some_and(|function| function.trim_start_matches('<').starts_with("rust_out::"))
        {
            return None;
        }
        if !self.files.contains_key(file) {
            self.files.insert(file.clone(), own_file(self.subject, file.as_ref()));
        }
        Some(Location { file: self.files[file].clone()?, line })
    }
}

/// The line at which a doctest starts, from a name such as `src/lib.rs - save (line 6)`.
pub(super) fn of_doctest(name: &str) -> Option<Location> {
    let (file, rest) = name.split_once(" - ")?;
    let line = rest.rsplit_once("(line ")?.1.split_once(')')?.0.parse().ok()?;
    // An included file has a name such as `src/../README.md`.
    let mut parts = Vec::new();
    for part in file.split(['/', '\\']) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    Some(Location { file: parts.join("/"), line })
}

fn own_file(subject: &Project, file: &Path) -> Option<String> {
    let Project { workspace, tree, .. } = subject;
    // Remapped debug information has paths from the workspace's root.
    let file = dunce::canonicalize(workspace.join(file)).ok().filter(|file| !tree.skips(file))?;
    let top = tree.dirs().chain([&**workspace]).find(|dir| file.starts_with(dir))?;
    let is_vendored = file
        .ancestors()
        .take_while(|dir| *dir != top)
        .any(|dir| dir.join(".cargo-checksum.json").exists());
    let shared = workspace.ancestors().position(|dir| file.starts_with(dir))?;
    let inside = file.strip_prefix(workspace.ancestors().nth(shared)?).ok()?;
    (!is_vendored).then(|| {
        text::path(&std::iter::repeat_n("..".as_ref(), shared).chain(inside).collect::<PathBuf>())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_included_doctest_is_located_in_its_own_file() {
        for (name, file) in [
            ("src/../README.md - (line 3)", "README.md"),
            ("../../a.md - f (line 3)", "../../a.md"),
        ] {
            let location = super::of_doctest(name).unwrap();
            assert_eq!((&*location.file, location.line), (file, 3));
        }
    }
}
