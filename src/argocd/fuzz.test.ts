import { expect, test } from 'vitest';
import { fuzz, soup } from '../../test/support/fuzz.js';
import { replaceVariables } from './build-variables.ts';

/** The rule of Go's `os.Expand` in one pattern, which is too slow for text that is meant to be. */
const VARIABLE = /\$(?:\{([^}]*)\}|\{|([*#$@!?\d-]|\w+))/g;

test('variables are found as Go finds them', () =>
  fuzz(soup([...'$${}a1-/']), (text) => {
    const mark = (name: string) => (name === '$' ? '$' : `<${name}>`);
    const expected = text.replace(VARIABLE, (_match, braced, bare) => mark(braced ?? bare ?? ''));
    expect(replaceVariables(text, mark)).toBe(expected);
  }));
