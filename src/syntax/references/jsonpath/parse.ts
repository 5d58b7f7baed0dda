// kubectl's JSONPath templates. No library implements this dialect, with its `range` and its quoted literals.
import { invalidReference } from '../reference.ts';

export type Step = Selector | { type: 'union'; choices: Selector[] };

export type Selector =
  | { type: 'root' | 'children' | 'descendants' }
  | { type: 'field'; name: string }
  | { type: 'index'; index: number }
  | { type: 'slice'; start?: number; end?: number; stride: number }
  | { type: 'literal'; value: string | number | boolean }
  | { type: 'filter'; left: Step[]; operator?: string; right: Step[] };

export type Template = (string | { path: Step[]; body?: Template })[];

const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/y;
const MAX_NESTING = 20;

class Reader {
  #position = 0;

  constructor(private readonly text: string) {}

  /** Consumes and returns the match of a sticky `pattern`. */
  take(pattern: RegExp): RegExpExecArray | undefined {
    pattern.lastIndex = this.#position;
    const match = pattern.exec(this.text) ?? undefined;
    if (match) this.#position = pattern.lastIndex;
    return match;
  }

  expect(pattern: RegExp): RegExpExecArray {
    return this.take(pattern) ?? this.fail();
  }

  fail(): never {
    const message = `the jsonPath expression is not valid at character ${this.#position + 1}`;
    throw invalidReference(message, 'Write it as for kubectl, for example {.users[0].name}.');
  }
}

export function parseJsonPath(text: string): Template {
  const reader = new Reader(text);
  const template = readTemplate(reader, 0);
  reader.expect(/$/y);
  return template;
}

function readTemplate(reader: Reader, depth: number): Template {
  if (depth > MAX_NESTING) reader.fail();
  const template: Template = [];
  for (;;) {
    template.push(reader.expect(/[^{]*/y)[0]);
    if (!reader.take(/\{(?! *end *\}) */y)) return template;
    const isRange = reader.take(/range\b/y);
    const path = readPath(reader, depth);
    reader.expect(/ *\}/y);
    template.push({ path, body: isRange && readTemplate(reader, depth + 1) });
    if (isRange) reader.expect(/\{ *end *\}|$/y);
  }
}

function readPath(reader: Reader, depth: number): Step[] {
  if (depth > MAX_NESTING) reader.fail();
  reader.take(/ */y);
  const literal = reader.take(QUOTED) ?? reader.take(/-?\d+(\.\d+)?|true|false/y);
  if (literal)
    return [
      {
        type: 'literal',
        value: /^['"]/.test(literal[0]) ? unquote(literal[0]) : JSON.parse(literal[0].replace(/^(-?)0+(?=\d)/, '$1')),
      },
    ];

  const steps: Step[] = reader.take(/[$@]?/y)?.[0] === '$' ? [{ type: 'root' }] : [];
  for (;;) {
    reader.take(/ +(?=[.[])/y);
    if (reader.take(/\.(?=\.)/y)) steps.push({ type: 'descendants' });
    const name = reader.take(/\.((?:\\.|[^\s.,[\]{}$@()=!<>\\])*)/y)?.[1];
    if (name === '*') steps.push({ type: 'children' });
    else if (name) steps.push({ type: 'field', name: name.replace(/\\(.)/g, '$1') });
    else if (reader.take(/\[ */y)) steps.push(readBrackets(reader, depth));
    else if (name === undefined) return steps;
  }
}

function readBrackets(reader: Reader, depth: number): Step {
  if (reader.take(/\?\(/y)) {
    const left = readPath(reader, depth + 1);
    const operator = reader.take(/ *([=!]=|[<>]=?)/y)?.[1];
    const right = operator ? readPath(reader, depth + 1) : [];
    reader.expect(/ *\) *\]/y);
    return { type: 'filter', left, operator, right };
  }
  const choices = [readChoice(reader)];
  while (reader.take(/ *, */y)) choices.push(readChoice(reader));
  reader.expect(/ *\]/y);
  return { type: 'union', choices };
}

function readChoice(reader: Reader): Selector {
  if (reader.take(/(?<=\[)(?=\])/y)) return { type: 'index', index: 0 };
  if (reader.take(/\*/y)) return { type: 'children' };
  const quoted = reader.take(QUOTED);
  if (quoted) return { type: 'field', name: unquote(quoted[0]) };
  const slice = reader.take(/(-?\d+)?:(-?\d+)?(?::(0*[1-9]\d*)?)?/y);
  if (!slice) return { type: 'index', index: Number(reader.expect(/-?\d+/y)[0]) };
  const [start, end, stride = 1] = slice.slice(1).map((bound) => (bound === undefined ? undefined : Number(bound)));
  return { type: 'slice', start, end, stride };
}

function unquote(quoted: string): string {
  const escapes: Record<string, string> = { n: '\n', r: '\r', t: '\t' };
  return quoted
    .slice(1, -1)
    .replace(/\\(u[\da-f]{4}|x[\da-f]{2}|.)/gi, (_match, code: string) =>
      code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (escapes[code] ?? code),
    );
}
