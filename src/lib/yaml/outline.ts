// Where things stand in a text. js-yaml gives positions only to a listener, but is many times faster than the
// parsers that keep them.
import { traceYaml } from './parse.ts';
import type { Path } from './value.ts';

/** A node as the parser met it. A map's children are its keys and values in turn. */
export interface Outline {
  /** Counted from 0. For a map's value, this is the line of the colon before it. */
  line: number;
  start: number;
  end: number;
  result: unknown;
  children: Outline[];
}

/** One step of a path. Lines count from 0. */
export interface Step {
  /** Of its key or list item. */
  line: number;
  /** Where its text starts, if it is a `|` block, whose lines are those of the file. */
  literalLine?: number;
}

interface Entry {
  line: number;
  node: Outline;
}

const COLON = /\s*:/y;
const LITERAL_HEADER = /[ \t]*(?:[!&]\S*[ \t]+)*\|/y;

/** The outline of each document that `parseYaml` returns. An alias has the children of its anchor. */
export function outlineYaml(text: string): Outline[] {
  const documents: Outline[] = [];
  const open: Outline[] = [];
  const collections = text.includes('&') ? new Map<unknown, Outline[]>() : undefined;

  traceYaml(text, (event, { line, position, result }) => {
    if (event === 'open') return void open.push({ line, start: position, end: position, result: null, children: [] });
    const node = open.pop() as Outline;
    node.end = position;
    node.result = result;
    // The parser first reads any node as if it were the key of a map, and so meets some twice.
    const [only] = node.children;
    if (only && node.children.length === 1 && only.result === result) node.children = only.children;
    if (collections && typeof result === 'object' && result !== null) {
      node.children = collections.get(result) ?? node.children;
      collections.set(result, node.children);
    }
    (open.at(-1)?.children ?? documents).push(node);
  });
  return documents.filter(({ result }) => result !== null && result !== undefined);
}

/** The document, then each step of `path` that exists. */
export function followPath(text: string, root: Outline, path: Path): Step[] {
  const steps: Step[] = [{ line: root.children[0]?.line ?? root.line }];
  let node = root;
  for (const name of path) {
    const entry = Array.isArray(node.result) ? itemOf(node, Number(name)) : entryOf(text, node, String(name));
    if (!entry) break;
    node = entry.node;
    LITERAL_HEADER.lastIndex = node.start;
    steps.push({ line: entry.line, literalLine: LITERAL_HEADER.test(text) ? node.line + 1 : undefined });
  }
  return steps;
}

function itemOf({ result, children }: Outline, index: number): Entry | undefined {
  const items = result as unknown[];
  // A dash with nothing after it makes no node.
  const node = children.length === items.length ? children[index] : children.find((it) => it.result === items[index]);
  return node && { line: node.line, node };
}

function entryOf(text: string, { children }: Outline, name: string): Entry | undefined {
  let found: Entry | undefined;
  for (let index = 0; index < children.length; index++) {
    const key = children[index] as Outline;
    COLON.lastIndex = key.end;
    const node = (COLON.test(text) && children[++index]) || key;
    if (String(key.result) === name) found = { line: key.line, node };
    else if (text.startsWith('<<', key.start)) {
      const merged = Array.isArray(node.result) ? node.children : [node];
      found = merged.map((map) => entryOf(text, map, name)).find(Boolean) ?? found;
    }
  }
  return found;
}
