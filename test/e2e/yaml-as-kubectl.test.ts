// The real kubectl decides what YAML means.
import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatYaml } from '../../src/lib/yaml/format.ts';
import { formatJson, parseJson } from '../../src/lib/yaml/json.ts';
import { parseYaml } from '../../src/lib/yaml/parse.ts';
import { mapAt, type Value } from '../../src/lib/yaml/value.ts';
import { lacks, QUIET, tool } from '../support/tools.js';

const HEADER = { apiVersion: 'example.com/v1', kind: 'Sample', metadata: { name: 'a' } };
const joined = (pieces: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((list) => list.join(''));
const numberLike = joined([...'00011789__..+-eExXob:aF'], 6);
const anyText = fc.oneof(
  fc.string({ unit: 'binary' }),
  numberLike,
  joined([...' \n\n\t\r:#-"\'\\|>&*!%@`{[,?=~aby\0\x7f\x85\xa0\u2028\ufeff', '---', '...', '<<', 'null', 'Off'], 7),
  joined(['a', 'b: c', '\n', '\n', ' ', '#', '- '], 8),
  fc.string({ minLength: 240, maxLength: 1100 }),
);

function readWithKubectl(input: string): Value {
  const args = ['patch', '--local', '--type=merge', '-p', '{}', '-o', 'json', '-f', '-'];
  const env = { ...QUIET, KUBECONFIG: '/dev/null' };
  return mapAt(
    parseJson(execFileSync(tool('kubectl'), args, { input, env, encoding: 'utf8', maxBuffer: 2 ** 26 })),
    'spec',
  );
}

function expectSameReading(spec: string): void {
  const text = `${formatYaml(HEADER)}spec:\n${spec}`;
  expect(parseJson(formatJson(mapAt(parseYaml(text)[0], 'spec')))).toEqual(readWithKubectl(text));
}

describe.skipIf(lacks('kubectl'))('beside kubectl', () => {
  test('unquoted scalars get the same type and value', () => {
    const known =
      'y N yes oN Off ~ Null 0644 0189 0x1F 0o17 0b101 -0b1 1_000 1e3 1.0 .5 +.5 12:30 2001-01-01 0451e03 = << 9223372036854775807';
    // Past 2^53 the two print a float differently, although it is the same number.
    const random = fc
      .sample(numberLike, { seed: 1, numRuns: 4000 })
      .filter((text) => !/^-?$|:$|e\+?_*\d[\d_]/i.test(text));
    expectSameReading(
      [...known.split(' '), ...random].map((text, index) => `  k${index}: [${index}]\n  v${index}: ${text}\n`).join(''),
    );
  });

  test.each([
    ['keys that look like other types', '  on: 1\n  0x10: 2\n  "y": 3\n  1.5: 4\n'],
    ['a repeated key', '  a: 1\n  a: 2\n'],
    ['anchors and merges', '  a: &a {p: 1, q: 2}\n  b: &b {q: 3, r: 4}\n  c:\n    <<: [*a, *b]\n    p: 5\n'],
    ['a merge after the key that it repeats', '  a: &a {p: 1}\n  b:\n    p: 2\n    q: 3\n    <<: *a\n'],
    ['two merges, and a quoted one', '  a: &a {p: 1}\n  b: &b {p: 2}\n  c:\n    <<: *a\n    <<: *b\n    "<<": x\n'],
    ['a numeric key after a merge', '  a: &a {80: x, 81: y}\n  b:\n    <<: *a\n    80: z\n'],
    ['merges as yq writes them', '  a: &a {p: 1}\n  b:\n    !!merge <<: *a\n    q: <<\n'],
    ['tags', '  a: !!str 1\n  b: !!int "2"\n  c: !!binary aGk=\n  d: !own text\n  e: !!float 1\n'],
    ['block scalars', '  a: |+\n    x\n\n  b: >-\n    x\n    y\n\n     z\n  c: |2\n      x\n  d: |\n    end'],
    ['loosely indented flow and quotes', '  a: [1,\n  2]\n  b: "x\n  y"\n'],
  ])('both agree on %s', (_name, spec) => expectSameReading(spec));

  test.each([
    ['YAML', formatYaml],
    ['JSON', (value: Value) => formatJson(value, '  ')],
    ['JSON read as YAML', (value: Value) => `# YAML\n${formatJson(value)}`],
  ])('any string survives %s', (name, format) => {
    const texts = fc.sample(anyText, { seed: 2, numRuns: 2000 });
    // In flow style YAML limits a key to 1,024 characters.
    const keyOf = (text: string): string => (name === 'YAML' ? text : text.slice(0, 40).toWellFormed());
    const spec = { items: texts.map((text) => [text, { [keyOf(text)]: text }]), numbers: [0.1, 1e-7, -5, 2n ** 62n] };
    const text = format({ ...HEADER, spec });
    expect(readWithKubectl(text)).toEqual(spec);
    expect(mapAt(parseYaml(text)[0], 'spec')).toEqual(spec);
  });
});
