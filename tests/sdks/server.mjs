// An MCP server made with the official TypeScript SDK. Its argument is `stdio` or `http`, then
// `-both`, or `-newest` to refuse clients from before the protocol of 2026-07-28.

import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

function sums() {
  const server = new McpServer({ name: "sums", version: "1" }, { instructions: "Use add for sums." });
  const inputSchema = z.object({ a: z.number(), b: z.number() });
  server.registerTool("add", { inputSchema }, ({ a, b }) => ({
    content: [{ type: "text", text: String(a + b) }],
  }));
  return server;
}

const [transport, generation] = process.argv[2].split("-");
const options = generation === "newest" ? { legacy: "reject" } : {};
if (transport === "stdio") {
  serveStdio(sums, options);
} else {
  const web = createServer(toNodeHandler(createMcpHandler(sums, options)));
  web.listen(0, "127.0.0.1", () => console.log(String(web.address().port)));
}
