//! An MCP server of the older protocol, with no telemetry, whose tools misbehave on request.

use std::io::BufRead;
use std::time::Duration;

use serde_json::{Value, json};

const TOOLS: [&str; 7] = ["echo", "other", "fail", "ask", "task", "die", "hang"];

fn main() {
    let mode = std::env::args().nth(1).unwrap_or_default();
    match mode.as_str() {
        "crash" => panic!("no config file"),
        "mute" => hang(),
        _ => {}
    }
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let reply = match answer(request["method"].as_str().unwrap_or_default(), &request["params"])
        {
            _ if request["id"].is_null() => continue,
            Some(result) => json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
            None => {
                json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "unknown"}})
            }
        };
        println!("{reply}");
    }
}

fn answer(method: &str, params: &Value) -> Option<Value> {
    let text = |text: String| json!([{"type": "text", "text": text}]);
    Some(match (method, params["name"].as_str().unwrap_or_default()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}, "resources": {"subscribe": true}},
            "serverInfo": {"name": "mock", "version": "1"},
        }),
        ("tools/list", _) => {
            json!({"tools": TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}))})
        }
        ("resources/list", _) => json!({"resources": [{"uri": "mock://a", "name": "a"}]}),
        ("resources/subscribe", _) => {
            println!(
                "{}",
                json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": params["uri"]}})
            );
            json!({})
        }
        ("tools/call", "echo" | "other") => {
            let endpoint = std::env::var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").ok();
            json!({"content": text(json!({"meta": params["_meta"], "endpoint": endpoint, "pid": std::process::id()}).to_string())})
        }
        ("tools/call", "fail") => json!({"content": text("out of paper".into()), "isError": true}),
        ("tools/call", "ask") => json!({"resultType": "input_required", "requestState": "more"}),
        ("tools/call", "task") => {
            json!({"resultType": "task", "taskId": "1", "status": "working", "ttlMs": null,
            "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z"})
        }
        ("tools/call", "die") => panic!("out of memory"),
        ("tools/call", "hang") => hang(),
        _ => return None,
    })
}

fn hang() -> ! {
    eprintln!("waiting for a lock");
    loop {
        std::thread::sleep(Duration::from_secs(3600));
    }
}
