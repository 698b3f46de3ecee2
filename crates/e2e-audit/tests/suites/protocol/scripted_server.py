"""A server of protocol 2026-07-28 with no SDK, which acts out the row of `servers.json` in its argument.

With no `pages`, it lists the tools of `schemas.json`. It honours a subscription to `x://open` alone.
"""

import json
import sys
from pathlib import Path

ROW = json.loads(sys.argv[1])
SCHEMAS = json.loads(Path(__file__).with_name("schemas.json").read_text(encoding="utf-8"))
PAGES = ROW.get("pages", [{"tools": list(SCHEMAS)}])
position, blanks = 0, 0


def tools_page(cursor: str | None) -> dict:
    """The next page that has this cursor, or else the last that does. The blank pages follow the first."""
    global position, blanks
    if cursor is None:
        blanks = 0
    elif blanks < ROW.get("blank_pages", 0):
        blanks += 1
        return {"tools": [], "nextCursor": "last" if blanks == ROW["blank_pages"] else f"blank-{blanks}"}
    matching = [index for index, page in enumerate(PAGES) if page.get("cursor") == cursor]
    position = next((index for index in matching if index > position), matching[-1])
    page = PAGES[position]
    schemas = {name: {"type": "object", **SCHEMAS.get(name, {}).get("schema", {})} for name in page["tools"]}
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    return {"tools": tools, **{key: page[key] for key in page if key == "nextCursor"}}


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    result = None
    if method == "server/discover":
        info = {"io.modelcontextprotocol/serverInfo": {"name": ROW["name"], "version": "1"}} if ROW["name"] else {}
        capabilities = {"tools": {}} if "pages" in ROW else {"tools": {}, "resources": {"subscribe": True}}
        result = {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "_meta": info}
    elif method == "tools/list":
        result = tools_page(params.get("cursor"))
    elif method == "tools/call":
        result = {"content": []}
    elif method == "resources/list":
        result = {"resources": [{"name": name, "uri": f"x://{name}"} for name in ("denied", "ignored", "open")]}
    elif method == "subscriptions/listen" and "x://denied" not in params["notifications"]["resourceSubscriptions"]:
        honoured = {"notifications": {"resourceSubscriptions": ["x://open"]}}
        meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
        send(method="notifications/subscriptions/acknowledged", params={**honoured, "_meta": meta})
        continue
    if result:
        send(id=request["id"], result={"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **result})
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "unknown"})
