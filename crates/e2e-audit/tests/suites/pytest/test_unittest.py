"""A unittest class, whose teardown pytest reports as part of the test."""

import unittest

from fastmcp import Client
from test_fastmcp import divide, serve


class TearsDown(unittest.IsolatedAsyncioTestCase):
    async def asyncTearDown(self) -> None:
        async with Client(serve("unit")) as client:
            await client.call_tool("divide", {"a": 1})

    async def test_nothing_of_the_server(self) -> None:
        self.assertEqual(divide(1), 1)
