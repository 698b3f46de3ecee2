use clock::{is_due, set_ticks};

#[test]
fn fires() {
    set_ticks(10);
    assert!(is_due(10));
}

#[test]
fn resets() {
    set_ticks(0);
    assert!(!is_due(20));
}
