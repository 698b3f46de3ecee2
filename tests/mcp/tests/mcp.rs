//! The worked example: an MCP suite with every crate composed in one TestMain.
//!
//! `cargo xtask demo` records it and shows its audit. The tool note_export is named in this comment
//! and nowhere else, so a search of the sources would count it as tested.

use e2e_harness::e2ecalls::Outcome as Ending;
use e2e_harness::{Expect, Outcome, Server, Session, T, json, test};
use helper_loc::helper;
use testmain::{Env, Suite};

testmain::main!(|suite| with_server_built(treeguard::all(testenv::isolate(suite))));

/// A layer of our own. It is outermost, so the build has the real home and is not guarded.
fn with_server_built(suite: impl Suite) -> impl Suite {
    |env: Env| suite.run(env.set("DEMO_SERVER", tidytest_tests::binary("demo-server")))
}

fn server(mode: &str) -> Server {
    Server::stdio(std::env::var_os("DEMO_SERVER").unwrap())
        .args(["--mode", mode])
        .mode(mode)
        .action_attribute("notes.action")
        .refusal_attribute("notes.refusal")
        .recognise(|answer| {
            match answer.ok()?.content.first()?.as_text()?.text.split_once(": ")? {
                ("refused", reason) => Some(Ending::Refused(reason.into())),
                ("preview", _) => Some(Ending::Preview),
                _ => None,
            }
        })
}

/// A failure in here is reported at the line that called it.
async fn assert_notes(t: &T, mcp: &Session, expected: &str) {
    helper!();
    let notes = mcp.tool(t, "run", json!({"action": "note.list"})).action("note.list").await;
    assert_eq!(notes.text(), expected);
}

#[tokio::test]
async fn a_note_is_added_and_removed() -> Outcome {
    test(async |t| {
        let mcp = server("default").start(t).await;
        mcp.tool(t, "note_add", json!({"text": "buy milk"})).await;
        assert_notes(t, &mcp, "buy milk").await;
        mcp.tool(t, "note_remove", json!({"text": "buy milk"})).await;
        mcp.tool(t, "note_remove", json!({"text": "buy milk"})).expect(Expect::ToolError).await;
        assert_notes(t, &mcp, "").await;
    })
    .await
}

#[tokio::test]
async fn the_alias_lists_the_notes() -> Outcome {
    test(async |t| {
        let mcp = server("default").start(t).await;
        mcp.tool(t, "note_add", json!({"text": "buy milk"})).await;
        let (session, test) = (mcp.clone(), t.clone());
        t.cleanup_async(async move {
            session.tool(&test, "note_remove", json!({"text": "buy milk"})).await;
        });
        let notes = mcp.tool(t, "run", json!({"action": "note.ls"})).action("note.ls").await;
        assert_eq!(notes.text(), "buy milk");
    })
    .await
}

#[tokio::test]
async fn the_restricted_modes_change_nothing() -> Outcome {
    test(async |t| {
        for (mode, expect) in [("read-only", Expect::Refused), ("safe", Expect::Preview)] {
            t.run_async(mode, async |t| {
                let mcp = server(mode).start(t).await;
                for action in ["note.add", "note.remove"] {
                    mcp.tool(t, "run", json!({"action": action, "text": "buy milk"}))
                        .action(action)
                        .expect(expect)
                        .await;
                }
                assert_notes(t, &mcp, "").await;
            })
            .await;
        }
    })
    .await
}

#[tokio::test]
async fn notes_are_resources() -> Outcome {
    test(async |t| {
        let mcp = server("default").start(t).await;
        let uri = mcp.tool(t, "note_add", json!({"text": "buy milk"})).await.text();
        assert_eq!(mcp.resource(t, &uri).await.text(), "buy milk");
        assert_eq!(mcp.resource(t, "notes://all").await.text(), "buy milk");
        mcp.resource(t, "notes://note/9").expect(Expect::ProtocolError).await;
        assert_eq!(
            mcp.complete(t, "notes://note/{number}", "number", "").await.result.unwrap(),
            ["1"]
        );
    })
    .await
}

#[tokio::test]
async fn a_subscriber_hears_of_a_change() -> Outcome {
    test(async |t| {
        for uri in ["notes://all", "notes://note/1"] {
            let mcp = server("default").start(t).await;
            mcp.subscribe(t, uri).await;
            mcp.tool(t, "note_add", json!({"text": "buy milk"})).await;
            assert_eq!(mcp.next_update(t).await, uri);
        }
    })
    .await
}

#[tokio::test]
async fn the_prompt_takes_a_tone() -> Outcome {
    test(async |t| {
        let mcp = server("default").start(t).await;
        assert_eq!(mcp.complete(t, "summarise", "tone", "f").await.result.unwrap(), ["formal"]);
        let prompt = mcp.prompt(t, "summarise", json!({"tone": "formal"})).await;
        assert!(prompt.text().starts_with("Write a formal summary"));
    })
    .await
}
