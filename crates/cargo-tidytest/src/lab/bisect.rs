//! Finds the few causes of a failure among many suspects.

use anyhow::Result;

/// A part of `suspects` with which `fails` holds, and from which none can be dropped. It must hold
/// for all of them, and not for none. There is no answer if that takes more than `most` suspects.
///
/// For one cause among `n` it asks about `log n` times.
pub(crate) fn smallest<T: Clone>(
    suspects: &[T],
    most: usize,
    mut fails: impl FnMut(&[T]) -> Result<bool>,
) -> Result<Option<Vec<T>>> {
    let (mut needed, mut open) = (Vec::new(), suspects);
    while !open.is_empty() && needed.len() < most {
        // The shortest start of the open ones that is enough ends with a cause.
        let (mut passing, mut failing) = (0, open.len());
        while failing - passing > 1 {
            let middle = passing.midpoint(failing);
            if fails(&[&open[..middle], &needed].concat())? {
                failing = middle;
            } else {
                passing = middle;
            }
        }
        needed.insert(0, open[passing].clone());
        open = &open[..passing];
        if open.is_empty() || fails(&needed)? {
            return Ok(Some(needed));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_each_cause_and_no_more() {
        let all: Vec<_> = (0..100).collect();
        for (causes, is_found) in [
            (&[0][..], true),
            (&[99], true),
            (&[3, 4], true),
            (&[0, 50, 99], true),
            (&[1, 2, 3, 4], false),
        ] {
            let mut trials = 0;
            let fails = |some: &[i32]| {
                trials += 1;
                Ok(causes.iter().all(|cause| some.contains(cause)))
            };
            assert_eq!(
                smallest(&all, 3, fails).unwrap(),
                if is_found { Some(causes.to_vec()) } else { None }
            );
            assert!(trials <= 8 * causes.len(), "{trials}");
        }
    }
}
