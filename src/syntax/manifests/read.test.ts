import { expect, test } from 'vitest';
import { report } from '../../lib/errors/report.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { readManifests } from './read.ts';

function complaintAbout(text: string): string {
  try {
    return `accepted ${readManifests(text, 'a.yaml').length}`;
  } catch (error) {
    return report(error);
  }
}

test('every faulty document is reported at its own line', () => {
  const message = complaintAbout('kind: A\n---\na: b: c\n--- # next\n\nkind: B\n---\n\nb: "\\q"\n');
  expect(message.match(/line \d+/g)).toEqual(['line 3', 'line 9']);
});

test('many faulty documents after a large one are all reported', () => {
  const text = `kind: A${'\n'.repeat(1_000_000)}${'---\na: 1\n'.repeat(10_000)}`;
  expect(complaintAbout(text).match(/has no kind/g)).toHaveLength(10_000);
});

test('JSON may be an object, a list or several objects', () => {
  const kinds = readManifests('{"kind":"A","a":"}\\"\\\\"} [{"kind":"B"},null]\n{"kind":"C"}', '').map(
    ({ kind }) => kind,
  );
  expect(kinds).toEqual(['A', 'B', 'C']);
});

test('a kind that merely ends in List is one object', () => {
  const [manifest] = readManifests('kind: AllowList\nitems: [a]\n', '');
  expect(manifest?.objects).toEqual([{ kind: 'AllowList', items: ['a'] }]);
});

const doubling = (link: (previous: string) => string): string =>
  `kind: A\na0: &a0 {x: 1}\n${Array.from({ length: 60 }, (_, n) => `a${n + 1}: &a${n + 1} ${link(`*a${n}`)}`).join('\n')}`;

test.each([
  ['nested YAML', `kind: A\na: ${'['.repeat(100_000)}`],
  ['nested JSON', `{"kind":"A","a":${'['.repeat(100_000)}${']'.repeat(100_000)}}`],
  ['nested lists', `kind: A\na:\n${'- '.repeat(100_000)}a`],
  ['aliases that multiply', doubling((alias) => `[${alias}, ${alias}]`)],
  ['merges that multiply', doubling((alias) => `{p: {<<: ${alias}}, q: {<<: ${alias}}}`)],
  ['an alias inside its own anchor', 'kind: A\na: &a [*a]'],
])('%s is refused at a limit', (_name, text) => expect(complaintAbout(text)).toMatch(/^error\[limit\]/));

test.each(['\r\n', '\r', '\r\r\n'])('the line ending %j keeps blank lines', (ending) => {
  expect(decodeFile(Buffer.from(`a${ending}${ending}b`))).toBe('a\n\nb');
});
