import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, mutations, soup, unlessRefused } from '../../../test/support/fuzz.js';
import { PurserError } from '../../lib/errors/error.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { fill } from './fill.ts';
import { parseModifier } from './modifiers.ts';
import { foundIn, type Part } from './reference.ts';
import { scan } from './scan.ts';

const SAMPLES = [
  'ref+vault://kv/shop?version=2&default=a%20b#/db/password+',
  '<path:kv/data/shop#password#2 | base64decode | jsonPath {.a[0]} | indent 4>',
  '?{vaultkv:shop/password:ebdeaad3}',
];
const WRAPPED = SAMPLES.flatMap((text) => [text, encodeBase64(text), JSON.stringify({ a: text })]);
const PIECES = [...'<>#|+?&=/:"\'\\{}%, \na', 'ref+', 'secretref+', '<path:', '://', '?{vaultkv:', '\\u003c', '%2B'];
const OPTIONS = fc.record({
  avp: fc.constantFrom({}, { path: 'p' }),
  isSecret: fc.boolean(),
  rawInJson: fc.boolean(),
  isKapitanOnly: fc.boolean(),
});
const textOf = (parts: Part[]): string => parts.map((part) => (typeof part === 'string' ? part : part.text)).join('');
const only = (text: string) => foundIn(scan(text, { avp: {} }) ?? []).map(({ reference }) => reference);

test('any text is cut without loss, and what is found can be filled in', () =>
  fuzz(fc.oneof(soup([...PIECES, ...WRAPPED]), mutations(WRAPPED, PIECES)), OPTIONS, (text, options) => {
    const parts = scan(text, options) ?? [text];
    const isRefused = foundIn(parts).some(({ reference }) => reference instanceof PurserError);
    // For Kapitan, the error for a broken tag stands for all the text around it.
    if (!isRefused || !options.isKapitanOnly) expect(textOf(parts)).toBe(text);
    if (!isRefused) unlessRefused(() => fill(parts, () => 'value'));
  }));

test('no neighbour hides a reference', () =>
  fuzz(soup(PIECES), fc.constantFrom(...SAMPLES), soup(PIECES), (before, reference, after) => {
    expect(only(before + reference + after)).not.toEqual([]);
  }));

test('a vals reference carries any path, key and default', () => {
  const text = fc.string({ unit: 'grapheme', minLength: 1 });
  const escaped = (each: string) => Buffer.from(each).toString('hex').replace(/../g, '%$&');
  return fuzz(text, fc.array(text, { maxLength: 3 }), text, (path, key, fallback) => {
    const written = `ref+vault://${escaped(path)}?default=${escaped(fallback)}#/${key.map(escaped).join('/')}`;
    expect(only(written)).toMatchObject([{ store: 'vault', path, key, fallback }]);
  });
});

test("AVP's and Kapitan's references are read as they were written", () =>
  fuzz(fc.stringMatching(/^\w[\w/-]{0,30}$/), fc.stringMatching(/^[\w.-]{1,20}$/), fc.nat(), (path, key, version) => {
    expect(only(`<path:${path}#${key}#${version}>`)).toMatchObject([{ path, key: [key], version: String(version) }]);
    expect(only(`?{vaultkv:${path}:0123abcd}`)).toMatchObject([{ path, parameters: { hash: '0123abcd' } }]);
  }));

test('a pipeline of modifiers gives a value or a clear error, for any value', () => {
  const plain = ['base64encode', 'base64decode', 'jsonParse', 'yamlParse', 'sha256sum', 'indent 2', 'indentBlock 2'];
  const valid = [...plain, 'jsonPath {..*}'];
  const statement = fc.oneof({ arbitrary: fc.constantFrom(...valid), weight: 5 }, mutations(valid, [...' -1e{}']));
  const yaml = soup([...'-:?[]{},\n "|', '&a ', '*a', '<<: ', '!!binary ', '!!int ', '.nan', 'a', '1'.repeat(20)]);
  const content = fc.oneof(yaml, fc.json(), fc.jsonValue(), fc.uint8Array().map(Buffer.from));
  return fuzz(fc.array(statement, { minLength: 1, maxLength: 3 }), content, (statements, input) => {
    const apply = () => [statements.map(parseModifier).reduce((value, modifier) => modifier.apply(value), input)];
    expect(unlessRefused(apply)).not.toEqual([undefined]);
  });
});
