//! An MCP server of protocol 2026-07-28, whose list of tools is the JSON object in its argument.
//!
//! The object is a row of the recorders' `servers.json`. Its `schemas`, if any, are their
//! `schemas.json`.

use std::io::BufRead;

use serde_json::{Value, json};

struct Script {
    row: Value,
    /// The index of the last page that it gave.
    position: usize,
    /// How many blank pages it has given since the first page.
    blanks: u64,
}

fn main() {
    let row = serde_json::from_str(&std::env::args().nth(1).unwrap()).unwrap();
    let mut script = Script { row, position: 0, blanks: 0 };
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let mut result = match request["method"].as_str().unwrap() {
            "server/discover" => script.introduction(),
            "tools/list" => script.page(&request["params"]["cursor"]),
            "tools/call" => json!({"content": []}),
            _ => continue,
        };
        result["resultType"] = json!("complete");
        result["ttlMs"] = json!(0);
        result["cacheScope"] = json!("private");
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
}

impl Script {
    fn introduction(&self) -> Value {
        let mut result =
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}});
        if let Some(name) = self.row["name"].as_str() {
            result["_meta"] =
                json!({"io.modelcontextprotocol/serverInfo": {"name": name, "version": "1"}});
        }
        result
    }

    /// The next page that has this cursor, or else the last that does. The blank pages follow the
    /// first.
    fn page(&mut self, cursor: &Value) -> Value {
        let blank_pages = self.row["blank_pages"].as_u64().unwrap_or(0);
        if cursor.is_null() {
            self.blanks = 0;
        } else if self.blanks < blank_pages {
            self.blanks += 1;
            let next =
                if self.blanks == blank_pages { "last".into() } else { self.blanks.to_string() };
            return json!({"tools": [], "nextCursor": next});
        }
        let pages = self.row["pages"].as_array().unwrap();
        let matching = || (0..pages.len()).filter(|&index| pages[index]["cursor"] == *cursor);
        let later = matching().find(|&index| index > self.position);
        self.position = later.or(matching().next_back()).unwrap();
        let mut page = pages[self.position].clone();
        for tool in page["tools"].as_array_mut().unwrap() {
            let mut schema = self.row["schemas"][tool.as_str().unwrap()]["schema"].clone();
            schema["type"] = json!("object");
            *tool = json!({"name": tool, "inputSchema": schema});
        }
        page
    }
}
