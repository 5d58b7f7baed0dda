import { expect, test } from 'vitest';
import { fuzz, soup } from '../../../test/support/fuzz.js';
import { matchesPattern } from './policy.ts';

test('a pattern matches what the regular expression for it matches', () =>
  fuzz(soup([...'ab**.'], 5), soup([...'aab.\n'], 5), (pattern, text) => {
    const literals = pattern.split('*').map((piece) => piece.replace(/\W/g, '\\$&'));
    expect(matchesPattern(pattern, text)).toBe(new RegExp(`^${literals.join('.*')}$`, 's').test(text));
  }));
