// Says whose a value is by the text around it, without knowing the format. INI, TOML, YAML, JSON, XML, URLs and lists
// all nest by headers, indentation or brackets, and put a label before a value:
//
//     [database]          headings ["database"]
//     user = shop         name     "shop"
//     password = VALUE    label    "password"
import { groupBy, memo } from '../../../lib/memo.ts';
import { type Range, replaceRanges } from './spans.ts';

export interface TextPlace {
  /** The sections and keys that the value is under, outermost first. An item of a list goes by its name. */
  headings: string[];
  label: string;
  /** What a `name` or a `user` beside it or in its item says. In a flat file without those, the comment above it. */
  name: string;
  /** The name is in the value's own line or item. Any other may be a setting that all values in the file share. */
  isNameOwn: boolean;
  /** The words of its own statement, and the statements near it: what tells it from another with the same label. */
  context: string[];
  /** The text before and after it in its statement, and its whole line if no other value is in that. */
  line: string[];
}

interface Block {
  parent?: Block;
  heading: string;
  indent: number;
  isBracket: boolean;
  /** An item of a list or a section, as opposed to mere nesting. */
  record?: 'item' | 'section';
  firstLine: number;
  /** By naming key, in the order of the text. */
  names: Map<string, { at: number; line: number; text: string }[]>;
  /** Where its first value is. */
  firstHole?: number;
  statements: string[];
}

interface Hole {
  block: Block;
  at: number;
  line: number;
  label: string;
  comment: string;
  before: string;
  after: string;
}

