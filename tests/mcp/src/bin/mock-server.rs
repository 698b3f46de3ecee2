//! An MCP server of the older protocol, with no telemetry, whose tools misbehave on request.

use std::io::BufRead;
use std::time::Duration;

use serde_json::{Value, json};

const TOOLS: [&str; 9] =
    ["echo", "other", "fail", "ask", "task", "old-task", "grow", "die", "hang"];

struct Mock {
    mode: String,
    /// The parameters of the handshake.
    initialize: Value,
    tools: Vec<&'static str>,
}

fn main() {
    let mode = std::env::args().nth(1).unwrap_or_default();
    match mode.as_str() {
        "crash" => panic!("no config file"),
        "mute" => hang(),
        _ => {}
    }
    let mut mock = Mock { mode, initialize: Value::Null, tools: TOOLS.into() };
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let reply = match mock
            .answer(request["method"].as_str().unwrap_or_default(), &request["params"])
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

impl Mock {
    fn answer(&mut self, method: &str, params: &Value) -> Option<Value> {
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let task = |kind, status| {
            json!({"resultType": kind, "taskId": "1", "status": status, "ttlMs": null,
            "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z", "result": text("polled")})
        };
        let has_tasks = self.mode == "tasks";
        Some(match (method, params["name"].as_str().unwrap_or_default()) {
            ("server/discover", _) if self.mode == "exits" => panic!("expected initialize"),
            ("initialize", _) => {
                self.initialize = params.clone();
                json!({
                    "protocolVersion": if has_tasks { "2025-11-25" } else { "2025-06-18" },
                    "capabilities": {"tools": {}, "resources": {"subscribe": true}, "tasks": {}},
                    "serverInfo": {"name": "mock", "version": "1"},
                })
            }
            ("tools/list", _) => {
                let schema = json!({"type": "object", "properties": {"size": {}, "colour": {}}});
                let tools =
                    self.tools.iter().map(|name| json!({"name": name, "inputSchema": schema}));
                json!({"tools": Vec::from_iter(tools)})
            }
            ("resources/list", _) => json!({"resources": [{"uri": "mock://a", "name": "a"}]}),
            ("resources/subscribe", _) => {
                notify("resources/updated", json!({"uri": params["uri"]}));
                json!({})
            }
            ("tools/call", "echo" | "other") => {
                let [endpoint, disabled] =
                    ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_SDK_DISABLED"]
                        .map(|name| std::env::var(name).ok());
                let seen = json!({"meta": params["_meta"], "endpoint": endpoint, "disabled": disabled,
                "pid": std::process::id(), "initialize": self.initialize});
                text(&seen.to_string())
            }
            ("tools/call", "fail") => {
                json!({"content": text("out of paper")["content"], "isError": true})
            }
            ("tools/call", "ask") => {
                json!({"resultType": "input_required", "requestState": "more"})
            }
            ("tools/call", "task") => task("task", "working"),
            ("tasks/get", _) => task("complete", if has_tasks { "completed" } else { "cancelled" }),
            ("tools/call", "old-task") if params["task"].is_object() => {
                json!({"task": {"taskId": "2"}})
            }
            ("tasks/result", _) if params["taskId"] == "2" => text("fetched"),
            ("tools/call", "grow") => {
                self.tools.push("grown");
                notify("tools/list_changed", json!({}));
                text("grew")
            }
            ("tools/call", "die") => panic!("out of memory"),
            ("tools/call", "hang") => hang(),
            _ => return None,
        })
    }
}

fn notify(about: &str, params: Value) {
    let method = format!("notifications/{about}");
    println!("{}", json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

fn hang() -> ! {
    eprintln!("waiting for a lock");
    loop {
        std::thread::sleep(Duration::from_secs(3600));
    }
}
