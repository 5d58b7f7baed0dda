import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, soup, unlessRefused } from '../../test/support/fuzz.js';
import { assignments } from './flag-values.ts';

const written = (list: { name: string; value: string }[]) =>
  list.map(({ name, value }) => `${name}=${value}`).join(',');

test('--set loses no text', () =>
  fuzz(soup([...'a=,{}\\.[]\n', ',a=']), (flag) => {
    const found = unlessRefused(() => assignments([flag]));
    if (found) expect(written(found)).toBe(flag);
  }));

test('--set gives back the assignments that were joined', () => {
  const name = fc.constantFrom('a', 'a.b[0]', 'a\\.b/c', 'a\\,b', 'a\\=b');
  const value = fc.constantFrom('', 'a', 'a=b', 'a, b', 'a\\,b=c', '{}', '{a,b}', '{a,b=c,d=e}', 'a}');
  return fuzz(fc.array(fc.record({ name, value }), { minLength: 1 }), (list) => {
    expect(assignments([written(list)])).toEqual(list);
  });
});
