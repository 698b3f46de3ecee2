//! Puts the entries that `getdents64` has returned in another order.

use crate::ListingOrder;

/// Where a `linux_dirent64` has the offset of the next entry, its own length and its name.
const NEXT: std::ops::Range<usize> = 8..16;
const LENGTH: usize = 16;
const NAME: usize = 19;

/// The entries in `bytes`, and how many of them are not `.` or `..`.
pub(super) fn reordered(bytes: &[u8], order: Option<ListingOrder>) -> Option<(Vec<u8>, usize)> {
    let (mut entries, mut rest) = (Vec::new(), bytes);
    while !rest.is_empty() {
        let length = usize::from(u16::from_ne_bytes(*rest.get(LENGTH..)?.first_chunk()?));
        if length <= NAME {
            return None;
        }
        let (entry, after) = rest.split_at_checked(length)?;
        entries.push(entry);
        rest = after;
    }
    let (mut all, mut named): (Vec<&[u8]>, Vec<&[u8]>) =
        entries.iter().partition(|entry| matches!(name(entry), b"." | b".."));
    named.sort_by_key(|entry| name(entry));
    match order {
        None => return Some((bytes.to_vec(), named.len())),
        Some(ListingOrder::Sorted) => {}
        Some(ListingOrder::Reversed) => named.reverse(),
        Some(ListingOrder::Shuffled(seed)) => fastrand::Rng::with_seed(seed).shuffle(&mut named),
    }
    all.extend(&named);
    let mut new = Vec::with_capacity(bytes.len());
    // The offsets keep their places, since a reader goes on from the last.
    for (entry, old) in all.iter().zip(&entries) {
        new.extend([&entry[..NEXT.start], &old[NEXT], &entry[NEXT.end..]].concat());
    }
    Some((new, named.len()))
}

fn name(entry: &[u8]) -> &[u8] {
    entry[NAME..].split(|&byte| byte == 0).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(names: &[&str]) -> Vec<u8> {
        let entry = |(name, next): (&&str, u64)| {
            let length = (NAME + name.len() + 1).next_multiple_of(8);
            let head = [&[0; 8][..], &next.to_ne_bytes(), &(length as u16).to_ne_bytes(), &[0]];
            let mut entry = [&head.concat(), name.as_bytes()].concat();
            entry.resize(length, 0);
            entry
        };
        names.iter().zip(1..).flat_map(entry).collect()
    }

    #[test]
    fn the_entries_change_places_and_the_dots_come_first() {
        let given = listing(&["b", ".", "a-long-name", "..", "c"]);
        for (order, expected) in [
            (None, ["b", ".", "a-long-name", "..", "c"]),
            (Some(ListingOrder::Sorted), [".", "..", "a-long-name", "b", "c"]),
            (Some(ListingOrder::Reversed), [".", "..", "c", "b", "a-long-name"]),
        ] {
            assert_eq!(reordered(&given, order), Some((listing(&expected), 3)), "{order:?}");
        }
        assert_eq!(reordered(&given[..30], None), None);
    }
}
