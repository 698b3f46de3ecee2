use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Dirs, Ran, Run};

const ROLE: &str = "TWIN_OF";
/// Names the file by which a twin shows that it ran.
const PROOF: &str = "TWIN_PROOF";

/// The current test, ready to run again as a test binary of its own, in an empty directory.
pub struct Twin {
    dirs: Dirs,
    test: String,
}

/// In the twin this runs `body` and gives `None`; in the test itself it gives the twin.
pub fn twin(body: impl FnOnce()) -> Option<Twin> {
    let test = std::thread::current().name().unwrap().to_owned();
    if std::env::var(ROLE).is_ok_and(|role| role == test) {
        // A twin whose filter matched no test would pass too.
        if let Some(proof) = std::env::var_os(PROOF) {
            std::fs::write(proof, "").unwrap();
        }
        body();
        return None;
    }
    Some(Twin::new(crate::short_tempdir(), test))
}

impl Twin {
    fn new(root: TempDir, test: String) -> Self {
        Self { dirs: Dirs::new(root, "dir"), test }
    }

    /// The same twin, with a command that runs it as a user whom permissions bind.
    #[cfg(unix)]
    pub fn without_root(self) -> (Self, Command) {
        use std::os::unix::fs::PermissionsExt;
        use std::os::unix::process::CommandExt;
        const NOBODY: u32 = 65534;

        // This run's temp directory and the build directory are closed to other users.
        let twin = Self::new(tempfile::tempdir_in("/tmp").unwrap(), self.test);
        for directory in [twin.outside(""), twin.dir(), twin.temp()] {
            std::fs::set_permissions(directory, std::fs::Permissions::from_mode(0o777)).unwrap();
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

    /// Runs it to the end, and checks that its body started.
    #[track_caller]
    pub fn run(&self) -> Ran {
        let ran = self.command().env(PROOF, self.outside("ran")).run_to_end();
        assert!(std::fs::remove_file(self.outside("ran")).is_ok(), "the twin ran no test\n{ran}");
        ran
    }
}

impl std::ops::Deref for Twin {
    type Target = Dirs;

    fn deref(&self) -> &Dirs {
        &self.dirs
    }
}
