import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { isNode, isPair, LineCounter, parseDocument, stringify } from 'yaml';
import { application, indent } from '../../../test/support/doctor.js';
import { SEED } from '../../../test/support/fuzz.js';
import { formatPath, scalars } from '../../lib/yaml/value.ts';
import { addFile, findSetup } from './find.ts';
import { emptySetup } from './setup.ts';
import { YamlText } from './yaml-node.ts';

const APP = application('source: { path: shop }');
const PLUGIN = 'kind: ConfigManagementPlugin\nmetadata: { name: avp }\nspec:\n  version: v1\n  generate: {}\n';
const read = (text: string) => addFile(emptySetup(), 'file.yaml', text);

it.each([
  ['a second document', `# empty\n---\n---\nkind: Secret\napiVersion: v1\n---\n${APP}`, 'spec', 14],
  ['a List', `apiVersion: v1\nkind: List\nitems:\n-\n${indent(APP, 2)}`, 'items[0].spec', 12],
  [
    'an ApplicationSet',
    'kind: ApplicationSet\nmetadata: { name: shop }\nspec:\n  template:\n    spec:\n      source: { path: "{{ .path }}" }',
    'spec.template.spec',
    6,
  ],
  ['argocd-apps, as a map', 'applications:\n  gone: null\n  shop:\n    source: { path: a }', 'applications.shop', 4],
  ['argocd-apps, as a list', 'applications:\n- name: shop\n  sources:\n  - path: a', 'applications[0]', 4],
  [
    'argocd-apps, as a dependency',
    'argocd-apps:\n  applicationsets:\n    shop:\n      template:\n        spec:\n          source: { path: a }',
    'argocd-apps.applicationsets.shop.template.spec',
    6,
  ],
  [
    'the old argo-cd chart',
    'server:\n  additionalApplications:\n  - name: shop\n    source: { path: a }',
    'server.additionalApplications[0]',
    4,
  ],
  ['extraObjects', `extraObjects:\n-\n${indent(APP, 2)}`, 'extraObjects[0].spec', 10],
  ['extraObjects, as text', `extraObjects:\n- |\n${indent(APP, 2)}`, 'spec', 10],
  ['JSON', JSON.stringify(parseDocument(APP).toJS(), null, 2), 'spec', 13],
])('finds an Application in %s', (_, text, path, line) => {
  const { applications } = read(text);
  expect(applications.map(({ name, spec, sources }) => [name, formatPath(spec.path), sources[0]?.line])).toEqual([
    ['shop', path, line],
  ]);
});

it('leaves the Applications of other products, and lists that only share a name', () => {
  expect(read(APP.replace('argoproj.io/v1alpha1', 'app.k8s.io/v1beta1')).applications).toEqual([]);
  expect(read('applications:\n- name: shop\n  source: git').applications).toEqual([]);
});

it.each([
  ['its own file', PLUGIN, 'avp-v1', 5],
  ['a ConfigMap', `apiVersion: v1\nkind: ConfigMap\ndata:\n  avp.yaml: |\n    ---\n${indent(PLUGIN, 4)}`, 'avp-v1', 10],
  ['chart values', 'configs:\n  cmp:\n    plugins:\n      avp:\n        generate: {}', 'avp', 5],
  [
    "the values of Argo CD's own Application",
    application(
      'source:\n  helm:\n    values: |\n      configs:\n        cmp:\n          plugins:\n            avp:\n              generate: {}',
    ),
    'avp',
    15,
  ],
])('finds a plugin in %s', (_, text, name, line) => {
  expect(read(text).plugins.map((plugin) => [plugin.name, plugin.spec.at('generate').line])).toEqual([[name, line]]);
});

