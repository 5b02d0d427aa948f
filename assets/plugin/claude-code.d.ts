// The part of Claude Code's plugin API that hooks/register.ts uses.
declare module "claude-code" {
  export interface Engine {
    plugin: { root: string };
    ui: { log(text: string): void };
    fs: { read(path: string): Promise<string> };
    clock: { every(milliseconds: number, callback: () => Promise<void>): unknown };
    command: { register(command: { name: string; description: string }): Promise<unknown> };
    agent: {
      spawn(agent: {
        subagentType: string;
        description: string;
        prompt: string;
      }): Promise<{ agentId?: string; deny?: string }>;
    };
    session: {
      send(message: { to: { agentId: string }; text: string }): Promise<{ isDelivered: boolean; reason?: string }>;
    };
  }

  /** One request to the model. The main conversation's has no `agentId`. */
  export interface Step {
    agentId?: string;
    model: string;
    effort?: string | number;
  }

  export type Chunk =
    | { kind: "text" | "thinking"; text: string }
    | { kind: "tool"; name: string }
    | { kind: "stop"; stopReason: string | null; usage: object | null }
    | { kind: "input" | "engine" };

  type Stream = AsyncGenerator<Chunk, unknown>;

  export interface On {
    (event: "session.start", hook: ($: Engine, event: object, next: (event: object) => unknown) => unknown): void;
    (event: "turn.step", hook: ($: Engine, step: Step, next: (step: Step) => Stream) => Stream): void;
    (event: "command.run", matcher: { command: string }, hook: () => { text: string }): void;
  }
}
