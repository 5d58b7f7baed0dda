// kubectl's JSONPath templates. No library implements this dialect, with its `range` and its quoted literals.
import { PurserError } from '../../lib/errors/error.ts';
import { escapeAsGo, formatJson } from '../../lib/yaml/json.ts';
import { isMap, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { invalidReference } from './reference.ts';

type Step = Selector | { type: 'union'; choices: Selector[] };

type Selector =
  | { type: 'root' | 'children' | 'descendants' }
  | { type: 'field'; name: string }
  | { type: 'index'; index: number }
  | { type: 'slice'; start?: number; end?: number; stride: number }
  | { type: 'literal'; value: string | number | boolean }
  | { type: 'filter'; left: Step[]; operator?: string; right: Step[] };

type Template = (string | { path: Step[]; body?: Template })[];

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
  const quoted = reader.take(QUOTED)?.[0];
  if (quoted) return [{ type: 'literal', value: unquote(quoted) }];
  const plain = reader.take(/-?\d+(\.\d+)?|true|false/y)?.[0];
  if (plain) return [{ type: 'literal', value: JSON.parse(plain.replace(/^(-?)0+(?=\d)/, '$1')) }];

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

/** Nested ranges and `..` multiply, so the work is bounded. */
const MAX_STEPS = 2_000_000;

export function evaluateJsonPath(template: Template, root: Value): string {
  let budget = MAX_STEPS;
  const spend = (cost: number): void => {
    budget -= cost;
    if (budget < 0) throw new PurserError('limit', 'the jsonPath expression selects too much', 'Narrow it.');
  };

  const follow = (path: Step[], start: Value, mustExist: boolean): Value[] =>
    path.reduce<Value[]>(
      (nodes, step) => {
        // As in kubectl, each choice of a union goes through all nodes before the next one does.
        const next = (step.type === 'union' ? step.choices : [step]).flatMap((choice) =>
          nodes.flatMap((node) => {
            const selected = select(choice, node);
            spend(selected.length + 1);
            return selected;
          }),
        );
        if (mustExist && nodes.length > 0 && next.length === 0) refuseMissing(step);
        return next;
      },
      [start],
    );

  const select = (step: Selector, node: Value): Value[] => {
    switch (step.type) {
      case 'root':
        return [root];
      case 'literal':
        return [step.value];
      case 'children':
        return childrenOf(node);
      case 'descendants':
        return [node, ...childrenOf(node).flatMap((child) => select(step, child))];
      case 'field':
        return present(isMap(node) ? valueAt(node, step.name) : undefined);
      case 'index':
        return present(Array.isArray(node) ? node.at(step.index) : undefined);
      case 'slice':
        return Array.isArray(node) ? node.slice(step.start, step.end).filter((_, at) => at % step.stride === 0) : [];
      case 'filter':
        return childrenOf(node).filter((item) =>
          compare(follow(step.left, item, false)[0], step.operator, follow(step.right, item, false)[0]),
        );
    }
  };

  const write = (parts: Template, node: Value): string =>
    parts
      .map((part) => {
        if (typeof part === 'string') return part;
        const { body } = part;
        const nodes = follow(part.path, node, true);
        const text = body ? nodes.map((item) => write(body, item)).join('') : nodes.map(print).join(' ');
        spend(text.length / 64);
        return text;
      })
      .join('');

  return write(template, root);
}

function refuseMissing(step: Step): void {
  const wanted = step.type === 'union' ? step.choices[0] : step;
  if (wanted?.type !== 'field' && wanted?.type !== 'index') return;
  const name = wanted.type === 'field' ? `"${wanted.name}"` : `the index ${wanted.index}`;
  throw new PurserError('value', `jsonPath did not find ${name}`, 'Compare the expression with the stored value.');
}

function present(value: Value | undefined): Value[] {
  return value === undefined ? [] : [value];
}

function childrenOf(node: Value): Value[] {
  return Array.isArray(node) ? node : isMap(node) ? sortedEntries(node).map(([, child]) => child) : [];
}

function compare(left: Value | undefined, operator: string | undefined, right: Value | undefined): boolean {
  if (left === undefined || operator === undefined) return left !== undefined;
  if (operator === '==' || operator === '!=') return (left === right) === (operator === '==');
  // Maps and lists have no order. JavaScript would make text of them, by a key named toString if there is one.
  if (typeof left === 'object' || typeof right === 'object' || right === undefined || typeof left !== typeof right)
    return false;
  return (operator.endsWith('=') && left === right) || (operator.startsWith('<') ? left < right : left > right);
}

/** Maps and lists come out as Go writes them, so that checksums of AVP's output stay the same. */
function print(node: Value): string {
  if (typeof node === 'string') return node;
  return escapeAsGo(sortedJson(node));
}

function sortedJson(node: Value): string {
  if (Array.isArray(node)) return `[${node.map(sortedJson).join(',')}]`;
  if (!isMap(node)) return formatJson(node);
  return `{${sortedEntries(node)
    .map(([key, child]) => `${formatJson(key)}:${sortedJson(child)}`)
    .join(',')}}`;
}

/** A list, since an object would put keys such as "9" and "10" in numeric order. */
function sortedEntries(map: ValueMap): [string, Value][] {
  return Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));
}
