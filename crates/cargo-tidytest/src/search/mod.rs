//! The searches. Each proposes scenarios to the lab, and words the causes that it confirms.
//!
//! A search only reads the ordinary run, and returns plain data. Whatever stops it becomes one of
//! its errors, so the ordinary run always gets its report.

mod portable;
mod races;
mod replay;

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use testmain::process::interrupted;

pub(crate) use self::replay::replay;
use crate::cli::Options;
use crate::evidence::{Run, Searched};
use crate::lab::Lab;
use crate::levels::SearchKind;
use crate::project::Project;

/// Refuses a driver that the searches in `options` cannot work with, and sets the ordinary run up for them.
pub(crate) fn prepare(project: &mut Project, options: &Options) -> Result<()> {
    if options.races || options.replay.is_some() {
        races::prepare(project)?;
        project.settings.levels.searches.push(SearchKind::Races);
    }
    if options.portable {
        portable::prepare(project)?;
        project.settings.levels.searches.push(SearchKind::Portable);
    }
    Ok(())
}

/// Makes each search that was asked for, after the ordinary `run`.
pub(crate) fn all(project: &Project, options: &Options, run: &Run) -> Searched {
    let mut searched = Searched::default();
    let kinds = &project.settings.levels.searches;
    let (Some(cargo), false) = (project.cargo(), kinds.is_empty()) else {
        return searched;
    };
    let lab = Lab::after(project, cargo, run);
    for &kind in kinds {
        // The panic's own message has been printed by then.
        let result = catch_unwind(AssertUnwindSafe(|| match kind {
            _ if interrupted().is_some() => Ok(()),
            SearchKind::Races => races::search(&lab, options, run, &mut searched),
            SearchKind::Portable => portable::search(&lab, run, &mut searched),
        }))
        .unwrap_or_else(|_| Err(anyhow!("the search panicked")));
        searched.interrupt = interrupted();
        if searched.interrupt.is_some() {
            searched.errors.push(format!(
                "`{}` was interrupted before it had checked every test",
                kind.option()
            ));
        } else if let Err(error) = result {
            searched
                .errors
                .push(format!("`{}` could not check the tests: {error:#}", kind.option()));
        }
    }
    searched
}
