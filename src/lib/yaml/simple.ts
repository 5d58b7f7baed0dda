// Reads ordinary block YAML a line at a time, several times as fast as js-yaml, and notes each key's line on the way.
// It gives up on everything else: anchors, tags, escapes, and what runs over several lines outside a block.
import { MAX_DEPTH } from './limits.ts';
import type { Step } from './outline.ts';
import { typePlainScalar } from './scalars.ts';
import { readFlow } from './simple-flow.ts';
import { PLAIN_REST, PLAIN_START, UNUSUAL, WIDE_GAP } from './skim.ts';
import type { Path, Value, ValueMap } from './value.ts';

const VALUE = String.raw`(${PLAIN_START}${PLAIN_REST})|"([^"\\\n]*)"|'([^'\n]*)'|([|>]-?|[[{].{0,500}?[\]}])`;
const LINE = new RegExp(
  String.raw`( *)(- +)?(?:([A-Za-z_][\w./-]{0,250}):(?: +|(?=\n)))?(?:${VALUE})?(?: *|(?:(?<![^ \n])| +)#.*)\n`,
  'y',
);
const DOCUMENT_START = /---(?: +#.*| *)\n/y;
const BLOCK_START = / +(?=[^ \n])/y;

type Collection = ValueMap | Value[];

export class SimpleDocument {
  root: Collection | undefined;
  /** For each key and list item in turn: its collection, its name, its line, and whether it holds a `|` block. */
  readonly entries: unknown[] = [];

  /** The key or list item `name` of `holder`, if it has a line of its own. */
  step(holder: unknown, name: unknown): Step | undefined {
    const { entries } = this;
    let at = typeof holder === 'object' ? entries.indexOf(holder) : -1;
    while (at >= 0 && entries[at + 1] !== name) at = entries.indexOf(holder, at + 4);
    if (at < 0) return undefined;
    const line = entries[at + 2] as number;
    return { line, literalLine: entries[at + 3] ? line + 1 : undefined };
  }

  /** The document, then each step of `path` that has a line of its own. */
  steps(path: Path): Step[] {
    const steps: Step[] = [{ line: this.entries[2] as number }];
    let holder: unknown = this.root;
    for (const name of path) {
      const step = this.step(holder, name);
      if (!step) break;
      steps.push(step);
      holder = (holder as ValueMap)[name];
    }
    return steps;
  }
}

/** The documents that `parseYaml` would return. Undefined means "parse it to find out". */
export function readSimpleYaml(text: string): SimpleDocument[] | undefined {
  try {
    return UNUSUAL.test(text) || WIDE_GAP.test(text) ? undefined : readLines(text);
  } catch (error) {
    // A line of megabytes overflows the stack of a regular expression.
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

function readLines(source: string): SimpleDocument[] | undefined {
  const text = source.endsWith('\n') ? source : `${source}\n`;
  const documents: SimpleDocument[] = [];
  let builder = new Builder();

  for (let position = 0, line = 0; position < text.length; line++) {
    DOCUMENT_START.lastIndex = position;
    if (text[position] === '-' && DOCUMENT_START.test(text)) {
      builder = new Builder();
      position = DOCUMENT_START.lastIndex;
      continue;
    }
    LINE.lastIndex = position;
    const match = LINE.exec(text);
    if (!match) return undefined;
    position = LINE.lastIndex;
    // Indexes, since destructuring runs an iterator, and this loop is most of the time.
    const dash = match[2];
    const key = match[3];
    const other = match[7];
    let column = (match[1] as string).length;
    let value: Value | undefined = match[4] ? typePlainScalar(match[4].trimEnd()) : (match[5] ?? match[6]);
    if (!dash && !key) {
      if (value === undefined && !other) continue;
      return undefined;
    }
    if (!builder.document.root) documents.push(builder.document);

    if (dash && key) {
      if (!builder.add(column, undefined, undefined, line, false)) return undefined;
      column += dash.length;
    }
    const isLiteral = other?.[0] === '|';
    const isBlock = isLiteral || other?.[0] === '>';
    const block = isBlock ? readBlock(text, position, column) : undefined;
    if (other) {
      // js-yaml ends a block with a line break only if the file does.
      if (block && block.end > source.length) return undefined;
      value = isBlock ? block && textOf(block.content, other) : readFlow(other);
      if (value === undefined) return undefined;
    }
    if (!builder.add(column, key, value, line, isLiteral)) return undefined;
    if (block) {
      position = block.end;
      line += block.lines;
    }
  }
  return documents;
}

class Builder {
  readonly document = new SimpleDocument();
  readonly #open: Collection[] = [];
  readonly #columns: number[] = [];
  /** The last key or index, if its value may yet follow on the next lines. */
  #awaiting: string | number | undefined;

  /** Adds a key, or without one a list item. False if that is not simple YAML. */
  add(column: number, key: string | undefined, value: Value | undefined, line: number, isLiteral: boolean): boolean {
    const holder = this.#holderAt(column, key === undefined);
    if (!holder) return false;
    if (key !== undefined && (Object.hasOwn(holder, key) || key === '__proto__' || isTypedWord(key))) return false;
    const name = key ?? (holder as Value[]).length;
    (holder as ValueMap)[name] = value ?? null;
    this.#awaiting = value === undefined ? name : undefined;
    this.document.entries.push(holder, name, line, isLiteral);
    return true;
  }

  #holderAt(column: number, isList: boolean): Collection | undefined {
    const open = this.#open;
    const columns = this.#columns;
    let top = open.length - 1;
    const nests = column > (columns[top] as number) || (column === columns[top] && isList && !Array.isArray(open[top]));
    if (top < 0 || (nests && this.#awaiting !== undefined)) {
      const collection = isList ? [] : {};
      if (top < 0) this.document.root = collection;
      else (open[top] as ValueMap)[this.#awaiting as string] = collection;
      columns.push(column);
      return open.push(collection) < MAX_DEPTH / 2 ? collection : undefined;
    }
    while (
      top >= 0 &&
      ((columns[top] as number) > column || (columns[top] === column && !isList && Array.isArray(open[top])))
    ) {
      open.pop();
      columns.pop();
      top--;
    }
    return columns[top] === column && Array.isArray(open[top]) === isList ? open[top] : undefined;
  }
}

/** The block that starts at `start`, under a parent at `column`, without its last line breaks. */
function readBlock(
  text: string,
  start: number,
  column: number,
): { content: string; end: number; lines: number } | undefined {
  BLOCK_START.lastIndex = start;
  const margin = BLOCK_START.exec(text)?.[0];
  if (!margin || margin.length <= column) return undefined;
  const lines: string[] = [];
  let end = start;
  while (text[end] === '\n' || text.startsWith(margin, end)) {
    const lineEnd = text.indexOf('\n', end);
    lines.push(text.slice(end + margin.length, lineEnd));
    end = lineEnd + 1;
  }
  // A short line of spaces does not end a block.
  if (/^ +\n/.test(text.slice(end, end + margin.length))) return undefined;
  const count = lines.length;
  while (lines.at(-1) === '') lines.pop();
  return { content: lines.join('\n'), end, lines: count };
}

/** A folded block is read only if it is one paragraph, with no line indented further. */
function textOf(content: string, header: string): string | undefined {
  const isFolded = header[0] === '>';
  if (isFolded && /\n[ \n]/.test(content)) return undefined;
  return (isFolded ? content.replaceAll('\n', ' ') : content) + (header.length === 1 ? '\n' : '');
}

/** Such as `on` and `null`. None is longer than `false`. */
function isTypedWord(key: string): boolean {
  return key.length <= 5 && typePlainScalar(key) !== key;
}
