import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, mutations, soup, unlessRefused } from '../../../test/support/fuzz.js';
import { formatYaml } from './format.ts';
import { formatJson, parseJson, parseJsonStream } from './json.ts';
import { parseYaml } from './parse.ts';
import { typePlainScalar } from './scalars.ts';
import { skimYaml } from './skim.ts';
import { decodeFile } from './text.ts';

const PIECES = [...' \n:#-"\'|>[]{},&*!?%\\a1', '  ', ': ', '- ', '\n  ', '\nkind: Job\n', ' #', '---', '...', '<<: '];
const VALUES = ['', 'a', 'a b', '"a"', "'a", "a'", '|', '>-', '[a, b]', '{}', '# c', 'a # c', 'a: b', '~', '-', '1e3'];
/** Lines that are each plausible, at any indentation. */
const LINES = fc
  .array(
    fc.tuple(
      fc.constantFrom('', '', ' ', '  ', '    '),
      fc.constantFrom('', '', '', '- ', '- - '),
      fc.constantFrom('', 'kind: ', 'a: ', 'b:', '"c": ', 'on: ', '010: '),
      fc.constantFrom(...VALUES),
    ),
    { maxLength: 5 },
  )
  .map((lines) => `kind: Job\nspec:\n${lines.map((line) => line.join('')).join('\n')}`);
const SAMPLE = 'kind: Job\na:\n- b: "c\n    d"\n  e: |-\n    f\n\n    g\n  h: [i, "j"] # k\nl: m\n  n\n';
const TEXTS = fc.oneof(LINES, mutations([SAMPLE], PIECES), soup(PIECES, 12));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    soup([...PIECES, 'yes', '0x1F', 'null', '1_0'], 4).filter((text) => text.isWellFormed()),
    fc.oneof(fc.integer(), fc.boolean(), fc.constant(null), fc.bigInt({ min: 2n ** 53n, max: 2n ** 63n })),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(
      soup([...PIECES, '<<', 'on'], 2).filter((text) => text.isWellFormed()),
      tie('value'),
      { maxKeys: 3 },
    ),
  ),
}));

test('what the skimmer accepts, the parser reads alike; the rest it reads or refuses', async () => {
  let skimmed = 0;
  await fuzz(fc.array(TEXTS, { minLength: 5, maxLength: 5 }), (texts) => {
    for (const text of texts) {
      const [keys, documents] = [skimYaml(text), unlessRefused(() => parseYaml(text))];
      if (!keys) continue;
      skimmed++;
      expect(documents, text).toHaveLength(keys.size > 0 ? 1 : 0);
      for (const [key, plain] of keys) {
        if (plain !== undefined && typePlainScalar(key) === key)
          expect(Object.getOwnPropertyDescriptor(documents[0], key)?.value, text).toBe(typePlainScalar(plain));
      }
    }
  });
  expect(skimmed).toBeGreaterThan(0);
});

test('what is written as YAML or JSON is read back', () =>
  fuzz(value, (a) => {
    const json = formatJson({ a });
    expect(formatJson(parseYaml(formatYaml({ a })))).toBe(`[${json}]`);
    expect(formatJson(parseYaml(json))).toBe(`[${json}]`);
    expect(formatJson(parseJsonStream(`${json}\n${formatJson({ a }, '  ')}`))).toBe(`[${json},${json}]`);
  }));

test('JSON is accepted exactly where JSON.parse accepts it', () =>
  fuzz(mutations(['{"a\\"":[12345678901234567890,"\\\\",-1.5e3]}'], [...'"\\,:[]{}-.e0', '1'.repeat(17)]), (text) => {
    const rounded = (parsed) =>
      JSON.stringify(parsed, (_key, each) => (typeof each === 'bigint' ? Number(each) : each));
    let expected: unknown;
    try {
      expected = JSON.parse(text);
    } catch {
      expected = undefined;
    }
    expect(rounded(parseJson(text))).toBe(rounded(expected));
  }));

test('any bytes give text with plain line ends, or a clear error', () =>
  fuzz(fc.array(fc.constantFrom(0, 10, 13, 97, 0xef, 0xbb, 0xbf, 0xfe, 0xff, 0xd8)), (bytes) => {
    expect(unlessRefused(() => decodeFile(Buffer.from(bytes))) ?? '').not.toMatch(/\r|^\ufeff/);
  }));
