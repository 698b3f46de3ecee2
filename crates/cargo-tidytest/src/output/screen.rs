//! Fits the sections of a report on one screen.

use treeguard::text::{labelled, listed};

/// The most lines of a report, unless `--verbose` is given.
pub(super) const LINES: usize = 30;

/// How much a section shows.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    /// How many paths, steps or notes.
    pub(super) rows: usize,
    /// How many tests for each row.
    pub(super) origins: usize,
    /// Whether it shows a source line, and what a directory holds.
    pub(super) has_context: bool,
    pub(super) is_verbose: bool,
}

impl Detail {
    /// The levels of detail, from the shortest to the longest.
    const LEVELS: [Self; 6] = [
        Self::new(1, 1, false),
        Self::new(3, 1, false),
        Self::new(3, 1, true),
        Self::new(6, 2, true),
        Self::new(10, 4, true),
        Self::new(24, 4, true),
    ];
    const VERBOSE: Self = Self { is_verbose: true, ..Self::new(usize::MAX, usize::MAX, true) };

    const fn new(rows: usize, origins: usize, has_context: bool) -> Self {
        Self { rows, origins, has_context, is_verbose: false }
    }
}

/// One part of a report, in each form that it may take.
pub(super) struct Section {
    /// The place or the lint. A section with no name is never left out.
    name: Option<&'static str>,
    forms: Vec<String>,
}

impl Section {
    pub(super) fn new(
        name: Option<&'static str>,
        is_verbose: bool,
        render: impl Fn(Detail) -> String,
    ) -> Self {
        let levels = if is_verbose { &[Detail::VERBOSE][..] } else { &Detail::LEVELS };
        Self { name, forms: levels.iter().copied().map(render).collect() }
    }

    /// A section with one form, which always shows.
    pub(super) fn fixed(text: String) -> Self {
        Self { name: None, forms: vec![text] }
    }

    fn lines(&self, level: usize) -> usize {
        self.forms[level].lines().count()
    }
}

/// Joins `sections`, the worst first, in at most `room` lines.
///
/// Each starts in its shortest form, and the last are left out if even those do not fit. Then they
/// take turns to grow.
pub(super) fn fit(mut sections: Vec<Section>, room: usize) -> String {
    let mut hidden = Vec::new();
    let mut used: usize = sections.iter().map(|section| section.lines(0)).sum();
    while used + usize::from(!hidden.is_empty()) > room
        && let Some(last) = sections.iter().rposition(|section| section.name.is_some())
    {
        let section = sections.remove(last);
        used -= section.lines(0);
        hidden.extend(section.name);
    }
    if !hidden.is_empty() {
        hidden.reverse();
        hidden.dedup();
        let text =
            format!("there is more, which `--verbose` lists: {}", listed(hidden, usize::MAX));
        sections.push(Section::fixed(labelled("note", &text, true)));
        used += 1;
    }
    let mut levels = vec![0; sections.len()];
    for next in 1..Detail::LEVELS.len() {
        for (section, level) in
            sections.iter().zip(&mut levels).filter(|(section, _)| next < section.forms.len())
        {
            let grown = used - section.lines(*level) + section.lines(next);
            if grown <= room {
                (used, *level) = (grown, next);
            }
        }
    }
    sections.iter().zip(levels).map(|(section, level)| section.forms[level].as_str()).collect()
}

/// The line that stands for `count` rows that are not shown, if there are any.
pub(super) fn more(count: usize) -> String {
    if count == 0 {
        String::new()
    } else {
        format!("  and {count} more, which `--verbose` lists\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A headline, and up to `rows` rows.
    fn section(name: &'static str, rows: usize) -> Section {
        Section::new(Some(name), false, |detail| {
            format!("{name}\n{}", "row\n".repeat(rows.min(detail.rows)))
        })
    }

    #[test]
    fn sections_grow_in_turn_and_the_last_are_left_out() {
        // The rows of each section, the room, and then the lines that each gets.
        for (rows, room, expected) in [
            (&[2, 2][..], 30, &[3, 3][..]),
            (&[100], 30, &[25]),
            (&[100, 100], 20, &[11, 7]),
            (&[100, 100, 100], 6, &[2, 2, 2]),
            (&[100, 100, 100], 5, &[2, 3]),
        ] {
            let text = fit(rows.iter().map(|&rows| section("#", rows)).collect(), room);
            let shown = text.split("#\n").skip(1).map(|rest| 1 + rest.lines().count());
            let is_cut = text.contains("there is more");
            assert_eq!(shown.take(expected.len()).collect::<Vec<_>>(), expected, "{text}");
            assert!(text.lines().count() <= room && is_cut == (expected.len() < rows.len()));
        }
    }
}
