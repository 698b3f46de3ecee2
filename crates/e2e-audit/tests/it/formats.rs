use std::process::Command;

use serde_json::json;

use crate::{Folder, asserted, call, line, run, session};

const ODD: [&str; 4] = [
    "<script>document.title='run'</script>",
    "a|b",
    "\"><img src=x> *[x](y)*",
    "\u{1b}[2Jtwo\nlines",
];

/// The odd names stand in every place that a report shows.
fn odd_names() -> Folder {
    let mut lines = vec![run(json!({"package": ODD[0], "filter": ODD[1]})), asserted("plain_tool")];
    for name in ODD {
        lines.push(session(json!({"tools": [name, "plain_tool"], "label": name, "mode": name, "dispatch_observed": false})));
        lines.push(call(name, json!({"test": name, "mode": name, "action": name, "dispatched": "other", "test_status": "failed"})));
        lines.push(line("skip", json!({}), json!({"test": name, "reason": name})));
    }
    Folder::with(&lines)
}

#[test]
fn the_table_leads_with_the_totals_and_the_gaps() {
    let folder = Folder::with(&[
        run(json!({"commit": "0123456789abcdef"})),
        session(json!({"tools": ["add", "list", "remove"]})),
        asserted("add"),
        call("list", json!({})),
        line("skip", json!({}), json!({"test": "removes", "reason": "no admin token"})),
    ]);
    let expected = "\
Coverage
  kind    covered  share  unobserved
  tool    1 of 3   33.3%  1 (33.3%)
  action  1        -      0
  Actions have no share without --catalog, the list of those that the server has.
  Unobserved: a passing test made the call, and no server span says that it ran. Have the server export its spans, or pass --count-unobserved.

Not covered
  kind  name    state       where
  tool  remove  untested    everywhere
  tool  list    unobserved  everywhere

Skipped tests
  test     reason
  removes  no admin token

Runs
  package  runtime   started               commit        status
  suite    oss/free  2026-01-02T03:04:05Z  0123456789ab  whole
";
    assert_eq!(folder.audit("report calls").stdout, expected);
}

#[test]
fn names_stay_text_in_every_format() {
    let folder = odd_names();
    let report = |format| folder.audit(&format!("report calls --format {format}")).stdout;
    let table = report("table");
    assert!(table.contains(r"\u{1b}[2Jtwo\nlines") && table.contains(ODD[0]), "{table}");
    assert!(!folder.audit("check calls --min-coverage 100").stderr.contains('\u{1b}'));

    let markdown = report("markdown");
    assert!(
        markdown.contains(r"| a\|b |")
            && markdown.contains(r"\*\[x\](y)\*")
            && markdown.contains("plain_tool"),
        "{markdown}"
    );
    assert!(!markdown.contains(['<', '\u{1b}']) && !markdown.contains("a|b"), "{markdown}");

    let html = report("html");
    assert!(
        html.matches("<script").count() == 1 && !html.contains("<img") && !html.contains("http"),
        "{html}"
    );
    assert!(ODD.iter().all(|name| folder.cells("calls").contains(&format!("tool {name} failed"))));
}

#[test]
fn colour_comes_only_when_asked_for() {
    let folder = odd_names();
    let has_colour = |no_color| {
        let mut command = folder.command("report calls");
        command.env("CLICOLOR_FORCE", "1").env("TERM", "xterm").env("NO_COLOR", no_color);
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!has_colour("1") && (has_colour("") || cfg!(windows)));
}

#[test]
fn it_describes_itself() {
    let folder = Folder::with(&[]);
    for (args, text) in [
        ("--help", "Exit status"),
        ("--version", env!("CARGO_PKG_VERSION")),
        ("completions zsh", "--min-coverage"),
    ] {
        assert!(folder.audit(args).stdout.contains(text), "{args}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_pages_filter_works_in_a_browser() {
    let folder = odd_names();
    let driver = r#"<script>
        const visible = () => [...document.querySelectorAll('#matrix tbody tr')].filter((row) => row.offsetHeight).map((row) => row.cells[1].textContent);
        const type = (text) => { filter.value = text; filter.dispatchEvent(new Event('input')); return visible(); };
        const seen = [document.title, type('A|B tool'), type('').length];
        gaps.click();
        seen.push(type('plain'), type('<script>').length, count.value);
        document.body.textContent = JSON.stringify(seen);
    </script>"#;
    let page = folder.audit("report calls --format html").stdout + driver;
    let folder = folder.file("page.html", page);
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--dump-dom"]);
    // Chromium will not start as root with its sandbox on.
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n");
    chromium
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    let output = chromium
        .arg(folder.path().join("page.html"))
        .envs(["HOME", "TMPDIR"].map(|name| (name, folder.path())))
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    assert!(
        dom.contains(r#"["End-to-end coverage",["a|b"],7,["plain_tool"],1,"1 of 7 rows"]"#),
        "{dom}"
    );
}
