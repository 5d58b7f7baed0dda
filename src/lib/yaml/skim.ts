// Parsing megabytes of YAML costs several times the start of Node, and most documents hold no reference.
// Skimming proves ordinary block YAML well formed in a tenth of that time, and gives up on everything else.
import { MAX_DEPTH } from './limits.ts';

const PLAIN_START = String.raw`(?:[^\s\-?:,[\]{}#&*!|>'"%@\x60]|-(?=\S))`;
const PLAIN_REST = String.raw`[^\n:#]*(?:(?::(?=\S)|(?<=\S)#)[^\n:#]*)*`;
const QUOTED_LINE = String.raw`"[^"\\\n]*(?:\\["\\nt][^"\\\n]*)*"|'[^'\n]*(?:''[^'\n]*)*'`;
const QUOTED = QUOTED_LINE.replaceAll(String.raw`\n]`, ']');
const FLOW_ITEM = String.raw`(?:\w[\w./-]*|"[\w ./*-]*")`;
const FLOW = String.raw`\{\}|\[(?:${FLOW_ITEM}(?:, ?${FLOW_ITEM})*)?\]`;
const LINE_END = String.raw`(?: +#.*| *)(?:\n|$)`;
// These are only ever tested, and where they end is read from `lastIndex`: a match object for each line doubles the time.
const KEY = new RegExp(String.raw`(?:[\w$][\w./$-]{0,250}|${QUOTED_LINE}):(?: +|(?=\n|$))`, 'y');
const NO_VALUE = /(?:#.*)?(?:\n|$)/y;
const PLAIN_VALUE = new RegExp(String.raw`${PLAIN_START}${PLAIN_REST}(?:\n|$)`, 'y');
const CLOSED_VALUE = new RegExp(`(?:${QUOTED}|${FLOW}|${PLAIN_START}${PLAIN_REST}(?= #))${LINE_END}`, 'y');
const BLOCK_HEADER = new RegExp(`[|>][-+]?${LINE_END}`, 'y');
const UNUSUAL = /[^\n -~\u00a1-\u2027\u2030-\ud7ff]/;
const [NEWLINE, SPACE, DASH] = [10, 32, 45];

/** The patterns above backtrack over spaces, which takes long only for a long run of them. `includes` is slower. */
const WIDE_GAP = new RegExp(' '.repeat(256));

const blocks: RegExp[] = [];
const continuations: RegExp[] = [];

/** The lines of a block scalar, or the further lines of a plain one, under a parent at `column`. */
function scalarTail(isBlock: boolean, column: number): RegExp {
  const deeper = ` {${column + 1},}`;
  if (isBlock) {
    blocks[column] ??= new RegExp(String.raw`\n*(${deeper})[^ \n].*(?:\n|$)(?:\1.*(?:\n|$)|\n)*`, 'y');
    return blocks[column];
  }
  continuations[column] ??= new RegExp(String.raw`(?:\n*${deeper}[^\s#:]${PLAIN_REST}(?:\n|$))+`, 'y');
  return continuations[column];
}

interface Collection {
  column: number;
  isList: boolean;
}

/**
 * The top-level keys of a well-formed map, each with the text of its value if that is a plain scalar on one line.
 * Undefined means "parse it to find out". Escapes that could spell a hidden character are never skimmed.
 */
export function skimYaml(text: string): Map<string, string | undefined> | undefined {
  if (UNUSUAL.test(text) || WIDE_GAP.test(text)) return undefined;
  try {
    return skimLines(text);
  } catch (error) {
    // A scalar of a million lines overflows the stack of a regular expression.
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Where a sticky `pattern` ends if it matches at `position`; otherwise -1. */
function endOf(pattern: RegExp, text: string, position: number): number {
  pattern.lastIndex = position;
  return pattern.test(text) ? pattern.lastIndex : -1;
}

/** Where the scalar or the flow collection at `start` ends, under a parent at `column`; -1 if it is not a simple one. */
function endOfValue(text: string, start: number, column: number): number {
  const plainEnd = endOf(PLAIN_VALUE, text, start);
  if (plainEnd >= 0) {
    const mayGoOn = text.charCodeAt(plainEnd + column) === SPACE || text.charCodeAt(plainEnd) === NEWLINE;
    return mayGoOn ? Math.max(plainEnd, endOf(scalarTail(false, column), text, plainEnd)) : plainEnd;
  }
  const closedEnd = endOf(CLOSED_VALUE, text, start);
  // A document marker ends the document even between quotes.
  if (closedEnd >= 0) return /\n(\.\.\.|---)/.test(text.slice(start, closedEnd)) ? -1 : closedEnd;
  const headerEnd = endOf(BLOCK_HEADER, text, start);
  return headerEnd < 0 ? -1 : endOf(scalarTail(true, column), text, headerEnd);
}

function skimLines(text: string): Map<string, string | undefined> | undefined {
  const topLevel = new Map<string, string | undefined>();
  const open: Collection[] = [];
  let awaitsValue = true;

  const enter = (column: number, isList: boolean): boolean => {
    let top = open[open.length - 1];
    const nests = top === undefined || column > top.column || (column === top.column && isList && !top.isList);
    if (awaitsValue && nests) return open.push({ column, isList }) < MAX_DEPTH - 2;
    while (top && (top.column > column || (top.column === column && top.isList && !isList))) {
      open.pop();
      top = open[open.length - 1];
    }
    awaitsValue = true;
    return top?.column === column && top.isList === isList;
  };

  for (let position = 0; position < text.length; ) {
    const lineStart = position;
    while (text.charCodeAt(position) === SPACE) position++;
    let column = -1;
    while (text.charCodeAt(position) === DASH && text.charCodeAt(position + 1) === SPACE) {
      column = position - lineStart;
      if (!enter(column, true)) return undefined;
      do position++;
      while (text.charCodeAt(position) === SPACE);
    }
    const keyEnd = endOf(KEY, text, position);
    if (keyEnd > 0) {
      column = position - lineStart;
      if (!enter(column, false)) return undefined;
    }

    const valueStart = Math.max(position, keyEnd);
    let end = endOf(NO_VALUE, text, valueStart);
    if (end < 0) {
      if (column < 0) return undefined;
      awaitsValue = false;
      end = endOfValue(text, valueStart, column);
      if (end < 0) return undefined;
    }
    if (keyEnd > 0 && open.length === 1) {
      const key = /^\w[^:]*/.exec(text.slice(position, keyEnd))?.[0];
      if (key === undefined) return undefined;
      topLevel.set(
        key,
        endOf(PLAIN_VALUE, text, valueStart) === end ? text.slice(valueStart, end).trimEnd() : undefined,
      );
    }
    position = end;
  }
  return open[0]?.isList ? undefined : topLevel;
}
