//! A parser for the demo, whose package leaves out the samples that its test reads.

pub fn count_items(feed: &str) -> usize {
    feed.matches("<item").count()
}
