// go-discover's `key=value key="quoted value"`. Any part may be a credential, so errors give a position and no text.
import { PurserError } from '../../../lib/errors/error.ts';

export type AutoJoin = ReadonlyMap<string, string>;

const SIMPLE_ESCAPES = new Map(
  Object.entries({ a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v', '\\': '\\', '"': '"' }),
);
const NUMERIC_ESCAPE = /^(?:x[\da-fA-F]{2}|[0-3][0-7]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})/;
const LONGEST_ESCAPE = 9;

/** One pass, with no going back. */
export function parseAutoJoin(input: string): AutoJoin {
  const text = input.trim();
  let at = 0;
  const fail = (problem: string): never => {
    const next =
      'Write key=value pairs, and put a value that holds a space or "=" in double quotes: label_selector="app=consul".';
    throw new PurserError('usage', `the auto-join string has ${problem} at character ${at + 1}`, next);
  };
  const skipSpaces = (): void => {
    while (text[at] === ' ') at++;
  };

  const escaped = (): Buffer => {
    const simple = SIMPLE_ESCAPES.get(text[at] ?? '');
    const code = simple ? '' : (NUMERIC_ESCAPE.exec(text.slice(at, at + LONGEST_ESCAPE))?.[0] ?? fail('a bad escape'));
    at += code.length || 1;
    if (simple) return Buffer.from(simple);
    const number = /^\d/.test(code) ? Number.parseInt(code, 8) : Number.parseInt(code.slice(1), 16);
    // As in Go, \x and octal give one byte of UTF-8.
    if (!/^u/i.test(code)) return Buffer.of(number);
    if (number > 0x10ffff || (number >= 0xd800 && number <= 0xdfff)) fail('a bad escape');
    return Buffer.from(String.fromCodePoint(number));
  };
  const runUntil = (stops: string): string => {
    const start = at;
    while (at < text.length && !stops.includes(text[at] as string)) at++;
    return text.slice(start, at);
  };
  const quoted = (): string => {
    const pieces: Buffer[] = [];
    for (at++; ; pieces.push(escaped())) {
      pieces.push(Buffer.from(runUntil('"\\\n')));
      if (text[at] !== '"' && text[at] !== '\\') fail('an open quote');
      if (text[at++] === '"') return Buffer.concat(pieces).toString();
    }
  };
  const word = (role: string): string => {
    skipSpaces();
    if (at === text.length || text[at] === '=') fail(`no ${role}`);
    return text[at] === '"' ? quoted() : runUntil(' =').trim();
  };

  const pairs = new Map<string, string>();
  while (at < text.length) {
    const key = word('key');
    if (pairs.has(key)) fail('a repeated key');
    skipSpaces();
    if (text[at] !== '=') fail('no "="');
    at++;
    pairs.set(key, word('value'));
    if (text[at] === '=') fail('an unquoted "=" in a value');
  }
  return pairs;
}

/** One pair, as `parseAutoJoin` and go-discover read it. */
export function formatPair(key: string, value: string): string {
  const word = (text: string): string => (/^[\w.,:/@+-]+$/.test(text) ? text : JSON.stringify(text));
  return `${word(key)}=${word(value)}`;
}

/** A mistyped filter would be ignored, and the management token sent to whatever the rest matches. */
export function refuseOtherKeys(config: AutoJoin, known: readonly string[]): void {
  const index = [...config.keys()].findIndex((key) => key !== 'provider' && !known.includes(key));
  if (index < 0) return;
  const message = `pair ${index + 1} of the auto-join string has a key that its provider does not take`;
  throw new PurserError('usage', message, `It takes: ${known.join(', ')}.`);
}
