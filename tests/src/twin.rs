use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Folders, Ran, Run};

const ROLE: &str = "TWIN_OF";

/// The current test, ready to run again as a test binary of its own, in an empty folder.
pub struct Twin {
    folders: Folders,
    test: String,
}

/// In the twin this runs `body` and gives `None`; in the test itself it gives the twin.
pub fn twin(body: impl FnOnce()) -> Option<Twin> {
    let test = std::thread::current().name().unwrap().to_owned();
    if std::env::var(ROLE).is_ok_and(|role| role == test) {
        body();
        return None;
    }
    Some(Twin::new(tempfile::tempdir().unwrap(), test))
}

impl Twin {
    fn new(root: TempDir, test: String) -> Self {
        Self { folders: Folders::new(root, "dir"), test }
    }

    /// The same twin, with a command that runs it as a user whom permissions bind.
    #[cfg(unix)]
    pub fn without_root(self) -> (Self, Command) {
        use std::os::unix::fs::PermissionsExt;
        use std::os::unix::process::CommandExt;
        const NOBODY: u32 = 65534;

        // This run's temp folder and the build folder are closed to other users.
        let twin = Self::new(tempfile::tempdir_in("/tmp").unwrap(), self.test);
        for folder in [twin.outside(""), twin.dir(), twin.temp()] {
            std::fs::set_permissions(folder, std::fs::Permissions::from_mode(0o777)).unwrap();
        }
        // A copy made by this process could be held open by a neighbour's fork.
        Command::new("cp")
            .arg(std::env::current_exe().unwrap())
            .arg(twin.outside("copy"))
            .run_to_end()
            .exits(0);
        let mut command = twin.command_for(&twin.outside("copy"), &[]);
        // SAFETY: `geteuid` touches no memory.
        if unsafe { libc::geteuid() } == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        (twin, command)
    }

    /// The command that starts it.
    pub fn command(&self) -> Command {
        self.command_for(&std::env::current_exe().unwrap(), &[])
    }

    /// The same, through a wrapper or from a copy of this binary.
    pub fn command_for(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        crate::project::leave_outer_run(&mut command, &self.temp(), &self.home());
        command.args(args).args(["--exact", &self.test, "--nocapture", "--include-ignored"]);
        command.env(ROLE, &self.test).current_dir(self.dir());
        command
    }

    /// Runs it to the end.
    pub fn run(&self) -> Ran {
        self.command().run_to_end()
    }
}

impl std::ops::Deref for Twin {
    type Target = Folders;

    fn deref(&self) -> &Folders {
        &self.folders
    }
}
