//! Picks the workspace's own lines out of a stack.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use treeguard::text;

use crate::cargo::binaries::{self, Binaries};
use crate::evidence::{Frame, Location};
use crate::paths::{Area, Areas, relative_to};
use crate::project::Project;
use crate::source::Outline;

pub(crate) struct Locator<'p> {
    project: &'p Project,
    areas: &'p Areas,
    binaries: &'p Binaries,
    /// The path from the root of each file that was seen, if it is the workspace's own. The key also
    /// says whether the file's function is of a workspace crate.
    files: HashMap<(String, bool), Option<String>>,
    texts: HashMap<String, Rc<str>>,
    /// Whether each file defines a macro. Most do not, and so need no outline.
    has_macros: HashMap<String, bool>,
    outlines: HashMap<String, Outline>,
}

impl<'p> Locator<'p> {
    pub(crate) fn new(project: &'p Project, areas: &'p Areas, binaries: &'p Binaries) -> Self {
        Self {
            project,
            areas,
            binaries,
            files: HashMap::new(),
            texts: HashMap::new(),
            has_macros: HashMap::new(),
            outlines: HashMap::new(),
        }
    }

    /// The names of the workspace's crates, as code spells them.
    pub(crate) fn crate_names(&self) -> Vec<String> {
        self.binaries.crate_names()
    }

    pub(crate) fn frame(&mut self, traced: tidytest_trace::Frame) -> Frame {
        let mut frame = Frame { function: traced.function.unwrap_or_default(), ..Frame::default() };
        // A test file may have the name of a library that it uses, or of one of Rust's own.
        let is_own_crate = self.binaries.has_crate(frame.crate_name());
        let Some((file, line @ 1..)) = traced.file.zip(traced.line) else {
            return Frame {
                is_own: is_own_crate
                    && !["std", "core", "alloc", "test"].contains(&frame.crate_name()),
                ..frame
            };
        };
        let key = (file, is_own_crate);
        if !self.files.contains_key(&key) {
            let own = self.own_file(key.0.as_ref(), is_own_crate);
            self.files.insert(key.clone(), own);
        }
        match self.files[&key].clone() {
            // Given `-g`, a doctest names its source file but counts the lines of rustdoc's wrapper.
            Some(_) if frame.crate_name() == "rust_out" => {}
            Some(file) => (frame.is_own, frame.location) = (true, Some(Location { file, line })),
            None => frame.foreign_location = Some(Location { file: key.0, line }),
        }
        frame
    }

    /// The line in the body of `test` or, if that is not on the stack, the outermost line.
    ///
    /// Further out than the body lie only the wrappers that `#[test]` and `#[tokio::test]` add.
    pub(super) fn line_in_test(
        &mut self,
        stack: &[Rc<Frame>],
        test: Option<&str>,
        program: Option<&Path>,
    ) -> Option<Location> {
        let mut in_test = stack
            .iter()
            .filter(|frame| Some(frame.item()) == test)
            .filter_map(|frame| frame.location.clone());
        let (Some(line), Some(test)) = (in_test.next(), test) else {
            return stack.iter().rev().find_map(|frame| frame.location.clone());
        };
        let text = self.text(&line.file);
        let has_macros = self.has_macros.entry(line.file.clone());
        let is_in_macro = *has_macros.or_insert_with(|| text.contains("macro_rules!"))
            && self.outline(&line.file).is_in_macro(line.line);
        if is_in_macro && let Some(program) = program {
            return self.declaration(test, program).or(Some(line));
        }
        Some(line)
    }

    /// The test whose own function, or a closure in it, is on the stack.
    pub(super) fn test_on_stack(&mut self, stack: &[Rc<Frame>]) -> Option<String> {
        // The outermost, since one test may call another.
        stack.iter().rev().find_map(|frame| {
            let (location, name) = (frame.location.as_ref()?, frame.item().rsplit("::").next()?);
            if self.outline(&location.file).is_in_test(name, location.line) {
                Some(frame.item().to_owned())
            } else {
                None
            }
        })
    }