it('gives every key the line that another parser gives it, in block and in flow style', () => {
  const key = fc.stringMatching(/^k[a-z :#-]{0,3}$/);
  const { tree } = fc.letrec((self) => ({
    tree: fc.dictionary(key, self('node'), { minKeys: 1, maxKeys: 3 }),
    node: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 1, '', 'a: b', 'a\nb\n', 'word '.repeat(30)),
      self('tree'),
      fc.array(self('node'), { maxLength: 3 }),
    ),
  }));
  fc.assert(
    fc.property(
      tree,
      fc.constantFrom('block', 'flow'),
      fc.constantFrom('', 'null'),
      (value, collectionStyle, nullStr) => {
        const text = stringify(value, { collectionStyle, nullStr: collectionStyle === 'flow' ? 'null' : nullStr });
        const lineCounter = new LineCounter();
        const theirs = parseDocument(text, { lineCounter });
        const [root] = new YamlText('file.yaml', text).documents;
        for (const [path] of scalars(value)) {
          if (typeof path.at(-1) !== 'string') continue;
          const pair = theirs
            .getIn(path.slice(0, -1), true)
            .items.find((it) => isPair(it) && it.key.value === path.at(-1));
          expect(root.at(...path).line).toBe(isNode(pair.key) && lineCounter.linePos(pair.key.range[0]).line);
        }
      },
    ),
    { seed: SEED, examples: [[{ k: { k: [[null], { k: null }] } }, 'block', '']] },
  );
});

it('follows aliases and merges to where the value is written', () => {
  const [root] = new YamlText('file.yaml', 'base: &base\n  a: 1\n  b: 1\nalias: *base\nmerged:\n  <<: *base\n  b: 2\n')
    .documents;
  const paths = [
    ['alias', 'b'],
    ['merged', 'a'],
    ['merged', 'b'],
    ['merged', 'absent'],
  ];
  expect(paths.map((path) => root.at(...path).line)).toEqual([3, 2, 7, 5]);
});

it('passes over what is not YAML or is a template, and reads each other file once', () => {
  const root = mkdtempSync(join(tmpdir(), 'purser-test-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const files = {
    'app.YML': Buffer.from(`\ufeff${APP.replaceAll('\n', '\r\n')}`, 'utf16le'),
    'bare.yaml': APP.replace('name: shop', 'name: {{ .Values.name }}'),
    'binary.yaml': Buffer.from([0xff, 0xd8, 0xff, 0, 1]),
    'broken.yaml': 'a: [hunter2',
    'chart/Chart.yaml': 'name: chart',
    'chart/templates/quoted.yaml': APP.replace('name: shop', 'name: "{{ .Values.name }}"'),
    'node_modules/app.yaml': APP,
    'notes.md': APP,
    'range.yaml': `{{- range .Values.apps }}\n${APP}{{- end }}`,
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  for (const [name, target] of Object.entries({ 'link.yaml': 'app.YML', loop: '.', 'nowhere.yaml': 'absent' })) {
    symlinkSync(target, join(root, name));
  }

  const { applications, passedOver } = findSetup([root, join(root, 'app.YML')]);
  expect(applications.map(({ spec }) => [relative(root, spec.file), spec.line])).toEqual([['app.YML', 5]]);
  expect(Object.fromEntries(passedOver.map(({ file, reason }) => [relative(root, file), reason]))).toEqual({
    'bare.yaml': 'helm-template',
    'binary.yaml': 'not-yaml',
    'broken.yaml': 'not-yaml',
    'chart/templates/quoted.yaml': 'helm-template',
    'notes.md': 'not-yaml',
    'nowhere.yaml': 'unreadable',
    'range.yaml': 'helm-template',
  });
  expect(JSON.stringify(passedOver)).not.toContain('hunter2');
});

it.each([
  [APP.replace('name: shop', 'name: {{name}}'), 'a {{...}} has no quotes'],
  [
    application('source:\n  helm:\n    values: |\n      a: {{ .Release.Name }}\n   parameters: []'),
    'invalid YAML at line 12',
  ],
])('says why an Application that only looks like a Helm template is not checked: %#', (text, mistake) => {
  expect(read(text).passedOver[0]?.detail).toContain(mistake);
});

it('sets apart a plugin in argocd-cm, which Argo CD no longer runs', () => {
  const setup = read('configs:\n  cm:\n    configManagementPlugins: |\n      - name: avp\n        generate: {}');
  expect([setup.plugins, setup.unsupportedPlugins.map((it) => [it.text('name'), it.line])]).toEqual([[], [['avp', 4]]]);
});