const HOLE = '\0';
const WORD = /[\p{L}\p{N}_][\p{L}\p{N}_.@-]*/gu;
const NAMING =
  /(?<![\w.-])(name|user|user_?name|login|id|account|client_?id|email)["']?(?: *[:=>] *| +)["']?([\p{L}\p{N}_][\p{L}\p{N}_.@-]*)(?![\w.@-]*=)/giu;
const SECTION = /^\[(\[?)[^\0,[\]]*\]\]?$/;
const CONTEXT_LENGTH = 80;
const LONGEST_LINE = 400;
const LINES_ABOVE = 4;
const MAX_STATEMENTS = 12;
const MAX_WORDS = 8;

export function wordsIn(text: string): string[] {
  return text.match(WORD) ?? [];
}

/** One place for each range. The ranges are in order, and do not overlap. */
export function placesOf(text: string, ranges: readonly Range[]): TextPlace[] {
  const lines = replaceRanges(text.replaceAll(HOLE, ' '), ranges, () => HOLE).split('\n');
  const holes = holesIn(lines);
  const byLine = groupBy(holes, ({ line }) => line);
  const isAlone = ({ line }: Hole): boolean => byLine.get(line)?.length === 1;
  return holes.map((hole) => {
    const blocks: Block[] = [];
    for (let block: Block | undefined = hole.block; block; block = block.parent) blocks.unshift(block);
    const record = blocks.findLast((block) => block.record);
    const headings = blocks.map((block) => (block.record === 'item' ? nameIn(block, hole) : '') || block.heading);
    const own = [...wordsIn(hole.before).slice(-MAX_WORDS), ...wordsIn(hole.after).slice(0, MAX_WORDS)];
    const near = [...own, ...linesAbove(lines, hole, record), ...(record?.statements ?? [])];
    return {
      headings: headings.filter(Boolean),
      label: hole.label,
      name: nameIn(hole.block, hole) || (record ? nameIn(record, hole) : blocks.length === 1 ? hole.comment : ''),
      isNameOwn:
        (record?.record === 'item' && record.names.size > 0) ||
        [...hole.block.names.values()].some((all) => all.length > 1 || all[0]?.line === hole.line),
      line: [hole.before, hole.after, ...(isAlone(hole) ? [(lines[hole.line] as string).slice(0, LONGEST_LINE)] : [])],
      context: [...new Set(near)].filter((each) => /[\p{L}\p{N}]/u.test(each)),
    };
  });
}

/** Reads the nesting of a text in which each value has become `HOLE`. Returns each hole with its block. */
function holesIn(lines: readonly string[]): Hole[] {
  const holes: Hole[] = [];
  let [line, at, comment] = [0, 0, ''];
  const open = (parent: Block | undefined, heading: string, indent: number, more?: Partial<Block>): Block => {
    const words = wordsIn(heading).join(' ');
    const empty = { isBracket: false, firstLine: line, names: new Map(), statements: [] };
    return { parent, heading: words, indent, ...empty, ...more };
  };
  const root = open(undefined, '', -2);
  let block = root;

  /** Takes in the text between two brackets or commas. `earlier` is the one before it on the line. */
  const read = (statement: string, earlier: string): void => {
    for (const [, key = '', text = ''] of statement.matchAll(NAMING))
      memo(block.names, key.toLowerCase(), () => []).push({ at: at++, line, text });
    const pieces = statement.split(HOLE);
    for (let record: Block | undefined = block; record && pieces.length === 1; record = record.parent)
      if (record.record && record.statements.length < MAX_STATEMENTS) record.statements.push(statement.trim());
    for (const [index, after] of pieces.slice(1).entries()) {
      const before = pieces[index] as string;
      // What touches the value before this one, such as the host in a URL, is that one's.
      const own = index > 0 && /\s/.test(before) ? before.replace(/^\S+/, '') : before;
      block.firstHole ??= at;
      holes.push({
        block,
        at: at++,
        line,
        comment,
        label: labelOf(own, earlier.includes(HOLE) ? '' : earlier, index === pieces.length - 2 ? after : ''),
        before: before.trimStart().slice(-CONTEXT_LENGTH),
        after: after.trimEnd().slice(0, CONTEXT_LENGTH),
      });
    }
  };

  for (; line < lines.length; line++) {
    const whole = (lines[line] as string).trimEnd();
    const [lead = '', dash] = /^\s*(- +)?/.exec(whole) ?? [];
    const content = whole.slice(lead.length);
    const isComment = content.startsWith('#') && !content.includes(HOLE);
    if (isComment || whole === '') {
      comment = wordsIn(content).join(' ');
      continue;
    }
    const section = dash || block.isBracket ? null : SECTION.exec(content);
    if (section) {
      block = open(root, content, -1, { record: section[1] ? 'item' : 'section' });
      continue;
    }

    // YAML lets a list stand at the indentation of its key, and a closing bracket stands at that of its opening line.
    const indent = lead.length - (dash ? dash.length - 0.5 : 0) + (/^[\]}]/.test(content) ? 0.25 : 0);
    while (block.parent && (block.indent >= indent || (!block.isBracket && block.indent + 0.25 === indent)))
      block = block.parent;
    if (dash) block = open(block, '', indent, { record: 'item' });
    const outer = block;
    const parts = content.split(/([{}[\],;])/);
    for (let index = 0; index < parts.length; index += 2) {
      const [statement = '', sign = ''] = [parts[index], parts[index + 1]];
      if (statement.trim() !== '') read(statement, parts[index - 1] === ',' ? (parts[index - 2] as string) : '');
      if (sign === '{' || sign === '[') {
        const record = sign === '[' ? undefined : wordsIn(statement).length > 0 ? 'section' : 'item';
        block = open(block, statement, lead.length, { isBracket: true, record });
      } else if ((sign === '}' || sign === ']') && block.isBracket) block = block.parent as Block;
    }
    // An XML element without attributes is named by what is inside it, like an item.
    const record = /^<[\w:-]+>$/.test(content) ? 'item' : undefined;
    if (block === outer) block = open(block, content, lead.length, { record });
  }
  return holes;
}

/** The first and the last word before a value; failing that, the word before the comma, or the one after the value. */
function labelOf(before: string, earlier: string, after: string): string {
  const words = wordsIn(before);
  if (words.length > 0) return [...new Set([words[0], words.at(-1)])].join(' ');
  return wordsIn(earlier).at(-1) ?? (/^["']?\s/.test(after) ? wordsIn(after)[0] : undefined) ?? '';
}

/** A flat file repeats `user` and `password` in one block. Its first pair shows which of the two comes first. */
function nameIn({ names, firstHole = Number.POSITIVE_INFINITY }: Block, hole: Hole): string {
  const nearest = [...names.values()].flatMap((all) => {
    if (all.length === 1) return all;
    let [low, high] = [0, all.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((all[middle]?.at as number) < hole.at) low = middle + 1;
      else high = middle;
    }
    const isNamedFirst = all[low - 1]?.line === hole.line || (all[0]?.at as number) < firstHole;
    return all[isNamedFirst ? low - 1 : low] ?? [];
  });
  return nearest.map(({ text }) => text).join(' ');
}

function linesAbove(lines: readonly string[], { line }: Hole, record: Block | undefined): string[] {
  const above = lines.slice(Math.max(line - LINES_ABOVE, record?.firstLine ?? 0), line);
  return above.slice(above.findLastIndex((each) => each.includes(HOLE)) + 1).map((each) => each.trimStart());
}
