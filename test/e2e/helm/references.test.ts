import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { asArgoCd, chartYaml, DUMP, dumped, manifest, withSettings } from '../../support/charts.js';
import { lacks, ROOT } from '../../support/tools.js';
import { startVault } from '../../support/vault.js';
import { base64, find, parseObjects, secretValues, Workspace } from '../../support/workspace.js';

const PASSWORD = 't0p\\Sec!ret,=[x]';
const PEM = '-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIU\n-----END CERTIFICATE-----\n';
const DIGITS = { a: '08120457', b: '0123', c: '0451e03', d: '0o17', y: 'Off', n: 'NO' };
const ref = (key: string) => `ref+vault://kv/shop#/${key}`;
const UNREADABLE = 'ref+vault://kv/nowhere#/x';
const secret = (...lines: string[]) => manifest('Secret', 'out', 'stringData', ...lines);
const valuesOf = (objects: object[], name = 'out') => secretValues(find(objects, 'Secret', name));

let vault: Awaited<ReturnType<typeof startVault>>;
const workspaces: Workspace[] = [];
beforeAll(async () => {
  if (lacks('vault')) return;
  vault = await startVault();
  const shop = { pw: PASSWORD, ca: PEM, workers: 4, on: true, hosts: 'mq1:5672,mq2:5672', id: 'a"b', pin: 12345678 };
  await vault.put('shop', { ...shop, licence: 'deadbeef', blob: base64([0, 0x7f, 0xff]), file: 'zone: a\nsize: 2\n' });
  await vault.put('digits', DIGITS);
});
afterAll(async () => {
  for (const workspace of workspaces) workspace.remove();
  await vault?.stop();
});

/** A repository with the chart `app`, and the ways to render it. */
function app(files: object, helm = 'helm') {
  const workspace = new Workspace({ helm, env: vault.env }).chart('app', files);
  workspaces.push(workspace);
  const stores = { vault: { type: 'vault', address: vault.address, auth: { method: 'token', token: vault.token } } };
  return {
    workspace,
    stores,
    render: (...flags: string[]) => workspace.objects(['render', 'app', ...flags]),
    failure: (...flags: string[]) => workspace.failure(['render', 'app', ...flags]),
    generate: (parameters: object) =>
      workspace.objects(['plugin', 'generate'], asArgoCd(workspace, 'app', parameters, { settings: { stores } })),
  };
}

let stored = 0;
/** Stores `data` as a new secret, and returns values that refer to each of its keys. */
async function referTo(data: Record<string, unknown>) {
  const name = `case-${stored++}`;
  await vault.put(name, data);
  return Object.fromEntries(Object.keys(data).map((key) => [key, `ref+vault://kv/${name}#/${key}`]));
}

const numbered = (texts: string[]) => Object.fromEntries(texts.map((text, index) => [`k${index}`, text]));

