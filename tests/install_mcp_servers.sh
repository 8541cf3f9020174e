#!/bin/sh
# Installs the real MCP servers that the proxy is tested against. Safe to run again.
set -eu
cd "$(dirname "$0")/.."
servers=.venv/mcp-servers
mkdir -p "$servers"

if [ ! -x "$servers/node_modules/.bin/mcp-server-filesystem" ]; then
    if command -v npm >/dev/null; then
        npm install --prefix "$servers" --no-save --no-package-lock --no-audit --no-fund \
            --silent @modelcontextprotocol/server-filesystem
    else
        echo "npm is missing, so the filesystem server was not installed" >&2
    fi
fi

# In a venv of its own, because it pins its own version of the MCP SDK.
if [ ! -x "$servers/git/bin/mcp-server-git" ]; then
    .venv/bin/python -m venv "$servers/git"
    "$servers/git/bin/pip" install --quiet --disable-pip-version-check --no-compile mcp-server-git
fi
