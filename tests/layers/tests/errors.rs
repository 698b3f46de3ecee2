//! helper-loc's `Error` keeps the caller's line in other error types.

use std::error::Error;
use std::num::ParseIntError;

fn parse() -> helper_loc::Result<u8> {
    helper_loc::helper!();
    Ok("x".parse()?)
}

#[test]
fn each_conversion_keeps_the_line_and_the_source() {
    let line = line!() + 1;
    let fail = || parse().unwrap_err();
    let (boxed, any): (Box<dyn Error>, anyhow::Error) = (fail().into(), fail().into());
    for text in [format!("{boxed:?}"), format!("{any:?}"), fail().into_boxed().to_string()] {
        assert!(text.contains(&format!("errors.rs:{line}:")), "{text}");
    }
    assert!(any.root_cause().is::<ParseIntError>());
}
