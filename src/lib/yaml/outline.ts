// The lines of keys and list items. They come from js-yaml's listener, so that they fit the values of `parseYaml`.
import { traceYaml } from './parse.ts';
import type { Path } from './value.ts';

/** A node as the parser met it. A map's children are its keys and values in turn. */
interface Outline {
  /** Counted from 0. For a map's value, this is the line of the colon before it. */
  line: number;
  start: number;
  end: number;
  result: unknown;
  children: Outline[];
}

/** Where one step of a path is written. Lines count from 0. */
export interface SourcePosition {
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

/**
 * A function that gives the position of a document of `parseYaml`, and then of each step of `path` that exists.
 * A value that comes through an alias or a merge is found where it is written, under the anchor.
 */
export function outlineYaml(text: string): (document: number, path: Path) => SourcePosition[] {
  const documents: Outline[] = [];
  const open: Outline[] = [];
  const collections = new Map<unknown, Outline[]>();

  const traced = traceYaml(text, (event, { line, position, result }) => {
    if (event === 'open') return void open.push({ line, start: position, end: position, result: null, children: [] });
    const node = open.pop() as Outline;
    node.end = position;
    node.result = result;
    // The parser first reads any node as if it were the key of a map, and so meets some twice.
    const [only] = node.children;
    if (only && node.children.length === 1 && only.result === result) node.children = only.children;
    if (typeof result === 'object' && result !== null) {
      node.children = collections.get(result) ?? node.children;
      collections.set(result, node.children);
    }
    (open.at(-1)?.children ?? documents).push(node);
  });
  const roots = documents.filter(({ result }) => result !== null && result !== undefined);
  return (document, path) => followPath(traced, roots[document] as Outline, path);
}

function followPath(text: string, root: Outline, path: Path): SourcePosition[] {
  const steps: SourcePosition[] = [{ line: root.children[0]?.line ?? root.line }];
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