for (const helm of ['helm', 'helm3']) {
  describe.skipIf(lacks(helm, 'vault'))(`references in values, with ${helm}`, () => {
    it('resolves them in every kind of values, with their types', async () => {
      const { workspace, generate } = app(
        {
          'values.yaml': `own: ${ref('pw')}\ndigits: ref+vault://kv/digits\nnote: pool of <path:kv/data/shop#workers>\n`,
          'dump.yaml': DUMP,
          'blob.yaml': manifest('Secret', 'blob', 'data', 'blob: {{ .Values.blob | b64enc }}'),
        },
        helm,
      );
      workspace.write({ 'app/prod.yaml': { queue: ref('hosts'), ports: [1, 2], tags: ['a', 'b', 'c', 'd'] } });
      const objects = await generate({
        valueFiles: [ref('file'), 'prod.yaml'],
        values: `zone: b\nenv: [{ name: CA, value: "${ref('ca')}" }]`,
        parameters: {
          replicas: ref('workers'),
          enabled: ref('on'),
          'ports[1]': ref('workers'),
          'env[1].name': 'PW',
          'env[1].value': ref('pw'),
          whole: 'ref+vault://kv/digits',
          tags: `{x,<path:kv/data/shop#hosts>,${ref('workers')}}`,
          url: `a\\,b,${ref('id')}+/c`,
          blob: `${ref('blob')}?decode=base64`,
          spare: `${UNREADABLE}?default=none`,
          zone: `${UNREADABLE}?optional=true`,
        },
        stringParameters: { pin: ref('pin') },
      });
      expect(dumped(objects, 'app')).toEqual({
        own: PASSWORD,
        digits: DIGITS,
        whole: DIGITS,
        note: 'pool of 4',
        queue: 'mq1:5672,mq2:5672',
        zone: 'b',
        size: 2,
        replicas: 4,
        enabled: true,
        ports: [1, 4],
        env: [
          { name: 'CA', value: PEM },
          { name: 'PW', value: PASSWORD },
        ],
        tags: ['x', 'mq1:5672,mq2:5672', 4],
        url: 'a,b,a"b/c',
        blob: expect.any(String),
        spare: 'none',
        pin: '12345678',
      });
      expect(find(objects, 'Secret', 'blob').data.blob).toBe(base64([0, 0x7f, 0xff]));
    });

    it('resolves them in subcharts, packed or not, and reads none that every alias overrides', async () => {
      const dependencies = [
        { name: 'db', version: '1.0.0' },
        { name: 'db', version: '1.0.0', alias: 'replica' },
        { name: 'cache', version: '1.0.0', alias: 'sessions' },
      ];
      const values = { db: { pw: 'given' }, sessions: { old: 'new' }, global: { key: 'top' } };
      const { workspace, render } = app(
        { 'Chart.yaml': chartYaml('app', { dependencies }), 'values.yaml': values },
        helm,
      );
      workspace.chart('app/charts/db', {
        'values.yaml': { pw: ref('pw'), global: { key: UNREADABLE } },
        'dump.yaml': DUMP,
      });
      workspace.chart('cache', { 'values.yaml': { ca: ref('ca'), old: UNREADABLE }, 'dump.yaml': DUMP });
      await workspace.run('helm', ['package', 'cache', '-d', 'app/charts']);

      const objects = await render();
      expect(dumped(objects, 'db')).toEqual({ pw: 'given', global: { key: 'top' } });
      expect(dumped(objects, 'replica').pw).toBe(PASSWORD);
      expect(dumped(objects, 'sessions')).toMatchObject({ ca: PEM, old: 'new' });
    });

    it('carries any string from Vault to a Secret byte for byte', async () => {
      const pieces = [
        ref('pw'),
        '<path:kv/data/shop#pw>',
        base64(ref('pw')),
        '{{ fail "x" }}',
        '\n---\n',
        ' #',
        ': ',
        'yes',
        '0123',
      ];
      const piece = fc.oneof(
        fc.constantFrom(...pieces, ...'\\"\'\n\r\t ,&*!|>%@`{}$[]\0\x7f\x85\u2028\ufeff'),
        fc.string({ unit: 'binary', maxLength: 6 }),
        fc.string({ maxLength: 6 }),
      );
      const text = fc.array(piece, { maxLength: 5 }).map((parts) => parts.join(''));
      const each = (line: string) => `{{- range $key, $text := .Values.texts }}\n  ${line}\n  {{- end }}`;
      const { workspace, render } = app(
        {
          'encoded.yaml': manifest('Secret', 'encoded', 'data', each('{{ $key }}: {{ b64enc $text | quote }}')),
          'quoted.yaml': manifest('Secret', 'quoted', 'stringData', each('{{ $key }}: {{ quote $text }}')),
          'yaml.yaml': `${manifest('Secret', 'yaml', 'stringData', '{{- toYaml .Values.printable | nindent 2 }}')}type: Opaque\n`,
        },
        helm,
      );
      // Helm's toYaml itself loses control characters, odd line breaks and white space around a block.
      const survivesToYaml = (value: string) => !/[^\n -~\xa1-\u2027]|^\s.*\n|^\n/s.test(value);

      const property = fc.asyncProperty(fc.array(text, { minLength: 150, maxLength: 150 }), async (texts) => {
        const [all, printable] = [numbered(texts), numbered(texts.filter(survivesToYaml))];
        workspace.write({ 'texts.json': { texts: await referTo(all), printable: await referTo(printable) } });
        const objects = await render('-f', 'texts.json');
        expect(valuesOf(objects, 'encoded')).toEqual(all);
        expect(valuesOf(objects, 'quoted')).toEqual(all);
        expect(valuesOf(objects, 'yaml')).toEqual(printable);
      });
      await fc.assert(property, {
        seed: helm === 'helm' ? 4 : 3,
        numRuns: Number(process.env.PROPERTY_RUNS ?? 2),
        endOnFailure: true,
      });
    });
  });
}

