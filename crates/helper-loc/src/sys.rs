//! The calls into the C runtime and the loader.

use std::ffi::c_int;

// SAFETY: these are the C runtime's own signatures, and neither call can break memory safety.
unsafe extern "C" {
    pub(crate) safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub(crate) safe fn _exit(status: c_int) -> !;
}

/// Makes the loader run `$body` before `main`, where the platform has a way.
macro_rules! before_main {
    ($body:block) => {
        #[used]
        #[cfg_attr(all(unix, not(target_vendor = "apple")), unsafe(link_section = ".init_array"))]
        #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
        #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
        static CONSTRUCTOR: extern "C" fn() = {
            extern "C" fn before_main() $body
            before_main
        };
    };
}
pub(crate) use before_main;
