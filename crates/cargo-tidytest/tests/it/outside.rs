//! What lies outside the project is protected, and what is left there is reported.

use std::fs;

use tidytest_tests::{Project, Run, contents, write};

use crate::{PRELUDE, in_namespaces};

/// A project with no free directory around it, and a file in its user's home.
fn project(source: &str) -> Project {
    let project = Project::new(source);
    fs::remove_file(project.outside("CACHEDIR.TAG")).unwrap();
    write(project.home().join(".app/profile"), "mine");
    project
}

fn home(project: &Project) -> String {
    project.home().canonicalize().unwrap().display().to_string()
}

#[test]
fn a_file_that_an_applications_variable_leads_to_is_protected_and_the_line_is_named() {
    let project = project(&format!(
        r#"{PRELUDE}#[test] fn saves() {{ fs::write(env::var("APP_HOME").unwrap() + "/profile", "fixture").unwrap_err(); }}"#
    ));
    let ran = project.tidytest("--lib").env("APP_HOME", project.home().join(".app")).run_to_end();
    ran.exits(1).prints("1 passed").says("by saves (app), at src/lib.rs:3").says("`home-env`");
    assert_eq!(
        project.findings(),
        [format!("outside blocked {}/.app/profile by saves", home(&project))]
    );
    assert_eq!(project.read("../home/.app/profile"), "mine");
}

#[test]
fn no_kind_of_call_and_no_route_changes_what_existed() {
    let project = project("");
    project.shell("ln -s ../home/.app link; echo other >other");
    let before = contents(project.home());
    for script in [
        "echo x >>link/profile",
        "truncate -s0 src/../../home/.app/profile",
        "rm -rf ../home/.app",
        "mv ../home/.app $TMPDIR",
        "cp other $TMPDIR/new; mv $TMPDIR/new link/profile; rm $TMPDIR/new",
        "chmod 0 link/profile",
        "touch -c link/profile",
        "ln link/profile $TMPDIR/second; echo x >$TMPDIR/second; rm $TMPDIR/second",
        "cd link; exec 3<profile; echo x >/proc/self/fd/3",
    ] {
        project.exec("", &format!("{script}; true")).run_to_end().exits(1).says("blocked  ");
        assert!(contents(project.home()) == before, "{script}");
    }
}

#[test]
fn what_is_new_may_be_made_and_is_a_finding_if_it_is_left() {
    let project = project("");
    project.exec("", "mkdir ../home/work; echo a >../home/work/a; echo b >../home/work/a; rm -r ../home/work").run_to_end().exits(0);
    project
        .exec("", "mkdir ../home/results; touch ../home/results/a ../home/results/b")
        .run_to_end()
        .exits(1)
        .says("with a, b");
    assert_eq!(project.findings(), [format!("outside added {}/results", home(&project))]);
}

