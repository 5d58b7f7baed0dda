// What a store's `contract.fixture.ts` gives test/e2e/store-contract.test.ts to run against.
import { startRelay } from './relay.js';
import type { Workspace } from './workspace.js';

/** Each export of a fixture is one of these, under the name of its type of store. */
export interface Fixture {
  /** The programs from tools.js that it runs. */
  needs: string[];
  /** Whether the store keeps numbers, lists and maps, and not only text. */
  isTyped: boolean;
  start: (workspace: Workspace) => Promise<Subject>;
}

export type Variables = Record<string, string>;
export interface Subject {
  /** The reference to a secret, without a key. */
  address: (name: string) => string;
  put: (name: string, data: object) => unknown;
  env: Variables;
  /** An identity that may not read. */
  denied: Variables;
  /** The store when it is out of order. A file has no such state. */
  unavailable?: Variables;
  /** Runs `render`, and counts how often it reads `name`. */
  countReads: (name: string, render: () => Promise<void>) => Promise<number>;
  stop?: () => Promise<unknown>;
}

/** A server that answers every request with 503. */
export const outage = () => startRelay('http://127.0.0.1', () => [503]);
export const counting =
  (paths: () => string[]): Subject['countReads'] =>
  async (name, render) => {
    const before = paths().length;
    await render();
    return paths()
      .slice(before)
      .filter((path) => path.endsWith(`/${name}`) && !path.startsWith('sys/')).length;
  };
