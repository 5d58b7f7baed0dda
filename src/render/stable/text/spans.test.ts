import { expect, test } from 'vitest';
import { relocate, SpanFinder, sha256 } from './spans.ts';

const VALUES = { a: ['Abcdef123456', 'Zyxwvu654321'], b: ['q', 'r'], c: ['Ghijkl-78901', 'Tsrqpo-10987'] };
const finder = new SpanFinder(Object.entries(VALUES).map(([source, [value, varied]]) => ({ source, value, varied })));

test.each([
  ['a value in a URL', ({ a }) => `pg://u:${a}@db`, ['Abcdef123456 a plain']],
  ['values that touch', ({ a, b }) => `x=${b}${a};`, ['qAbcdef123456 b,a plain,plain']],
  [
    'a value with a sign in it',
    ({ a, c }) => `${c},${a.toLowerCase()}`,
    ['Ghijkl-78901 c plain', 'abcdef123456 a lower'],
  ],
  ['a value alone in base64', ({ a }) => btoa(a), ['QWJjZGVmMTIzNDU2 a base64']],
  ['a text in base64', ({ a }) => btoa(`key: ${a}`), ['Abcdef123456 a plain']],
  ['a digest', ({ a }) => `h=${sha256(a)}`, [`${sha256(VALUES.a[0])} a `]],
  ['a cut value', ({ c }) => `id=${c.slice(0, 9)} x`, ['Ghijkl-78  ']],
  ['a text of another length', ({ b }) => `n=${b === 'q' ? '71' : '1234'}\nz`, ['71  ']],
])('%s', (_case, write, expected) => {
  const [text, varied] = [0, 1].map((run) =>
    write(Object.fromEntries(Object.entries(VALUES).map(([name, both]) => [name, both[run]]))),
  );
  const { layer, spans } = finder.find(text, varied);
  expect(
    spans.map(({ start, end, sources = [], forms = [] }) => `${layer.slice(start, end)} ${sources} ${forms}`),
  ).toEqual(expected);
});

test('spans are found again between the same text, also around a value that holds the separator', () => {
  const spans = [
    { start: 2, end: 3 },
    { start: 4, end: 5 },
  ];
  const texts = (after, expected) =>
    relocate('l=A,B', spans, after, expected)?.map(({ start, end }) => after.slice(start, end));
  expect(texts('l=one,two')).toEqual(['one', 'two']);
  expect(texts('l=o,ne,two', (index) => ['o,ne'][index])).toEqual(['o,ne', 'two']);
  expect(texts('m=one,two')).toBeUndefined();
});
