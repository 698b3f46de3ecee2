use std::ffi::OsString;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::Foundation::{INVALID_HANDLE_VALUE, STATUS_CONTROL_C_EXIT, WAIT_TIMEOUT};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};

use crate::sys::Process;

/// The C runtime's number for Ctrl-C.
const SIGINT: i32 = 2;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, a first Ctrl-C does not end this process. The console gives it to the child too.
pub(crate) fn catch_interrupts() {
    extern "system" fn on_event(event: u32) -> i32 {
        (event <= CTRL_BREAK_EVENT && !INTERRUPTED.swap(true, Ordering::SeqCst)).into()
    }
    // SAFETY: the handler is a plain function that only sets an atomic.
    unsafe { SetConsoleCtrlHandler(Some(on_event), 1) };
}

/// The last interrupt that this process received.
pub(crate) fn interrupted() -> Option<i32> {
    if INTERRUPTED.load(Ordering::SeqCst) { Some(SIGINT) } else { None }
}

pub(crate) fn unforwarded_interrupt() -> Option<i32> {
    interrupted()
}

pub(crate) fn die_of(_signal: i32) -> ! {
    std::process::exit(STATUS_CONTROL_C_EXIT)
}

/// This process's arguments.
pub(crate) fn args() -> io::Result<Vec<OsString>> {
    Ok(std::env::args_os().collect())
}

/// The pid of the test runner that started this process.
pub(crate) fn test_runner_pid() -> u32 {
    let own = processes()
        .unwrap_or_default()
        .into_iter()
        .find(|process| process.pid == std::process::id());
    own.map_or(0, |process| process.parent)
}

pub(crate) fn fatal_signal(_status: ExitStatus) -> Option<i32> {
    None
}

pub(crate) fn set_argv(command: &mut Command, argv: &[OsString]) {
    command.args(argv.iter().skip(1));
}

/// Windows cannot replace a process, so a debugger has to attach to the child.
pub(crate) fn is_under_debugger() -> bool {
    false
}

pub(crate) fn stderr_of(_pid: u32) -> Option<std::fs::File> {
    None
}

pub(crate) fn detach(_command: &mut Command) {}

pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub(crate) fn kill(pid: u32) {
    if let Some(process) = open(pid, PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(process.as_raw_handle(), 1) };
    }
}

pub(crate) fn is_alive(pid: u32) -> bool {
    // SAFETY: the handle is open.
    open(pid, PROCESS_SYNCHRONIZE).is_some_and(
        |process| unsafe { WaitForSingleObject(process.as_raw_handle(), 0) } == WAIT_TIMEOUT,
    )
}

/// Every process, with its executable's name for a command line.
pub(super) fn processes() -> io::Result<Vec<Process>> {
    let mut all = Vec::new();
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: the handle is checked before it is owned, and `entry` states its own size.
    unsafe {
        let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
        if snapshot == INVALID_HANDLE_VALUE {
            return Err(io::Error::last_os_error());
        }
        let snapshot = OwnedHandle::from_raw_handle(snapshot);
        let mut more = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while more != 0 {
            let name = entry.szExeFile.split(|&unit| unit == 0).next().unwrap_or_default();
            let (pid, parent) = (entry.th32ProcessID, entry.th32ParentProcessID);
            all.push(Process { pid, parent, command: String::from_utf16_lossy(name) });
            more = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
    }
    Ok(all)
}

fn open(pid: u32, access: u32) -> Option<OwnedHandle> {
    // SAFETY: a handle that is not null is new, so nothing else owns it.
    unsafe {
        let handle = OpenProcess(access, 0, pid);
        if handle.is_null() { None } else { Some(OwnedHandle::from_raw_handle(handle)) }
    }
}
