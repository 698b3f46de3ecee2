use serde::{Deserialize, Serialize};

/// The stacks behind some [`Site`](crate::Site)s. Most stacks share frames, so each is listed once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallSites {
    /// Every frame of those stacks.
    pub frames: Vec<Frame>,
    /// The answer for each site that was asked about, in the same order.
    pub sites: Vec<CallSite>,
}

/// Where in the code a call was made. A stack is indexes into [`CallSites::frames`], innermost first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallSite {
    /// The command line of the child process that made the call.
    pub command: Option<String>,
    /// The caller's stack. For a child process, it is the stack that started the process.
    pub stack: Vec<u32>,
    /// The stack that started the thread, if that is not the test's own thread.
    pub thread_start: Vec<u32>,
}

/// One function on a stack. An inlined function has a frame too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Its demangled name.
    pub function: Option<String>,
    /// Its source file, as the debug information has it.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}
