//! Run ids: `<stamp>-<hash>-<package>`, with a UTC stamp. All the processes of a run share its hash.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use e2ecalls::run_id;
//!
//! let started = SystemTime::UNIX_EPOCH + Duration::from_secs(1_789_413_294);
//! let id = run_id::mint(started, Some("pipeline 7"), "my-tests");
//! assert!(id.starts_with("20260914t191454z-") && id.ends_with("-my-tests"));
//! assert_eq!(run_id::time(&id), Some(started));
//! ```

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// The variable that holds `<stamp>-<hash>` for every process of a run, as `e2e-audit record` sets it.
pub const VARIABLE: &str = "TIDYTEST_E2E_RUN_ID";

const STAMP: &str = "%Y%m%dt%H%M%Sz";

/// Makes an id. Processes of one build that give the same `key` get the same hash; with no key it
/// is random.
pub fn mint(started: SystemTime, key: Option<&str>, package: &str) -> String {
    let hash = match key {
        Some(key) => BuildHasherDefault::<DefaultHasher>::default().hash_one(key),
        None => RandomState::new().hash_one(started),
    };
    let stamp = Timestamp::try_from(started).unwrap_or_default().strftime(STAMP);
    format!("{stamp}-{:012x}-{package}", hash >> 16)
}

/// When the run started. An id with no dash, or no valid stamp before the first, has no time.
pub fn time(id: &str) -> Option<SystemTime> {
    let (stamp, _) = id.split_once('-')?;
    let time = Offset::UTC.to_timestamp(DateTime::strptime(STAMP, stamp).ok()?).ok()?;
    // The parser also takes numbers with no padding.
    time.try_into().ok().filter(|_| time.strftime(STAMP).to_string() == stamp)
}

/// What tells one run from another: the hash, or all of an id that has another form.
pub fn hash(id: &str) -> &str {
    time(id).and_then(|_| id.split('-').nth(1)).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_valid_stamp_before_a_dash_is_a_time() {
        for id in [
            "",
            "20260914t191454z",
            "20261314t191454z-a",
            "2026914t191454z-a",
            "x-20260914t191454z-a",
            "20260914t191454-a",
        ] {
            assert_eq!((time(id), hash(id)), (None, id));
        }
        assert_eq!(hash("20260914t191454z-abc"), "abc");
    }

    #[test]
    fn a_key_fixes_the_hash_and_no_key_leaves_it_random() {
        let mint = |key| hash(&mint(SystemTime::now(), key, "a-b")).to_owned();
        assert_eq!(mint(Some("one")), mint(Some("one")));
        assert_ne!(mint(Some("one")), mint(Some("two")));
        assert_ne!(mint(None), mint(None));
    }
}
