//! A job object holds the child with all its descendants, and kills them if the supervisor dies.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::CREATE_SUSPENDED;

use super::process::processes;
use crate::sys::{Process, polling};

/// The console host, and the servers that MSVC's linker leaves running by design.
const SYSTEM_HELPERS: [&str; 3] = ["conhost.exe", "mspdbsrv.exe", "vctip.exe"];

// std does not give out the main thread's handle, so the whole process is resumed.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub(crate) struct Child {
    process: std::process::Child,
    job: Job,
}

impl Child {
    pub(crate) fn spawn(mut command: Command, _needs_descendants: bool) -> io::Result<Self> {
        let job = Job::new()?;
        // Suspended, so that it starts nothing before it is in the job.
        let mut process = command.creation_flags(CREATE_SUSPENDED).spawn()?;
        let handle = process.as_raw_handle();
        // SAFETY: both handles are open.
        if unsafe {
            AssignProcessToJobObject(job.0.as_raw_handle(), handle) == 0
                || NtResumeProcess(handle) < 0
        } {
            let error = io::Error::last_os_error();
            process.kill()?;
            return Err(error);
        }
        Ok(Self { process, job })
    }

    pub(crate) fn wait(&mut self, limit: Option<Duration>) -> io::Result<Option<ExitStatus>> {
        polling::wait(&mut self.process, limit)
    }

    pub(crate) fn descendants_end_within(&mut self, limit: Duration) -> io::Result<bool> {
        polling::until(limit, || Ok(self.job.pids()?.is_empty()))
    }

    pub(crate) fn descendants(&self) -> io::Result<Vec<Process>> {
        let pids = self.job.pids()?;
        let mut all = processes()?;
        all.retain(|process| {
            pids.contains(&(process.pid as usize))
                && !SYSTEM_HELPERS.iter().any(|name| process.command.eq_ignore_ascii_case(name))
        });
        Ok(all)
    }
}

struct Job(OwnedHandle);

impl Job {
    fn new() -> io::Result<Self> {
        // SAFETY: both arguments may be null, and a handle that is not null is new.
        let job = unsafe {
            let handle = CreateJobObjectW(null(), null());
            if handle.is_null() {
                return Err(io::Error::last_os_error());
            }
            Self(OwnedHandle::from_raw_handle(handle))
        };
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        Ok(job)
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // Without this, a test that asks to leave the job could not start its process at all.
        limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the buffer has the type that the class names, and its own size.
        match unsafe {
            SetInformationJobObject(self.0.as_raw_handle(), class, (&raw const limits).cast(), size)
        } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    fn pids(&self) -> io::Result<Vec<usize>> {
        /// JOBOBJECT_BASIC_PROCESS_ID_LIST, with room for the list.
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            pids: [usize; 4096],
        }
        let mut list = List { assigned: 0, listed: 0, pids: [0; 4096] };
        let (class, size) = (JobObjectBasicProcessIdList, size_of::<List>() as u32);
        // SAFETY: the buffer has the layout that the class names, and its own size.
        match unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                class,
                (&raw mut list).cast(),
                size,
                null_mut(),
            )
        } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(list.pids[..list.listed as usize].to_vec()),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // After an orderly end, what is still alive may stay.
        let _ = self.set_limits(0);
    }
}
