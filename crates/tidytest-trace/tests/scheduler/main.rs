//! The scheduler, on a real test binary that `rustc` builds. This program is its tracer too.

#[cfg(target_os = "linux")]
mod cases;
#[cfg(target_os = "linux")]
mod rig;

#[cfg(target_os = "linux")]
fn main() {
    rig::main(cases::SOURCE, cases::CASES);
}

#[cfg(not(target_os = "linux"))]
fn main() {}
