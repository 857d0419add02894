"""The Model Context Protocol (MCP) server behind `mif mcp`. It exposes mif's commands to an agent as tools."""