    /// Whether a line of a workspace crate's function is test code, or `None` if it is no line of the
    /// workspace's at which anything happens. If the build `is_remapped`, only the end of `file` counts.
    pub(crate) fn is_test_code(
        &mut self,
        file: &str,
        line: u32,
        is_remapped: bool,
    ) -> Option<bool> {
        let key = (file.to_owned(), is_remapped);
        if !self.files.contains_key(&key) {
            self.files.insert(key.clone(), self.own_file(file.as_ref(), is_remapped));
        }
        let file = self.files[&key].clone()?;
        let is_test_file = file
            .trim_end_matches(".rs")
            .split(['/', '_'])
            .any(|part| matches!(part, "tests" | "test"));
        let outline = self.outline(&file);
        if outline.only_frames_a_test(line) {
            return None;
        }
        Some(is_test_file || outline.is_test_code(line))
    }

    /// The text of a line.
    pub(crate) fn source(&mut self, at: &Location) -> String {
        self.text(&at.file).lines().nth(at.line as usize - 1).unwrap_or_default().trim().to_owned()
    }

    /// The line that gives the name of `test` to a macro, if only one can be meant.
    fn declaration(&mut self, test: &str, program: &Path) -> Option<Location> {
        let mut path = test.rsplit("::");
        let (name, module) = (path.next()?, path.next());
        let mut found = Vec::new();
        let files: Vec<_> = binaries::sources(program)
            .iter()
            .filter_map(|file| self.own_file(file, false))
            .collect();
        for file in files {
            if self.text(&file).contains(name) {
                found.extend(
                    self.outline(&file)
                        .lines_that_pass(name)
                        .take(1)
                        .map(|line| Location { file: file.clone(), line }),
                );
            }
        }
        if found.len() > 1 {
            found.retain(|line| {
                line.file.trim_end_matches(".rs").split('/').any(|part| Some(part) == module)
            });
        }
        if found.len() == 1 { found.pop() } else { None }
    }

    fn text(&mut self, file: &str) -> Rc<str> {
        let read = || {
            std::fs::read_to_string(self.project.workspace.join(file)).unwrap_or_default().into()
        };
        self.texts.entry(file.to_owned()).or_insert_with(read).clone()
    }

    fn outline(&mut self, file: &str) -> &Outline {
        if !self.outlines.contains_key(file) {
            let outline = Outline::of(&self.text(file));
            self.outlines.insert(file.to_owned(), outline);
        }
        &self.outlines[file]
    }

    /// The path of `file` from the workspace's root, if it is the workspace's own.
    ///
    /// Remapped debug information has another name for the root, or none. The rest of the path is
    /// looked for only if `is_own_crate`, since any crate may have a `src/lib.rs`.
    fn own_file(&self, file: &Path, is_own_crate: bool) -> Option<String> {
        let Project { workspace, tree, .. } = self.project;
        let parts: Vec<_> = file.iter().collect();
        let endings = (0..if is_own_crate { parts.len() } else { 1 })
            .map(|start| parts[start..].iter().collect::<PathBuf>());
        let file = endings
            .into_iter()
            .find_map(|ending| dunce::canonicalize(workspace.join(ending)).ok())?;
        let top = tree.dirs().chain([&**workspace]).find(|dir| file.starts_with(dir))?;
        let is_vendored = file
            .ancestors()
            .take_while(|dir| *dir != top)
            .any(|dir| dir.join(".cargo-checksum.json").exists());
        let is_source = match self.areas.classify(&file) {
            class if class.area == Area::Tree => true,
            // Under `exec` the tree may be only a part of the workspace.
            class => workspace.starts_with(class.top),
        };
        if is_source && !is_vendored {
            Some(text::path(&relative_to(workspace, &file)))
        } else {
            None
        }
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
