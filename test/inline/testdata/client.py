"""Drives the official Python client: one command in, one line of JSON out."""
import asyncio
import json
import os
import sys

from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client


async def main(kind, target, *args):
    if kind == "stdio":
        target = StdioServerParameters(command=target, args=list(args), env=dict(os.environ))
    elif kind == "sse":
        target = sse_client(target)
    async with Client(target) as client:
        while words := (await asyncio.to_thread(sys.stdin.readline)).split():
            try:
                if words[0] == "list":
                    answer = " ".join(tool.name for tool in (await client.list_tools()).tools)
                else:
                    answer = (await client.call_tool(words[1], {"message": words[2]})).content[0].text
            except MCPError as error:
                answer = f"error: {error}"
            print(json.dumps(answer), flush=True)


asyncio.run(main(*sys.argv[1:]))
