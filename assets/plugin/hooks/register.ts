// Runs inside a Claude Code that brood has started. src/claude_code/engine/plugin.rs is the other end.
//
// Orders come through a file, because a slash command would wait for the main conversation's turn to end.
// Reports go back as log lines, each a JSON list.
import type { Chunk, Engine, On } from "claude-code";

type Order = { id: number } & (
  | { kind: "spawn"; agent_type: string; description: string; text: string }
  | { kind: "send"; agent: string; text: string }
);

type Text = { kind: "text" | "thinking"; agent: string; text: string };

type Report =
  | Text
  | { kind: "request"; agent: string; model: string; effort: string | undefined }
  | { kind: "tool"; agent: string; name: string }
  | { kind: "stop"; agent: string; reason: string | null; usage: object | null }
  | { kind: "done"; id: number; agent: string | undefined }
  | { kind: "failed"; id: number; error: string };

/** How often orders are looked for and gathered text is sent. */
const TICK_MILLISECONDS = 100;
/** Claude Code cuts a log line at 10,000 characters. */
const LONGEST_LINE = 9_000;
/** JSON may write one character as six, and a piece of text must still fit in a line. */
const LONGEST_TEXT = 1_400;

let lastOrder = 0;
let isTicking = false;
/** The text that each subagent has written since the last tick. */
const unsent = new Map<string, Text>();

function send($: Engine, reports: Report[]): void {
  let line = "";
  for (const report of reports) {
    const json = JSON.stringify(report);
    if (line !== "" && line.length + json.length > LONGEST_LINE) {
      $.ui.log(`[${line}]`);
      line = "";
    }
    line += line === "" ? json : `,${json}`;
  }
  if (line !== "") $.ui.log(`[${line}]`);
}

/** Sends an agent's gathered text, and then what must come after it. */
function flush($: Engine, agent: string, after: Report[]): void {
  const text = unsent.get(agent);
  unsent.delete(agent);
  send($, text === undefined ? after : [text, ...after]);
}

function gather($: Engine, piece: Text): void {
  const earlier = unsent.get(piece.agent);
  if (earlier?.kind === piece.kind && earlier.text.length + piece.text.length <= LONGEST_TEXT) {
    earlier.text += piece.text;
    return;
  }
  flush($, piece.agent, []);
  unsent.set(piece.agent, piece);
}

function relay($: Engine, agent: string, chunk: Chunk): void {
  if (chunk.kind === "text" || chunk.kind === "thinking") {
    for (let start = 0; start < chunk.text.length; start += LONGEST_TEXT) {
      gather($, { kind: chunk.kind, agent, text: chunk.text.slice(start, start + LONGEST_TEXT) });
    }
  } else if (chunk.kind === "tool") {
    flush($, agent, [{ kind: "tool", agent, name: chunk.name }]);
  } else if (chunk.kind === "stop") {
    flush($, agent, [{ kind: "stop", agent, reason: chunk.stopReason, usage: chunk.usage }]);
  }
}

/** Returns the id of the agent that the order set to work. */
async function carryOut($: Engine, order: Order): Promise<string> {
  if (order.kind === "send") {
    const sent = await $.session.send({ to: { agentId: order.agent }, text: order.text });
    if (!sent.isDelivered) throw new Error(sent.reason ?? "the message was not delivered");
    return order.agent;
  }
  const { agent_type: subagentType, description, text: prompt } = order;
  const spawned = await $.agent.spawn({ subagentType, description, prompt });
  if (spawned.agentId === undefined) throw new Error(spawned.deny ?? "no agent was started");
  return spawned.agentId;
}

async function obey($: Engine, order: Order): Promise<void> {
  try {
    send($, [{ kind: "done", id: order.id, agent: await carryOut($, order) }]);
  } catch (error) {
    const text = error instanceof Error ? error.message : String(error);
    send($, [{ kind: "failed", id: order.id, error: text.slice(0, LONGEST_TEXT) }]);
  }
}

async function tick($: Engine): Promise<void> {
  send($, [...unsent.values()]);
  unsent.clear();
  // The file lies outside the plugin's folder, in which any change would reload the plugin.
  const orders = JSON.parse(await $.fs.read(`${$.plugin.root}/../orders.json`)) as Order[];
  const fresh = orders.filter((order) => order.id > lastOrder);
  lastOrder = fresh.at(-1)?.id ?? lastOrder;
  await Promise.all(fresh.map((order) => obey($, order)));
}

export function register(on: On): void {
  on("session.start", async ($, event, next) => {
    // brood learns that the plugin has loaded by finding this command in the handshake.
    await $.command.register({ name: "brood-plugin", description: "Shows that brood's plugin is loaded" });
    if (!isTicking) {
      isTicking = true;
      $.clock.every(TICK_MILLISECONDS, () => tick($));
    }
    return next(event);
  });

  on("command.run", { command: "brood-plugin" }, () => ({ text: "brood's plugin is loaded." }));

  on("turn.step", async function* ($, step, next) {
    const agent = step.agentId;
    if (agent === undefined) return yield* next(step);
    flush($, agent, [{ kind: "request", agent, model: step.model, effort: step.effort?.toString() }]);
    for await (const chunk of next(step)) {
      relay($, agent, chunk);
      yield chunk;
    }
    return undefined;
  });
}
