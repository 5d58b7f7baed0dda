import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PurserError } from '../../errors/error.ts';
import { formatPair, parseAutoJoin } from './auto-join.ts';

const SEEDED = { seed: 9, numRuns: 2000 };
const PIECES = ['=', ' ', '"', '\\', '\n', '\t', 'x', 'u', 'U', '0', '7', 'd800', 'é', '\ud800', 'hunter2', 'a=b'];
const hostile = fc.array(fc.constantFrom(...PIECES), { maxLength: 30 }).map((pieces) => pieces.join(''));

test.each([
  ['provider=aws  region = eu-west-1\n', { provider: 'aws', region: 'eu-west-1' }],
  ['a="x=y z" "b c"=""', { a: 'x=y z', 'b c': '' }],
  ['a="x"b=y', { a: 'x', b: 'y' }],
  [String.raw`a="\"\\\t\xc3\xa9\101\u00e9\U0001F600"`, { a: '"\\\téAé😀' }],
  [String.raw`a=b"c\d%20`, { a: String.raw`b"c\d%20` }],
  ['a=b\n  c=d', { a: 'b', c: 'd' }],
])('%j is read as go-discover reads it', (text, pairs) => {
  expect(Object.fromEntries(parseAutoJoin(text))).toEqual(pairs);
});

test.each([
  ['a=1 a=2', 'a repeated key'],
  ['a=1 b', 'no "="'],
  ['a=', 'no value'],
  ['a==', 'no value'],
  ['a=b=c', 'an unquoted "=" in a value at character 4'],
  ['a=b =c', 'no key'],
  ['a="b', 'an open quote'],
  ['a="b\nc"', 'an open quote'],
  ['a="\\', 'a bad escape'],
  ['a="\\q"', 'a bad escape'],
  ['a="\\ud800"', 'a bad escape'],
  ['a="\\UFFFFFFFF"', 'a bad escape'],
])('%j has %s', (text, problem) => {
  expect(() => parseAutoJoin(text)).toThrow(problem);
});

test('any text gives pairs, or an error that quotes none of it', () => {
  const property = fc.property(hostile, (text) => {
    try {
      parseAutoJoin(text);
    } catch (error) {
      expect(error).toBeInstanceOf(PurserError);
      expect(error.message).toMatch(/^the auto-join string has (an?|no) [a-z "=]+ at character \d+$/);
    }
  });
  fc.assert(property, SEEDED);
});

test('formatted pairs are read back', () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), hostile).map((each) => each.toWellFormed());
  const property = fc.property(fc.uniqueArray(fc.tuple(text, text), { selector: ([key]) => key }), (pairs) => {
    expect([...parseAutoJoin(pairs.map(([key, value]) => formatPair(key, value)).join(' '))]).toEqual(pairs);
  });
  fc.assert(property, { ...SEEDED, numRuns: 500 });
});

test('the characters that are read grow with the length, and no faster', () => {
  const property = fc.property(fc.constantFrom('', 'a=', 'a="'), hostile, (start, unit) => {
    const text = (start + unit.repeat(200)).trim();
    let reads = 0;
    const slice = (from: number, to: number): string => {
      reads += to - from;
      return text.slice(from, to);
    };
    const counting = new Proxy(
      { length: text.length, slice, trim: () => counting },
      {
        get(target, key) {
          if (key in target) return target[key];
          if (++reads > 12 * text.length + 20) throw new RangeError('too many steps');
          return text[key];
        },
      },
    );
    try {
      parseAutoJoin(counting);
    } catch (error) {
      expect(error).toBeInstanceOf(PurserError);
    }
    expect(reads > 0).toBe(text !== '');
  });
  fc.assert(property, { ...SEEDED, numRuns: 200 });
});
