//! All that differs between operating systems. Each side offers the same names.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub use unix::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

#[cfg(not(target_os = "linux"))]
mod polling;

/// Runs `$body` before `main`. On Windows, constructors run in the order of their sections.
///
/// This is sound because the loader calls each entry of these sections once, as a C function, after
/// libc is ready. The `ctor` crate would do, but it does not compile under `forbid(unsafe_code)`.
#[doc(hidden)]
#[macro_export]
macro_rules! __before_main {
    ($windows_section:literal, $body:expr) => {
        const _: () = {
            #[used]
            #[cfg_attr(
                all(unix, not(target_vendor = "apple")),
                unsafe(link_section = ".init_array")
            )]
            #[cfg_attr(
                target_vendor = "apple",
                unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
            )]
            #[cfg_attr(windows, unsafe(link_section = $windows_section))]
            static CONSTRUCTOR: extern "C" fn() = {
                extern "C" fn before_main() {
                    $body;
                }
                before_main
            };
        };
    };
}
