import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, mutations, soup, unlessRefused } from '../../../test/support/fuzz.js';
import { evaluateJsonPath, parseJsonPath } from './jsonpath.ts';

const SAMPLES = ['{range .a[*]}{.b}{"\\n"}{end}', "{..a[?(@.b>=1)]['b','c']}", '{$.a[-2:9:2]}{.a[?(@ < $.a[0])]}'];
const PIECES = [...'{}[]().,:*@$\'"\\ -01ab', '..', '[?(', ')]', '==', '<', 'range ', '{end}', 'true', '\\u0041'];
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(1, 'a', null, true, 2n ** 60n),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(fc.constantFrom('a', 'b', 'toString', 'valueOf', '__proto__'), tie('value')),
  ),
}));

test('any expression gives text or a clear error, for any value', () =>
  fuzz(
    fc.oneof(
      soup(PIECES, 12).map((text) => `{${text}}`),
      mutations(SAMPLES, PIECES),
    ),
    value,
    (expression, a) => {
      expect(unlessRefused(() => evaluateJsonPath(parseJsonPath(expression), { a })) ?? '').toBeTypeOf('string');
    },
  ));

test('a filter compares any two values', () =>
  fuzz(value, fc.constantFrom('<', '<=', '>', '>=', '==', '!='), value, (left, operator, right) => {
    const template = parseJsonPath(`{.items[?(@.left ${operator} @.right)].name}`);
    expect(['', 'found']).toContain(evaluateJsonPath(template, { items: [{ left, right, name: 'found' }] }));
  }));

test('the path to a value finds it, whatever its keys', () =>
  fuzz(fc.array(fc.oneof(fc.string(), fc.nat(3)), { maxLength: 5 }), fc.string(), (path, leaf) => {
    const root = path.reduceRight(
      (inner, step) => (typeof step === 'number' ? [...Array(step).fill(0), inner] : { [step]: inner }),
      leaf,
    );
    const expression = `{$${path.map((step) => `[${JSON.stringify(step)}]`).join('')}}`;
    expect(evaluateJsonPath(parseJsonPath(expression), root)).toBe(leaf);
  }));
