import { expect, it } from 'vitest';
import { application, diagnosis, found, withSource } from '../../../test/support/doctor.js';
import { addFile } from '../repository/find.ts';
import { emptySetup } from '../repository/setup.ts';
import { checkSyntax } from './shape.ts';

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

it.each([
  ['helm: { valuesFiles: [a.yaml] }', '', 'valueFiles'],
  ['targetrevision: main', '', 'targetRevision'],
  ['plugin: { name: avp, envs: [] }', '', 'env'],
  ['', 'ignoreDifference: []', 'ignoreDifferences'],
  ['', 'syncPolicy: { syncOption: [] }', 'syncOptions'],
])('a misspelt field is named: %s%s', async (source, rest, meant) => {
  const { findings } = await diagnosis(withSource(source, rest));
  expect(findings).toMatchObject([{ id: 'malformed-field', line: 11, fix: { text: `Did you mean "${meant}"?` } }]);
});

const SOUND = withSource('helm:\n  releaseName: shop');
const BROKEN = `${SOUND}       version: v3\n`;
const syntaxOf = (file: string, text: string) => checkSyntax(addFile(emptySetup(), file, text));

it.each([
  ['app.yaml', BROKEN],
  ['(standard input)', BROKEN],
  ['set.yml', BROKEN.replace('Application', 'ApplicationSet').replace('path: chart', 'path: apps/{{ .path }}')],
])('%s is an Application that does not parse', (file, text) => {
  expect(syntaxOf(file, text)).toMatchObject([{ id: 'invalid-yaml', severity: 'error', file, line: 13 }]);
});

it.each([
  ['other.yaml', 'a: [b'],
  ['other.yaml', BROKEN.replace('argoproj.io', 'app.k8s.io')],
  ['README.md', BROKEN],
  ['helm.yaml', `{{- range $.apps }}\n${SOUND}{{- end }}`],
  ['helm.yaml', SOUND.replace('name: shop', 'name: {{ include "name" . }}-shop')],
  ['jinja.yaml', `{% if shop %}\n${SOUND}{% endif %}`],
  ['terraform.yaml', SOUND.replace('in-cluster', `$\{cluster}`)],
])('%s is only passed over: %#', (file, text) => {
  expect(addFile(emptySetup(), file, text).passedOver).toHaveLength(1);
  expect(syntaxOf(file, text)).toEqual([]);
});
