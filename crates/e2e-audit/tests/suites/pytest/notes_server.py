"""A server on the official SDK, of either major version."""

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("notes")


@server.tool()
def add(text: str, pinned: bool = False) -> str:
    if not text:
        raise ValueError("a note needs text")
    return f"{text} {pinned}"


@server.tool()
def search(query: str) -> str:
    return query


@server.tool()
def export() -> str:
    return "all"


@server.tool()
def purge() -> str:
    return "gone"


@server.tool()
def rename(old: str, new: str) -> str:
    return old + new


@server.resource("notes://note/{name}")
def note(name: str) -> str:
    return name


@server.resource("notes://all")
def everything() -> str:
    return "all"


@server.prompt()
def summarise(topic: str) -> str:
    return topic


if __name__ == "__main__":
    server.run()