describe.skipIf(lacks('helm', 'vault'))('what a chart does with a value', () => {
  it('is done to the real one: indenting, JSON, the schema, encoding and checksums', async () => {
    const { rotated } = await referTo({ rotated: 'first' });
    const { render } = app({
      'values.yaml': {
        ca: ref('ca'),
        site: { id: ref('id') },
        licence: ref('licence'),
        pw: rotated,
        n: ref('workers'),
      },
      'values.schema.json': { properties: { licence: { pattern: '^[a-f0-9]{8}$' } } },
      'out.yaml': secret(
        'ca: |{{ .Values.ca | nindent 4 }}',
        'config: |\n    tls:\n      ca: |{{ .Values.ca | nindent 10 }}',
        'site: {{ toJson .Values.site | quote }}',
        'sum: {{ sha256sum .Values.pw | trunc 8 | quote }}',
        'port: {{ .Values.n }}',
        'help: "sort <in >out"',
      ),
    });
    const objects = await render();
    const { config, ...rest } = valuesOf(objects);
    expect(parseObjects(config)).toEqual([{ tls: { ca: PEM } }]);
    expect(rest).toEqual({ ca: PEM, site: '{"id":"a\\"b"}', sum: 'a7937b64', port: '4', help: 'sort <in >out' });
    expect(objects[0]).not.toHaveProperty('stringData');

    await vault.put(`case-${stored - 1}`, { rotated: 'second' });
    expect(valuesOf(await render()).sum).toBe('16367aac');
  });

  it('is done to the reference with --resolve after, which suits a chart that does not quote', async () => {
    const { render } = app({
      'values.yaml': await referTo({ pw: '*a: b #c' }),
      'out.yaml': `${secret('plain: {{ .Values.pw }}')}data:\n  encoded: {{ b64enc .Values.pw }}\n`,
    });
    expect(valuesOf(await render('--resolve', 'after'))).toEqual({ plain: '*a: b #c', encoded: '*a: b #c' });
  });

  it('fails when a chart cuts a reference that is resolved after Helm', async () => {
    const { failure } = app({ 'values.yaml': { pw: ref('pw') }, 'out.yaml': secret('pw: {{ upper .Values.pw }}') });
    expect(await failure('--resolve', 'after')).toContain('looks like a reference');
  });

  it('reads no reference that something stronger replaces', async () => {
    const defaults = { a: UNREADABLE, b: UNREADABLE, c: { d: UNREADABLE }, e: [UNREADABLE], f: UNREADABLE };
    const { workspace, render } = app({ 'values.yaml': defaults, 'dump.yaml': DUMP });
    workspace.write({ 'one.yaml': { a: ref('id'), c: null, g: [UNREADABLE, ref('id')] }, text: 'file' });
    const flags = ['--set', `b=${UNREADABLE}`, '--set', 'b=set,e[0]=item,g[0]=item', '--set-file', 'f=text'];
    expect(dumped(await render('-f', 'one.yaml', ...flags))).toEqual({
      a: 'a"b',
      b: 'set',
      e: ['item'],
      f: 'file',
      g: ['item', 'a"b'],
    });
  });

  it('reports every faulty reference at once, with its place', async () => {
    const { failure } = app({
      'values.yaml': { db: { pw: ref('licnce') }, blob: `${ref('blob')}?decode=base64` },
      'dump.yaml': DUMP,
    });
    const message = await failure('--set', `x=${UNREADABLE}`);
    expect(message).toContain(`values.yaml > db.pw > ${ref('licnce')}`);
    expect(message).toContain('licence');
    expect(message).toContain(`the parameter x > ${UNREADABLE}`);
    expect(await failure('--set', 'db.pw=x')).toMatch(/binary.*\n.*values.yaml > blob/);
  });

  it('refuses a stored number that Helm would print with an exponent', async () => {
    const { failure } = app({
      'values.yaml': { pin: ref('pin') },
      'out.yaml': manifest('Secret', 'out', 'data', 'pin: {{ toString .Values.pin | b64enc }}'),
    });
    const message = await failure();
    expect(message).toContain('Store it as text');
    expect(message).not.toContain('2345678');
  });

  it("keeps stored text that looks like a reference as data, beside the chart's own references", async () => {
    const data = {
      vals: ref('pw'),
      avp: '<path:kv/data/shop#pw>',
      wrapped: base64(ref('pw')),
      cut: 'ref+vault://',
      head: 'ref+vault',
      tail: '//kv/shop#/pw',
    };
    const { render } = app({
      'values.yaml': await referTo(data),
      'out.yaml': secret(
        '{{- toYaml .Values | nindent 2 }}',
        `own: ${ref('id')}`,
        `mixed: "${ref('id')} {{ .Values.vals }}"`,
        'joined: {{ .Values.head }}:{{ .Values.tail }}',
      ),
    });
    expect(valuesOf(await render())).toEqual({ ...data, own: 'a"b', mixed: `a"b ${ref('pw')}`, joined: ref('pw') });
  });

  it('leaves the references of a child Application for the child', async () => {
    const child = `apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: child\nspec:\n  source:\n    helm:
      valuesObject: {{ toJson .Values.child }}\n      values: {{ toYaml .Values.child | quote }}\n`;
    const values = { child: { pw: UNREADABLE, avp: '<path:kv/data/nowhere#x>' }, own: ref('id') };
    const objects = await app({
      'values.yaml': values,
      'child.yaml': child,
      'out.yaml': secret('own: {{ upper .Values.own | quote }}'),
    }).render();
    const { helm } = find(objects, 'Application').spec.source;
    expect(helm.valuesObject).toEqual(values.child);
    expect(parseObjects(helm.values)).toEqual([values.child]);
    expect(valuesOf(objects)).toEqual({ own: 'A"B' });
  });

  it('refuses a secret outside a Secret where the settings say so', async () => {
    const { workspace, stores } = app({
      'values.yaml': { pw: ref('pw') },
      'out.yaml': manifest('ConfigMap', 'open', 'data', 'url: {{ print "u:" .Values.pw | b64enc }}'),
    });
    const env = withSettings(workspace, { stores, tenancy: { mode: 'single', secretsIn: 'secrets' } });
    expect(await workspace.failure(['render', 'app'], { env })).toContain(`ConfigMap/open > data.url > ${ref('pw')}`);
  });
});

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

