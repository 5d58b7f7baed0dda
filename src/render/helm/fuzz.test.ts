import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, soup } from '../../../test/support/fuzz.js';
import { valueAt } from '../../lib/yaml/value.ts';
import { parseParameterName, withValueAt } from './parameters.ts';

test("a parameter's name is read back as the path it was made from", () =>
  fuzz(
    fc.array(
      fc.oneof(
        soup([...'a.[]\\0'], 4).filter((key) => /^.+$/.test(key)),
        fc.nat(20),
      ),
    ),
    (path) => {
      const steps = path.map((step) =>
        typeof step === 'number' ? `[${step}]` : `.${step.replace(/[.[\\]/g, '\\$&')}`,
      );
      expect(parseParameterName(steps.join(''))).toEqual(path);
    },
  ));

test('any name sets a value that is then found there, on top of any values', () =>
  fuzz(soup([...'a.[]\\0', '[1]', 'length', 'constructor']), fc.jsonValue({ maxDepth: 2 }), (name, values) => {
    const path = parseParameterName(name);
    expect(valueAt(withValueAt(values, path, 'set'), ...path)).toBe('set');
  }));

test.each(['a.', '[0]', '\\.'])('an endless name of %s is refused', (piece) => {
  expect(() => parseParameterName(piece.repeat(40_000))).toThrow('too long or too deep');
});
