import { hash } from 'node:crypto';
import { PurserError, suggestNearest } from '../../lib/errors/error.ts';
import { parseJson } from '../../lib/yaml/json.ts';
import { checkExpansion } from '../../lib/yaml/limits.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { decodeBase64, encodeBase64 } from '../../lib/yaml/text.ts';
import type { Value } from '../../lib/yaml/value.ts';
import { asBytes, asText, asValue } from './content.ts';
import { evaluateJsonPath, parseJsonPath } from './jsonpath.ts';
import { invalidReference, type Modifier, type StoredContent } from './reference.ts';

type Factory = (name: string, args: string[]) => Modifier;
const MAX_INDENT = 1000;
const MAX_INDENTED_LENGTH = 8 * 1024 * 1024;

const MODIFIERS = new Map<string, Factory>([
  ['base64encode', withoutArguments({ apply: (input) => encodeBase64(asBytes(input)) })],
  ['base64decode', withoutArguments({ apply: (input) => decodeBase64(asText(input)) ?? refuse('padded base64') })],
  ['jsonParse', withoutArguments({ apply: readJson })],
  ['yamlParse', withoutArguments({ apply: readYaml })],
  ['sha256sum', withoutArguments({ apply: (input) => hash('sha256', asBytes(input)), hides: true })],
  ['indent', withMargin(indentTrimmed)],
  ['indentBlock', withMargin((text, margin) => text.replace(/\n(?=[^\r\n])/g, `\n${margin}`))],
  ['jsonPath', jsonPath],
]);

/** Parses one stage of a pipeline, such as `indent 4`. */
export function parseModifier(statement: string): Modifier {
  const [name = '', ...args] = statement.trim().split(/\s+/);
  const factory = MODIFIERS.get(name);
  if (factory) return { ...factory(name, args), name, args };
  if (name === '') throw invalidReference('a "|" is followed by no modifier', 'Remove it.');
  throw invalidReference(
    `unknown modifier "${name}"`,
    `${suggestNearest(name, [...MODIFIERS.keys()])}See docs/references.md.`,
  );
}

function withoutArguments(modifier: Modifier): Factory {
  return (name, args) => {
    if (args.length > 0) throw invalidReference(`${name} takes no argument`, `Write | ${name}.`);
    return modifier;
  };
}

function withMargin(indent: (text: string, margin: string) => string): Factory {
  return (name, args) => {
    const width = /^\d+$/.test(args.join(' ')) ? Number(args[0]) : Number.NaN;
    if (!(width <= MAX_INDENT))
      throw invalidReference(`${name} takes one number, up to ${MAX_INDENT}`, `Write | ${name} 4.`);
    const apply = (input: StoredContent): string => {
      const text = asText(input);
      if (text.length + text.split('\n').length * width > MAX_INDENTED_LENGTH) {
        throw new PurserError('limit', 'the indented value is too large for a manifest', 'Indent it less.');
      }
      return indent(text, ' '.repeat(width));
    };
    return { apply };
  };
}

/** As AVP does it: every line is trimmed, and empty lines are dropped. */
function indentTrimmed(text: string, margin: string): string {
  const lines = text.split('\n');
  const written = lines.map((line, index) => {
    if (index > 0 && line === '') return '';
    return `${index > 0 ? margin : ''}${line.trim()}${index < lines.length - 1 ? '\n' : ''}`;
  });
  return written.join('');
}

function jsonPath(_name: string, args: string[]): Modifier {
  if (args.length === 0) throw invalidReference('jsonPath needs an expression', 'Write | jsonPath {.key}.');
  const template = parseJsonPath(args.join(' '));
  const isText = (input: StoredContent): boolean => typeof input === 'string' || Buffer.isBuffer(input);
  return { apply: (input) => evaluateJsonPath(template, isText(input) ? readJson(input) : asValue(input)) };
}

function readJson(input: StoredContent): Value {
  const text = asText(input);
  const value = parseJson(text);
  if (value === undefined) refuse('JSON');
  checkExpansion(value, text.length);
  return value;
}

export function readYaml(input: StoredContent): Value {
  const text = asText(input);
  try {
    return parseYaml(text)[0] ?? null;
  } catch (error) {
    throw error instanceof PurserError
      ? new PurserError('value', `the stored value is ${error.message}`, 'Correct it in the store.')
      : error;
  }
}

function refuse(expected: string): never {
  throw new PurserError(
    'value',
    `the stored value is not ${expected}`,
    'Correct it in the store, or drop the modifier.',
  );
}
