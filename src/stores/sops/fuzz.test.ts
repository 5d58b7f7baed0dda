import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, soup } from '../../../test/support/fuzz.js';
import { parseDotenv } from './dotenv.ts';

test('dotenv is read line by line, as SOPS reads it', () =>
  fuzz(fc.array(soup([...'=# a"\\', '\\n', 'sops_', 'age__list_0__map_enc'], 6)), (lines) => {
    const expected = lines
      .filter((line) => line.indexOf('=') > 0 && !/^(#|sops_)/.test(line))
      .map((line) => [line.split('=')[0], line.slice(line.indexOf('=') + 1).replaceAll('\\n', '\n')]);
    expect([...parseDotenv(lines.join('\n')).variables]).toEqual([...new Map(expected)]);
  }));
