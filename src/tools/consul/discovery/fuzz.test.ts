import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, soup } from '../../../../test/support/fuzz.js';
import { PurserError } from '../../../lib/errors/error.ts';
import { formatPair, parseAutoJoin } from './auto-join.ts';

const hostile = soup([...'= "\\\nxuU07', 'd800', 'hunter2', 'a=b']);

test('any text gives pairs, or an error that quotes none of it', () =>
  fuzz(hostile, (text) => {
    try {
      parseAutoJoin(text);
    } catch (error) {
      expect(error).toBeInstanceOf(PurserError);
      expect(error.message).toMatch(/^the auto-join string has (an?|no) [a-z "=]+ at character \d+$/);
    }
  }));

test('formatted pairs are read back', () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), hostile).map((each) => each.toWellFormed());
  return fuzz(fc.uniqueArray(fc.tuple(text, text), { selector: ([key]) => key }), (pairs) => {
    expect([...parseAutoJoin(pairs.map(([key, value]) => formatPair(key, value)).join(' '))]).toEqual(pairs);
  });
});
