//! The tracer on real processes. This program is the tests, their tracer, and what it traces, so it
//! needs nothing else and runs in a bare virtual machine too.

#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod rig;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod waits;

#[cfg(target_os = "linux")]
fn main() {
    rig::main(&[calls::CASES, waits::CASES].concat());
}

#[cfg(not(target_os = "linux"))]
fn main() {}
