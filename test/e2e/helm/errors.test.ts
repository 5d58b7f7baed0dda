import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { DUMP, dumped, manifest } from '../../support/charts.js';
import { lacks } from '../../support/tools.js';
import { base64 } from '../../support/workspace.js';
import { app, numbered, PASSWORD, ref, referTo, secret, valuesOf, vault } from './shop.ts';

describe.skipIf(lacks('helm', 'vault'))('a chart that does not quote', () => {
  const MISREAD = [
    'a #b',
    '0123',
    'yes',
    '~',
    'null',
    '1e3',
    '0x1F',
    '1_000',
    '1.50',
    ' lead',
    'trail ',
    '"q"',
    "'s'",
    '&a b',
    '!t x',
    '#all',
    'line\n',
    'a\n   b',
    '[a]',
    '{a: b}',
    '|',
  ];

  it('fails for each value that YAML would change, and names only those', async () => {
    const plain = numbered([...MISREAD, 'p@ss w0rd!', '6432', 'true', 'a#b']);
    const values = await referTo({ ...plain, double: 'a\\tb', fold: 'one\n  two', single: "it''s" });
    const lines = Object.keys(plain).map((key) => `${key}: {{ .Values.${key} }}`);
    const quoted = [
      'double: "{{ .Values.double }}"',
      'fine: {{ quote .Values.double }}',
      'fold: "{{ .Values.fold }}"',
      'single: {{ squote .Values.single }}',
    ];
    const message = await app({ 'values.yaml': values, 'out.yaml': secret(...lines, ...quoted) }).failure();
    const named = [...message.matchAll(/stringData\.(\w+)/g)].map(([, key]) => key);
    expect(named.sort()).toEqual([...Object.keys(numbered(MISREAD)), 'double', 'fold', 'single'].sort());
    expect(message).toContain('--resolve after');
  });

  it.for([
    ['breaks the YAML', '*hunter: b #c', ''],
    ['adds a key', 'x\n  hunter: y', ''],
    ['ends the document with a space', 'hunter ', ''],
    ['starts another document', 'x\n---\nkind: hunter', ''],
    [
      'is checked by the chart, so that no stand-in passes',
      'hunter #2',
      '{{ if not (contains "#" .Values.pw) }}{{ fail "weak" }}{{ end }}',
    ],
  ])('fails without showing a value that %s', async ([, pw, guard]) => {
    const message = await app({
      'values.yaml': await referTo({ pw }),
      'out.yaml': guard + secret('pw: {{ .Values.pw }}'),
    }).failure();
    expect(message).toContain('app/templates/out.yaml');
    expect(message).toContain('--resolve after');
    expect(message).not.toContain('hunter');
  });

  it('raises no alarm for a chart that quotes, also where it writes the same text itself', async () => {
    const data = numbered([...MISREAD, 'a\\tb', ' ', ':', 'x\n---\ny']);
    const objects = await app({
      'values.yaml': await referTo(data),
      'quoted.yaml': secret(...Object.keys(data).map((key) => `${key}: {{ quote .Values.${key} }}`)),
      'yaml.yaml': manifest('Secret', 'yaml', 'stringData', '{{- toYaml .Values | nindent 2 }}'),
      'block.yaml': manifest(
        'Secret',
        'block',
        'stringData',
        'json: {{ toJson .Values | quote }}',
        'text: |-\n    {{ .Values.k11 }}',
      ),
      'own.yaml': manifest('Pod', 'own', 'spec', 'hostNetwork: yes # a #b', 'mode: 0123', 'x: null'),
    }).render();
    expect(valuesOf(objects)).toEqual(data);
    expect(valuesOf(objects, 'yaml')).toEqual(data);
    expect(valuesOf(objects, 'block').text).toBe('"q"');
  });
});

describe.skipIf(lacks('helm', 'helm3', 'vault'))("Helm's errors in a render with secrets", () => {
  const values = { pw: ref('pw'), licence: ref('licence'), replicas: 1 };

  it.for([
    ['helm', '{{ fail .Values.pw }}'],
    ['helm3', '{{ fail (printf "bad: %s" (.Values.pw | upper | b64enc)) }}'],
    ['helm', '{{ if contains "!" .Values.pw }}{{ fail (substr 3 12 .Values.pw) }}{{ end }}'],
    ['helm', '{{ include .Values.pw . }}'],
    ['helm3', 'a: *{{ .Values.licence }}'],
  ])('never hold a value, with %s and %s', async ([helm, template]) => {
    const message = await app({ 'values.yaml': values, 'out.yaml': template }, helm).failure();
    expect(message).toContain('app/templates/out.yaml');
    expect(message).not.toMatch(new RegExp(`Sec!|deadbeef|${base64(PASSWORD.toUpperCase()).slice(0, 8)}`));
  });

  it.for(['helm', 'helm3'])(
    'show what the schema says of ordinary values, and only the field of a secret, with %s',
    async (helm) => {
      const schema = { properties: { pw: { pattern: '^[a-z]+$' }, replicas: { type: 'string' } } };
      const message = await app({ 'values.yaml': values, 'values.schema.json': schema }, helm).failure();
      expect(message).toContain("at '/replicas': got number, want string");
      expect(message).toContain('schema at /pw');
      expect(message).not.toContain('Sec!');
    },
  );

  it.for([
    ['{{ required "a host is needed" .Values.host }}', 'a host is needed'],
    ['\n{{ .Values.ingress.host }}', /out.yaml:2[\s\S]*nil pointer evaluating interface \{\}.host/],
    ['{{ nothing }}', 'function "nothing" not defined'],
    ['a: b\n c: d', 'mapping values are not allowed'],
  ] as const)('stay readable for %j', async ([template, expected]) => {
    expect(await app({ 'values.yaml': values, 'out.yaml': template }).failure()).toMatch(expected);
  });

  it("keeps secrets and Purser's credentials off Helm's command line and out of its environment", async () => {
    const { workspace } = app({ 'values.yaml': values, 'dump.yaml': DUMP });
    const log = join(workspace.base, 'calls');
    workspace.write({ '../spy': `#!/bin/sh\n{ echo "$@"; env; } >> ${log}\nexec helm "$@"\n` });
    await workspace.run('chmod', ['+x', '../spy']);
    const flags = ['--set', `a=${ref('pw')},b=${ref('pin')}`, '--set-string', `c=x-${ref('licence')}`];
    const objects = await workspace.objects(['render', 'app', ...flags], {
      env: { PURSER_HELM: join(workspace.base, 'spy') },
    });
    expect(dumped(objects)).toMatchObject({ a: PASSWORD, b: 12345678, c: 'x-deadbeef' });
    expect(readFileSync(log, 'utf8')).toContain('template');
    expect(readFileSync(log, 'utf8')).not.toMatch(new RegExp(`Sec!|deadbeef|12345678|${vault.token}`));
  });
});