describe.skipIf(lacks('kustomize', 'vault'))('references in a kustomization', () => {
  it('resolves them in generators, overlays and components', async () => {
    const { workspace } = app({});
    const long = `${ref('ca')}?default=${'x'.repeat(80)}`;
    workspace.write({
      'base/kustomization.yaml': {
        resources: ['pod.yaml'],
        secretGenerator: [
          { name: 'db', literals: [`pw=${ref('pw')}`, `ca=${long}`], envs: ['db.env'], files: ['app.ini'] },
        ],
        configMapGenerator: [{ name: 'tuning', literals: [`workers=${ref('workers')}`] }],
      },
      'base/db.env': 'ID=<path:kv/data/shop#id>\n',
      'base/app.ini': `[queue]\nhosts = ${ref('hosts')}\n`,
      'base/pod.yaml': manifest('Pod', 'shop', 'spec', 'volumes: [{ name: db, secret: { secretName: db } }]'),
      'licence/kustomization.yaml': {
        kind: 'Component',
        secretGenerator: [{ name: 'db', behavior: 'merge', literals: [`licence=${ref('licence')}`] }],
      },
      'prod/kustomization.yaml': {
        resources: ['../base'],
        components: ['../licence'],
        namePrefix: 'prod-',
        patches: [
          { target: { kind: 'Pod' }, patch: `- { op: add, path: /spec/priority, value: "${ref('workers')}" }` },
        ],
      },
    });
    const objects = await workspace.objects(['render', 'prod']);
    const db = find(objects, 'Secret');
    expect(secretValues(db)).toEqual({
      pw: PASSWORD,
      ca: PEM,
      ID: 'a"b',
      licence: 'deadbeef',
      'app.ini': '[queue]\nhosts = mq1:5672,mq2:5672\n',
    });
    expect(find(objects, 'ConfigMap').data).toEqual({ workers: '4' });
    expect(find(objects, 'Pod', 'prod-shop').spec).toEqual({
      priority: 4,
      volumes: [{ name: 'db', secret: { secretName: db.metadata.name } }],
    });
  });
});

describe.skipIf(lacks('helm', 'vault'))('examples/helm-vault', () => {
  it('gives the same objects on the command line and through its Application', async () => {
    await vault.put('shop/db', { username: 'shop', password: 'p@ss #1' });
    const { workspace, stores } = app({});
    cpSync(join(ROOT, 'examples/helm-vault'), join(workspace.repo, 'examples/helm-vault'), { recursive: true });
    const [{ spec }] = parseObjects(readFileSync(join(ROOT, 'examples/helm-vault/application.yaml'), 'utf8'));

    const env = { ARGOCD_APP_PARAMETERS: JSON.stringify(spec.source.plugin.parameters) };
    const objects = await workspace.objects(
      ['plugin', 'generate'],
      asArgoCd(workspace, spec.source.path, {}, { settings: { stores }, env }),
    );
    expect(valuesOf(objects, 'shop-db')).toEqual({
      password: 'p@ss #1',
      url: 'postgres://shop:p%40ss%20%231@db.prod:5432/shop',
    });
    const flags = ['--app', 'shop', '-f', `${spec.source.path}/prod.yaml`];
    expect(await workspace.objects(['render', spec.source.path, ...flags])).toEqual(objects);
  });
});
