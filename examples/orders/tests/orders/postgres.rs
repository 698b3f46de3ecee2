//! A layer that runs PostgreSQL in a temp directory, on a unix socket.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use testmain::{Env, Suite};

const SCHEMA: &str = "CREATE TABLE orders (customer text, cents int CHECK (cents >= 0))";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub fn with_server(suite: impl Suite) -> impl Suite {
    move |env: Env| {
        let server = Server::start();
        let env = env
            .set("PGHOST", server.dir.path())
            .set("PGUSER", "orders")
            .set("PGDATABASE", "postgres");
        let env = env.set("PGPORT", "5432");
        succeed(env.apply(Command::new("psql").args(["--no-psqlrc", "--command", SCHEMA])));
        suite.run(env)
    }
}

/// Dropping it stops the server, even after a panic.
struct Server {
    dir: tempfile::TempDir,
    is_root: bool,
}

impl Server {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let server = Self { is_root: dir.path().metadata().unwrap().uid() == 0, dir };
        if server.is_root {
            std::os::unix::fs::chown(&server.dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        succeed(server.program("initdb").args([
            "--username=orders",
            "--auth=trust",
            "--no-sync",
            "--no-locale",
        ]));
        let options = format!("-F -h '' -p 5432 -k '{}'", server.dir.path().display());
        succeed(server.program("pg_ctl").args(["start", "--log=log", "-o", &options]));
        server
    }

    /// One of the server's programs, which Debian keeps off `PATH`.
    fn program(&self, name: &str) -> Command {
        let versions =
            Path::new("/usr/lib/postgresql").read_dir().expect("install the package `postgresql`");
        let newest = versions.map(|version| version.unwrap().path()).max().unwrap();
        let mut command = Command::new(newest.join("bin").join(name));
        command.env("PGDATA", self.dir.path().join("data")).current_dir(&self.dir);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.dir.path().join("data/postmaster.pid").exists() {
            succeed(self.program("pg_ctl").args(["stop", "--mode=fast"]));
        }
    }
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
