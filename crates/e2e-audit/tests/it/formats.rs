use std::process::Command;

use serde_json::json;

use crate::{Dir, asserted, call, line, run, session};

const ODD: [&str; 4] = [
    "<script>document.title='run'</script>",
    "a|b",
    "\"><img src=x> *[x](y)*",
    "\u{1b}[2Jtwo\nlines",
];

/// The odd names stand in every place that a report shows.
fn odd_names() -> Dir {
    let mut lines = vec![run(json!({"package": ODD[0], "filter": ODD[1]})), asserted("plain_tool")];
    for name in ODD {
        lines.push(session(json!({"tools": [name, "plain_tool"], "label": name, "tool_arguments": [{"tool": "plain_tool", "names": [name]}], "mode": name, "dispatch_observed": false})));
        lines.push(call(name, json!({"test": name, "mode": name, "action": name, "dispatched": "other", "test_status": "failed"})));
        lines.push(call("plain_tool", json!({"mode": name, "outcome": "tool_error"})));
        lines.push(line("skip", json!({}), json!({"test": name, "reason": name})));
    }
    Dir::with(&lines)
}

#[test]
fn the_table_leads_with_the_totals_and_the_gaps() {
    let dir = Dir::with(&[
        run(json!({"commit": "0123456789abcdef"})),
        session(
            json!({"tools": ["add", "list", "remove"], "tool_arguments": [{"tool": "add", "names": ["id", "tag"]}]}),
        ),
        asserted("add"),
        call("list", json!({"action": "list.all"})),
        call("list", json!({"outcome": "tool_error"})),
        line("skip", json!({}), json!({"test": "removes", "reason": "no admin token"})),
    ]);
    let expected = "\
Coverage
  kind        covered  share  unobserved
  tool        2 of 3   66.6%  0
  action      0        -      1
  argument    0 of 2   0.0%   0
  error-path  1 of 3   33.3%  0
  Actions have no share without --catalog, the list of those that the server has.
  Unobserved: a passing test asked for the action, and no server span says that it ran. Have the server export its spans, or pass --count-unobserved.

Not covered
  kind    name      state       where
  tool    remove    untested    everywhere
  action  list.all  unobserved  everywhere

Partly tested tools
  tool  success  error path  arguments never sent  where
  add   tested   untested    id, tag               everywhere

Skipped tests
  test     reason
  removes  no admin token

Runs
  package  runtime   started               commit        status
  suite    oss/free  2026-01-02T03:04:05Z  0123456789ab  whole
";
    assert_eq!(dir.audit("report calls").stdout, expected);
}

#[test]
fn names_stay_text_in_every_format() {
    let dir = odd_names();
    let report = |format| dir.audit(&format!("report calls --format {format}")).stdout;
    let table = report("table");
    assert!(table.contains(r"\u{1b}[2Jtwo\nlines") && table.contains(ODD[0]), "{table}");
    assert!(!dir.audit("check calls --min-coverage 100").stderr.contains('\u{1b}'));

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
    assert!(ODD.iter().all(|name| dir.cells("calls").contains(&format!("tool {name} failed"))));
}

#[test]
fn colour_comes_only_when_asked_for() {
    let dir = odd_names();
    let has_colour = |no_color| {
        let mut command = dir.command("report calls");
        command.env("CLICOLOR_FORCE", "1").env("TERM", "xterm").env("NO_COLOR", no_color);
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!has_colour("1") && (has_colour("") || cfg!(windows)));
}

#[test]
fn it_describes_itself() {
    let dir = Dir::with(&[]);
    for (args, text) in [
        ("--help", "Exit status"),
        ("--version", env!("CARGO_PKG_VERSION")),
        ("completions zsh", "--min-coverage"),
    ] {
        assert!(dir.audit(args).stdout.contains(text), "{args}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_pages_filter_works_in_a_browser() {
    let dir = odd_names();
    let driver = r#"<script>
        const visible = () => [...document.querySelectorAll('#matrix tbody tr')].filter((row) => row.offsetHeight).map((row) => row.cells[1].textContent);
        const type = (text) => { filter.value = text; filter.dispatchEvent(new Event('input')); return visible(); };
        const seen = [document.title, type('A|B tool'), type('').length];
        gaps.click();
        seen.push(type('plain'), type('<script>').length, count.value);
        document.body.textContent = JSON.stringify(seen);
    </script>"#;
    let page = dir.audit("report calls --format html").stdout + driver;
    let dir = dir.file("page.html", page);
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
        .arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
    let output = chromium
        .arg(dir.path().join("page.html"))
        .envs(
            [
                "HOME",
                "TMPDIR",
                "XDG_CONFIG_HOME",
                "XDG_CACHE_HOME",
                "XDG_DATA_HOME",
                "XDG_RUNTIME_DIR",
            ]
            .map(|name| (name, dir.path())),
        )
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    assert!(
        dom.contains(r#"["End-to-end coverage",["a|b"],7,["plain_tool"],1,"1 of 7 rows"]"#),
        "{dom}"
    );
}
