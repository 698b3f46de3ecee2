//! The hook that watches a running command.

#![cfg(unix)]

use std::process::Command;

use testmain::{Env, Status};

#[test]
fn a_watcher_can_end_a_command_with_all_that_it_started() {
    let env = Env::new().while_running(|descendants| {
        let all = descendants.list().unwrap();
        if all.iter().any(|process| process.command == "sleep 600") {
            all.iter().for_each(|process| descendants.kill(process));
        }
    });
    let mut command = Command::new("sh");
    command.args(["-c", "sleep 600 & exec sleep 601"]);
    assert_eq!(testmain::try_run(command, &env).unwrap(), Status::Signalled(9));
}
