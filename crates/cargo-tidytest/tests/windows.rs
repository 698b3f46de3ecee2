//! The command over Windows's own cargo and rustc.
//!
//! Wine has no MSVC libraries to link std with, so the test binary does without it and libtest.

#![cfg(windows)]

use tidytest_tests::{Project, Run, names};

const TEST: &str = r#"
#![no_std]
#![no_main]

#[link(name = "kernel32", kind = "raw-dylib")]
unsafe extern "system" {
    fn CreateFileA(path: *const u8, access: u32, share: u32, security: usize, how: u32, flags: u32, template: usize) -> isize;
    fn GetEnvironmentVariableA(name: *const u8, value: *mut u8, size: u32) -> u32;
    fn SetCurrentDirectoryA(path: *const u8) -> i32;
    fn ExitProcess(code: u32) -> !;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn start() -> ! {
    static mut DIR: [u8; 512] = [0; 512];
    let create = || CreateFileA(c"stray".as_ptr().cast(), 0x4000_0000, 0, 0, 2, 0, 0);
    if GetEnvironmentVariableA(c"LEAK".as_ptr().cast(), (&raw mut DIR).cast(), 512) > 0 {
        create();
        for name in [c"TMP", c"USERPROFILE"] {
            GetEnvironmentVariableA(name.as_ptr().cast(), (&raw mut DIR).cast(), 512);
            SetCurrentDirectoryA((&raw const DIR).cast());
            create();
        }
    }
    ExitProcess(0)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[unsafe(export_name = "__CxxFrameHandler3")]
extern "C" fn no_unwinding() {}
"#;

const CONFIG: &str = "[build]\nrustflags = ['-Cpanic=abort', '-Copt-level=2', '-Clinker=rust-lld', \
    '-Clink-args=/ENTRY:start /SUBSYSTEM:console /NODEFAULTLIB']";

/// `WINDOWS_RUST` names the directory of a `cargo.exe`. Without it, the one on PATH is used.
#[test]
fn cargo_starts_the_binary_through_the_guards() {
    let project = Project::new("").with_toml("[[test]]\nname = 'io'\nharness = false");
    let project = project.file("tests/io.rs", TEST).file(".cargo/config.toml", CONFIG);
    let tidytest = |args| {
        let mut command = project.tidytest(args);
        for (name, program) in [("CARGO", "cargo.exe"), ("RUSTC", "rustc.exe")] {
            command.env(
                name,
                std::path::Path::new(&std::env::var_os("WINDOWS_RUST").unwrap_or_default())
                    .join(program),
            );
        }
        command.env("CARGO_HOME", project.outside("cargo"));
        command
    };
    tidytest("--test io").run_to_end().exits(0).omits("nothing was checked");
    tidytest("--test io").env("LEAK", "1").run_to_end().exits(1).says("in app::io");
    assert_eq!(project.findings(), ["tree added stray", "temp added stray", "home added stray"]);
    assert_eq!(names(project.home()), [""; 0]);
}
