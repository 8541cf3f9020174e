"""The reference filesystem server behind the proxy, where an editor's save is seen at once.

python examples/files_behind_proxy.py              needs npx, and the gateway extra for a client
python examples/files_behind_proxy.py PROGRAM      uses a filesystem server that is installed
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

CONFIG = """
[tools.read_text_file]
ttl = 3600
files = ["path"]  # the argument that names a file, which is checked before each hit
"""


async def main(server: list[str], folder: Path) -> None:
    config, notes = folder / "semcache.toml", folder / "notes.txt"
    config.write_text(CONFIG)
    # --verbose prints each call's outcome to standard error.
    proxy = ["-m", "semcache", "proxy", "--config", str(config), "--verbose"]
    command = [*proxy, "--", *server, str(folder)]
    started = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    async with Client(started) as client:
        for words in ("meet at 10", "meet at 11"):
            notes.write_text(words)  # as an editor would, with no word to the proxy
            for _ in range(2):
                result = await client.call_tool("read_text_file", {"path": str(notes)})
                print(result.content[0].text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        npx = ["npx", "-y", "@modelcontextprotocol/server-filesystem"]
        asyncio.run(main(sys.argv[1:] or npx, Path(temporary).resolve()))
