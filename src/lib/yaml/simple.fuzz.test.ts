import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, mutations, soup } from '../../../test/support/fuzz.js';
import { followPath, outlineYaml } from './outline.ts';
import { parseYaml } from './parse.ts';
import { readSimpleYaml } from './simple.ts';
import { scalars } from './value.ts';

const SAMPLES = [
  '--- # a\nb:\n- c: "d" # e\n  f: |\n    g\n\n     h\n  i: >-\n    j\n    k\n-   l\nm: 0644\n---\n- o: ~\n',
  'a: { b: [c, "d", {}], e: http://f#g, \'h\': i j }\nk:\n  - { name: l.m, value: 1 } # }\n  - [/n~1o, no]\n',
  'a:\n  b:\n  - |-\n    c\n  - >\n    d\n\n  e:\n  # f\n    g: h:i\n',
];
const PIECES = [...' \n:#-"\'|>[]{},&*!?%\\a1~', '  ', ': ', '- ', '\n  ', ' #', '\n---\n', '\n...\n', '<<', 'on'];
const FLOW_PIECES = ['a', 'b: ', '"c": ', 'on: ', '"<<": ', 'toString: ', ', ', '1', '""', ' #', ...'[]{},: #-'];
const VALUES = [
  '',
  '',
  'x',
  'a: b',
  'a #b',
  'no',
  '<<',
  '- x',
  '"a"#b',
  "'a''b'",
  '|',
  '|-',
  '| # c',
  '>',
  '[a,]',
  '---',
];
/** Lines that are each plausible, at any indentation. */
const LINES = fc
  .array(
    fc.tuple(
      fc.constantFrom('', '', '', ' ', '  ', '  ', '    '),
      fc.constantFrom('', '', '', '- ', '-   ', '-', '- - '),
      fc.constantFrom('a: ', 'b: ', 'c: ', 'd.e/f: ', 'g:', '', '', 'on: ', 'constructor: ', '__proto__: '),
      fc.constantFrom(...VALUES),
      fc.constantFrom('\n', '\n', ' \n', '\n\n', ''),
    ),
    { minLength: 1, maxLength: 4 },
  )
  .map((lines) => lines.flat().join(''));
const FLOWS = fc
  .tuple(fc.constantFrom('[]', '{}'), soup(FLOW_PIECES, 5))
  .map(([[opener, closer], inner]) => `a: ${opener}${inner}${closer}\n`);

/** Whether `text` was read. */
function agreesOn(text: string): boolean {
  const documents = readSimpleYaml(text);
  if (!documents) return false;
  expect(documents.map(({ root }) => root)).toEqual(parseYaml(text));
  for (const [index, outline] of outlineYaml(text).entries()) {
    for (const [path, value] of scalars(documents[index].root)) {
      // The outline has no node for a dash with nothing after it.
      if (value === null && typeof path.at(-1) === 'number') continue;
      expect(documents[index].steps(path).at(-1)).toEqual(followPath(text, outline, path).at(-1));
    }
  }
  return true;
}

test.each(SAMPLES)('reads %j', (text) => {
  expect(agreesOn(text)).toBe(true);
});

test.each([
  ['lines', LINES],
  ['flow collections', FLOWS],
  ['damaged documents', mutations(SAMPLES, PIECES)],
])('reads %s as the full parser does, with the same lines, or gives up', async (_, texts) => {
  let read = 0;
  await fuzz(texts, (text: string) => (read += Number(agreesOn(text))));
  expect(read).toBeGreaterThan(20);
});
