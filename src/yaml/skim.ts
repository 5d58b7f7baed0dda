// Parsing megabytes of YAML costs several times the start of Node, and most documents hold no reference.
// Skimming proves ordinary block YAML well formed in a tenth of that time, and gives up on everything else.
import { MAX_DEPTH } from './limits.ts';

const PLAIN_START = String.raw`(?:[^\s\-?:,[\]{}#&*!|>'"%@\x60]|-(?=\S))`;
const PLAIN_REST = String.raw`[^\n:#]*(?:(?::(?=\S)|(?<=\S)#)[^\n:#]*)*`;
const QUOTED_LINE = String.raw`"[^"\\\n]*(?:\\["\\nt][^"\\\n]*)*"|'[^'\n]*(?:''[^'\n]*)*'`;
const QUOTED = QUOTED_LINE.replaceAll(String.raw`\n]`, ']');
const FLOW_ITEM = String.raw`(?:\w[\w./-]*|"[\w ./*-]*")`;
const FLOW = String.raw`\{\}|\[(?:${FLOW_ITEM}(?:, ?${FLOW_ITEM})*)?\]`;
const LINE_END = String.raw`(?: *|(?<![^ \n]) *#.*| +#.*)(?:\n|$)`;
/** Groups: indent, list dashes, key, and the value as one of: closed, block header, plain. */
const ENTRY = new RegExp(
  String.raw`( *)((?:- +)*)(?:([\w$][\w./$-]{0,250}|${QUOTED_LINE}):(?: +|(?=\n|$)))?` +
    `(?:(${QUOTED}|${FLOW})|([|>][-+]?)|(${PLAIN_START}${PLAIN_REST}))?${LINE_END}`,
  'y',
);
const UNUSUAL = /[^\n -~\u00a1-\u2027\u2030-\ud7ff]|\n(?:\.\.\.|---)|^(?:\.\.\.|---)/;

/** The patterns above backtrack over spaces, which takes long only for a long run of them. */
const WIDE_GAP = ' '.repeat(256);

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
  if (UNUSUAL.test(text) || text.includes(WIDE_GAP)) return undefined;
  try {
    return skimLines(text);
  } catch (error) {
    // A scalar of a million lines overflows the stack of a regular expression.
    if (error instanceof RangeError) return undefined;
    throw error;
  }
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
    ENTRY.lastIndex = position;
    const entry = ENTRY.exec(text);
    if (!entry) return undefined;
    position = ENTRY.lastIndex;
    const dashes = entry[2] as string;
    const key = entry[3];
    const hasValue = (entry[4] ?? entry[5] ?? entry[6]) !== undefined;
    if (dashes === '' && key === undefined) {
      if (hasValue) return undefined;
      continue;
    }

    const indent = (entry[1] as string).length;
    let column = indent;
    for (let dash = dashes.indexOf('-'); dash >= 0; dash = dashes.indexOf('-', dash + 1)) {
      column = indent + dash;
      if (!enter(column, true)) return undefined;
    }
    if (key !== undefined) {
      column = indent + dashes.length;
      if (!enter(column, false)) return undefined;
    }
    awaitsValue = !hasValue;

    const lineEnd = position;
    const deeperLineFollows = text[position + column] === ' ' || text[position] === '\n';
    if (entry[5] !== undefined || (deeperLineFollows && entry[6] !== undefined && !entry[0].includes(' #'))) {
      const tail = scalarTail(entry[5] !== undefined, column);
      tail.lastIndex = position;
      if (tail.test(text)) position = tail.lastIndex;
      else if (entry[5] !== undefined) return undefined;
    }
    if (key !== undefined && open.length === 1) {
      if (!/^\w/.test(key)) return undefined;
      topLevel.set(key, position === lineEnd ? entry[6]?.trimEnd() : undefined);
    }
  }
  return open[0]?.isList ? undefined : topLevel;
}
