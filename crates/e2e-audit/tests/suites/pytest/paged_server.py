"""A server with no SDK, which lists one tool on each page and has secrets in its URIs."""

import json
import sys

TOOLS = ["first", "second", "third"]
URIS = ["db://admin:s3cret@host/t?key=s3cret-1", "db://admin:s3cret@host/t?key=s3cret-2"]

for line in sys.stdin:
    message = json.loads(line)
    params = message.get("params", {})
    page = int(params.get("cursor", 0))
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "serverInfo": {"name": "paged", "version": "1"},
            "capabilities": {"tools": {}, "resources": {}},
        },
        "tools/list": {
            "tools": [{"name": TOOLS[page], "inputSchema": {"type": "object"}}],
            **({"nextCursor": str(page + 1)} if page + 1 < len(TOOLS) else {}),
        },
        "tools/call": {"content": []},
        "resources/list": {"resources": [{"name": "t", "uri": uri} for uri in URIS]},
        "resources/read": {"contents": []},
    }.get(message["method"])
    if "id" in message:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
