// Drives the official TypeScript client: one command in, one line of JSON out.
import { createInterface } from "node:readline";
import { createRequire } from "node:module";

const sdk = (path) => createRequire(process.env.INLINE_TOOLS + "/")("@modelcontextprotocol/sdk/" + path);
const [kind, target, ...args] = process.argv.slice(2);
const transports = {
  stdio: () => new (sdk("client/stdio.js").StdioClientTransport)({ command: target, args, env: process.env }),
  http: () => new (sdk("client/streamableHttp.js").StreamableHTTPClientTransport)(new URL(target)),
  sse: () => new (sdk("client/sse.js").SSEClientTransport)(new URL(target)),
};
const client = new (sdk("client/index.js").Client)({ name: "typescript", version: "1" });
const changed = new Promise((resolve) => client.setNotificationHandler(sdk("types.js").ToolListChangedNotificationSchema, resolve));
await client.connect(transports[kind]());

const commands = {
  list: async () => (await client.listTools()).tools.map((tool) => tool.name).join(" "),
  call: async (name, message) => (await client.callTool({ name, arguments: { message } })).content[0].text,
  changed: () => changed.then(() => "changed"),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...words] = line.split(" ");
  console.log(JSON.stringify(await commands[command](...words).catch((error) => "error: " + error.message)));
}
await client.close();
