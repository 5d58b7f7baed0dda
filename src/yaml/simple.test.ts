import fc from 'fast-check';
import { expect, it } from 'vitest';
import { followPath, outlineYaml } from './outline.ts';
import { parseYaml } from './parse.ts';
import { readSimpleYaml } from './simple.ts';
import { scalars } from './value.ts';

const VALUES = [
  '',
  '',
  '',
  'x',
  'a b',
  'a:b',
  'a: b',
  'a#b',
  'a #b',
  '0644',
  'no',
  '~',
  '<<',
  '-1',
  '- x',
  '"a #b"',
  '""',
  '"a"#b',
  "'a''b'",
  "'a'",
  '|',
  '|',
  '|-',
  '| # c',
  '>',
  '{}',
  '[]',
  '[a, 1]',
  '["a b",c]',
  '[a,]',
  '[a b]',
  '&a x',
  '# c',
  '---',
  '...',
  'é',
];
const line = fc
  .tuple(
    fc.constantFrom('', '', '', ' ', '  ', '  ', '    '),
    fc.constantFrom('', '', '', '- ', '-   ', '-', '- - '),
    fc.constantFrom('a: ', 'b: ', 'c: ', 'd.e/f: ', 'g:', 'h: ', '', '', 'on: ', 'constructor: ', '__proto__: '),
    fc.constantFrom(...VALUES),
    fc.constantFrom('', '', '', ' ', '\n'),
  )
  .map((parts) => parts.join(''));

it('reads what it reads exactly as the full parser does, with the same lines', () => {
  let read = 0;
  const sound = fc.constantFrom(
    'i:',
    'j:\n  k: 1',
    'l:\n- m: 1',
    'p: |\n  q',
    '  r: |\n    s',
    '---',
    '',
    '  ',
    '  - t',
  );
  const texts = fc.tuple(fc.array(fc.oneof(line, sound), { minLength: 1, maxLength: 4 }), fc.constantFrom('', '\n'));
  fc.assert(
    fc.property(texts, ([lines, end]) => {
      const text = lines.join('\n') + end;
      const documents = readSimpleYaml(text);
      if (!documents) return;
      read++;
      expect(documents.map(({ root }) => root)).toEqual(parseYaml(text));
      for (const [index, outline] of outlineYaml(text).entries()) {
        for (const [path] of scalars(documents[index].root)) {
          if (typeof path.at(-1) !== 'string' || path.some((step) => typeof step === 'number')) continue;
          expect(documents[index].steps(path)).toEqual(followPath(text, outline, path));
        }
      }
    }),
    { numRuns: 6000 },
  );
  expect(read).toBeGreaterThan(500);
});
