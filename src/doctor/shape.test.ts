import { expect, it } from 'vitest';
import { application, found, withSource } from '../../test/support/doctor.js';

const RULES = 'ignoreDifferences: [{ kind: Secret, jsonPointers: [/data/a] }]';

it.each([
  [application('sources: { path: a }'), 8, application('sources: [{ path: a }]')],
  [application('source: [{ path: a }]'), 8, application('source: { path: a }')],
  [withSource('', 'plugin: { name: avp }'), 11, withSource('plugin: { name: avp }')],
  [withSource('helm:\n  plugin: { name: avp }'), 12, withSource('plugin: { name: avp }')],
  [withSource('valueFiles: [a.yaml]'), 11, withSource('helm: { valueFiles: [a.yaml] }')],
  [withSource(RULES), 11, withSource('', RULES)],
  [withSource('', `syncPolicy:\n  ${RULES}`), 12, withSource('', RULES)],
  [withSource('', RULES.replace('Pointers', 'Pointer')), 11, withSource('', RULES)],
  [withSource('', RULES.replace('[/data/a]', '/data/a')), 11, withSource('', RULES)],
  [withSource('helm:\n  parameters: { a: b }'), 12, withSource('helm:\n  parameters: [{ name: a, value: b }]')],
  [withSource('helm:\n  values: "a: [b"'), 12, withSource('helm:\n  values: "# a: [b"')],
])('finds the malformed field, and none in its twin: %#', async (faulty, line, twin) => {
  expect(await found(faulty)).toEqual([`${line} malformed-field`]);
  expect(await found(twin)).toEqual([]);
});