#[test]
fn a_call_that_would_fail_anyway_a_device_and_a_tagged_cache_are_no_findings() {
    let project = project("");
    write(project.home().join("cache/CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55");
    let script = "mkdir -p ../home/.app; ! rmdir ../home/.app; rm -f ../home/none; echo >/dev/null; echo >/dev/stderr; touch ../home/cache/a ../home/a.profraw";
    project.exec("", script).run_to_end().exits(0).says("not empty");
}

#[test]
fn an_outside_glob_frees_a_path_and_no_other_glob_does() {
    let project = project("");
    project
        .exec("--allow profile", "echo x >../home/.app/profile; true")
        .run_to_end()
        .exits(1)
        .says("blocked");
    project
        .exec(
            "--allow outside:~/.app/",
            "printf new >../home/.app/profile; touch ../home/.app/more",
        )
        .run_to_end()
        .exits(0);
    assert_eq!(project.read("../home/.app/profile"), "new");
}

#[test]
fn the_outer_temp_directory_is_never_refused_but_must_be_left_as_it_was() {
    let project = project("");
    project.shell("cd $TMPDIR; touch old gone");
    let temp = project.temp().canonicalize().unwrap().display().to_string();
    project
        .exec("", "cd ../t; rm gone; touch brief; rm brief; echo x >old; touch new")
        .run_to_end()
        .exits(1)
        .says("temp-delete");
    assert_eq!(
        project.findings(),
        [format!("outside added {temp}/new"), format!("outside modified {temp}/old")]
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn a_literal_temp_path_is_a_finding() {
    let project = project("");
    in_namespaces(
        &project,
        "mount -t tmpfs none /var/tmp; cargo tidytest exec -- touch /var/tmp/leak.db",
    )
    .exits(1)
    .says("added  /var/tmp/leak.db");
}

#[test]
fn the_projects_repository_can_be_read_and_not_changed() {
    let project = project("").committed();
    project.shell("touch src/lib.rs; git worktree add -q ../linked");
    let before = contents(project.dir().join(".git"));
    for dir in ["", "src", "../linked"] {
        let run =
            |script| project.exec("", script).current_dir(project.dir().join(dir)).run_to_end();
        assert_eq!(
            run("git status -s && git diff && git -C . describe --always --dirty").exits(0).stderr,
            ""
        );
        for script in [
            "git commit -q --allow-empty -m junk",
            "git config user.name x",
            "git tag v1",
            r#"rm -rf "$(git rev-parse --git-common-dir)""#,
        ] {
            project
                .exec("", &format!("{script}; true"))
                .current_dir(project.dir().join(dir))
                .run_to_end()
                .exits(1)
                .says("the project's own repository");
        }
    }
    assert!(contents(project.dir().join(".git")) == before);
}

#[test]
fn untraced_a_commit_and_a_new_hook_are_found_by_comparison() {
    let project = project("").committed();
    project.exec("--no-trace", "touch src/../.git/index; git status -s").run_to_end().exits(0);
    let script = "git commit -q --allow-empty -m junk; touch .git/hooks/pre-push";
    project
        .exec("--no-trace", script)
        .run_to_end()
        .exits(1)
        .says(".git/refs/heads/")
        .says(".git/hooks/pre-push");
}

#[test]
fn other_stores_of_history_are_protected_too() {
    let stores = [".git/lfs/objects/ab/cd", ".jj/repo/op", ".hg/store/log"];
    let project = stores
        .into_iter()
        .fold(project("").committed(), |project, path| project.file(path, "history"));
    for store in stores {
        project.exec("", &format!("rm {store}; true")).run_to_end().exits(1).says("blocked");
        assert_eq!(project.read(store), "history");
    }
}

#[test]
fn a_file_stays_protected_after_its_owner_saves_it_again() {
    let project = project("");
    let script = "touch ../home/started; until [ -e ../saved ]; do sleep 0.01; done; rm ../home/started link/profile; true";
    project.shell("ln -s ../home/.app link");
    std::thread::scope(|scope| {
        scope.spawn(|| project.exec("", script).run_to_end().exits(1).says("blocked"));
        tidytest_tests::wait_until(|| project.home().join("started").exists());
        project.shell("sed -i s/mine/still/ link/profile; touch ../saved");
    });
    assert_eq!(project.read("link/profile"), "still");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_file_stays_protected_after_overlayfs_copies_it_up() {
    let script = "mkdir ../home/layers; mount -t tmpfs none ../home/layers; cd ../home/layers; mkdir lower upper work merged; echo mine >lower/data
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr none merged; cd - >/dev/null
        ! cargo tidytest exec -- sh -c 'cd ../home/layers/merged; ln data second; rm second data; true'; cat ../home/layers/merged/data";
    in_namespaces(&project(""), script).exits(0).says("blocked").prints("mine");
}

#[test]
fn a_file_that_the_user_saves_in_a_tests_directory_is_the_users() {
    for (dir, finding) in [("out", "deleted  out/notes"), ("../home/out", "blocked  ")] {
        for clean_up in ["rm -r $DIR", "mv $DIR $TMPDIR/old; rm -r $TMPDIR/old"] {
            let project = project("");
            let script = format!(
                "DIR={dir}; mkdir $DIR; until [ -e $DIR/notes ]; do sleep 0.01; done; {clean_up}; true"
            );
            std::thread::scope(|scope| {
                scope.spawn(|| project.exec("", &script).run_to_end().exits(1).says(finding));
                tidytest_tests::wait_until(|| project.dir().join(dir).exists());
                project.shell(&format!("echo mine >../draft; mv ../draft {dir}/notes"));
            });
            project.tidytest("--undo").run_to_end().exits(0);
            assert_eq!(project.read(&format!("{dir}/notes")), "mine\n", "{script}");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_tests_own_bind_mount_leads_to_the_real_files() {
    let project = project("").file("data/fixture", "ours");
    let mounted = |options: &str, source: &str, change: &str| {
        let make = if source.ends_with("profile") { "touch" } else { "mkdir" };
        let inner =
            format!("mount --bind {options} {source} $TMPDIR/box && cd $TMPDIR && {change}");
        project
            .exec(
                "",
                &format!("{make} $TMPDIR/box; unshare -rm sh -c '{inner}'; rm -d $TMPDIR/box"),
            )
            .run_to_end()
    };
    for (source, change) in [
        ("../home/.app", "rm -r box"),
        ("../home", "cd box/.app && ln -s profile link && echo x >link; rm link"),
        ("../home/.app/profile", "echo x >box"),
    ] {
        mounted("", source, change).exits(1).says("blocked  ").says("/.app/profile");
        mounted("-o ro", source, change).exits(0).says("Read-only file system");
        assert_eq!(project.read("../home/.app/profile"), "mine");
    }
    mounted("", "data", "rm box/fixture").exits(1).says("deleted  data/fixture");
    project.tidytest("--undo").run_to_end().exits(0);
    assert_eq!(project.read("data/fixture"), "ours");
}
