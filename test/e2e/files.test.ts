// Plain files as input.
import { readFileSync, symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { lacks, ROOT } from '../support/tools.js';
import { codesIn } from '../support/values.js';
import { execute, find, parseObjects, secretValues, Workspace } from '../support/workspace.js';

const quickstart = (name: string): string => readFileSync(join(ROOT, 'examples/quickstart', name), 'utf8');
const MAP = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n';
let workspace: Workspace;

beforeEach(() => {
  workspace = new Workspace({ env: { SOPS_AGE_KEY: quickstart('throwaway-key.txt') } });
});
afterEach(() => workspace.remove());

test('npm start renders the quickstart with nothing but Node', async () => {
  const { start } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).scripts;
  const { stdout } = await execute('sh', ['-c', start], { cwd: ROOT, env: { ...workspace.env, SOPS_AGE_KEY: '' } });
  const objects = parseObjects(stdout);
  expect(secretValues(find(objects, 'Secret'))).toEqual({
    password: 'correct horse battery staple',
    address: 'shop@db.shop.svc:5432',
  });
  expect(find(objects, 'Service').spec.ports).toEqual([{ port: 5432 }]);
});

test('files as people save them give the same objects as a clean one', async () => {
  const text = `${quickstart('shop.yaml')}---\n${MAP}data:\n  a: |\n    é\n\n    b\n`;
  const windows = text.replaceAll('\n', '\r\n');
  const variants = {
    'bom.yaml': `\ufeff${text}`,
    'crlf.yaml': windows,
    'empty-documents.yaml': `---\n# Nothing\n---\n${text}--- \n\n---\nnull\n...\n`,
    'joined.yaml': text.replaceAll('---\n', '---\n\ufeff'),
    'no-last-newline.yaml': text.trimEnd(),
    'UPPER.YML': text,
    'utf16be.yaml': Buffer.from(`\ufeff${windows}`, 'utf16le').swap16(),
    'nested/utf16le.yaml': Buffer.from(`\ufeff${windows}`, 'utf16le'),
  };
  workspace.write({ 'secrets.enc.yaml': quickstart('secrets.enc.yaml'), 'clean.yaml': text });
  const clean = await workspace.objects(['render']);
  expect(clean).toHaveLength(3);
  expect(await workspace.write(variants).objects(['render'])).toEqual(Array(9).fill(clean).flat());
});

test('a document without references is printed as it was written', async () => {
  const text = `# Note\n${MAP}spec: {mode: 0644, on: yes, big: 123456789012345678901234567890}\n`;
  expect((await workspace.purser(['render', '-'], { input: text })).stdout).toBe(`${text}---\n`);
});

test('empty files give no output, but no files or no input is an error', async () => {
  workspace.write({ 'empty/a.yaml': '', 'empty/b.yaml': '---\n# Nothing\n', 'other/README.md': 'Text' });
  expect(await workspace.purser(['render', 'empty'])).toMatchObject({ status: 0, stdout: '' });
  for (const path of ['other', 'missing', '-']) expect(await workspace.failure(['render', path])).toContain('prune');
});

test('a file that is no manifest is passed over with a notice, and a nested chart is refused', async () => {
  workspace.write({ 'a.yaml': MAP, 'settings.json': { debug: true } });
  expect(await workspace.purser(['render'])).toMatchObject({
    stdout: `${MAP}---\n`,
    stderr: expect.stringContaining('settings.json'),
  });
  expect(await workspace.write({ 'shop/Chart.yaml': 'name: shop\n' }).failure(['render'])).toContain(
    'purser render shop',
  );
});

test('every broken file is named with its line, and none is quoted', async () => {
  workspace.write({
    'alias.yaml': `${MAP}data:\n  a: *hunter2\n`,
    'kindless.yaml': `${MAP}---\napiVersion: v1\ndata: hunter2\n`,
    'latin1.yaml': Buffer.from(`${MAP}data: hunter2é\n`, 'latin1'),
    'tab.yaml': `${MAP}data:\n\ta: hunter2\n  b: c\n`,
  });
  const message = await workspace.failure(['render']);
  const places = [...message.matchAll(/line (\d+).*\n {2}at: (.*)/g)].map(([, line, file]) => `${file}:${line}`);
  expect(places).toEqual(['alias.yaml:6', 'kindless.yaml:6', 'latin1.yaml:5', 'tab.yaml:6']);
  expect(message).not.toContain('hunter2');
});

test('a link is followed inside the repository, and refused if it leaves it or loops', async () => {
  workspace.write({ 'shared.yaml': MAP, '../outside.yaml': MAP, 'in/.keep': '', 'out/.keep': '', 'loop/.keep': '' });
  symlinkSync('../shared.yaml', join(workspace.repo, 'in/a.yaml'));
  symlinkSync('../../outside.yaml', join(workspace.repo, 'out/a.yaml'));
  symlinkSync('a.yaml', join(workspace.repo, 'loop/a.yaml'));
  expect(await workspace.objects(['render', 'in'])).toHaveLength(1);
  for (const path of ['out', 'out/a.yaml'])
    expect(codesIn(await workspace.failure(['render', path]))).toEqual(['outside-repository']);
  expect(await workspace.failure(['render', 'loop'])).toContain('cannot be followed');
});

test('a file past the size limit is refused', async () => {
  truncateSync(join(workspace.write({ 'a.yaml': MAP }).repo, 'a.yaml'), 129 * 2 ** 20);
  expect(await workspace.failure(['render'])).toContain('a.yaml is larger than 128 MiB');
});

test('folders of one name have their own generated values, from any working directory', async () => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' }, stringData: { a: 'ref+generated://a' } };
  workspace.write({ 'a/prod/s.json': secret, 'b/prod/s.json': secret, 'prod/s.json': secret });
  const first = await workspace.objects(['render', 'a/prod']);
  expect(await workspace.objects(['render', 'b/prod'])).not.toEqual(first);
  expect(await workspace.objects(['render'], { cwd: 'a/prod' })).toEqual(first);
  expect(await workspace.objects(['render', 'prod', '--app', 'a/prod'])).toEqual(first);
  expect(await workspace.objects(['render', 'prod'])).toEqual(
    await workspace.objects(['render', 'b/prod', '--app', 'prod']),
  );
});

test('generate takes a kustomization with a kind for a manifest, as AVP does, and hints name usable paths', async () => {
  const kustomization = { apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', resources: ['a.yaml'] };
  const options = { env: { AVP_TYPE: 'sops' } };
  workspace.write({ 'app/base/a.yaml': MAP, 'app/base/kustomization.yaml': kustomization });
  expect(await workspace.objects(['generate', 'app'], options)).toEqual([...parseObjects(MAP), kustomization]);
  expect(await workspace.failure(['render', 'app'])).toContain('purser render app/base');
  workspace.write({ 'app/base/kustomization.yaml': 'resources: [a.yaml]\n' });
  expect(await workspace.failure(['generate', 'app'], options)).toMatch(
    /base\/kustomization.yaml\n.*kustomize build app\/base`/,
  );
});

test.skipIf(lacks('kustomize'))('the plugin, run by hand in an overlay, asks for the source path', async () => {
  workspace.write({
    'base/a.yaml': MAP,
    'base/kustomization.yaml': { resources: ['a.yaml'] },
    'prod/kustomization.yaml': { resources: ['../base'] },
    'settings.yaml': { tenancy: { mode: 'single' } },
  });
  const args = ['plugin', 'generate', '--config', '../settings.yaml'];
  expect(await workspace.failure(args, { cwd: 'prod' })).toContain('set ARGOCD_APP_SOURCE_PATH');
  expect(await workspace.objects(args, { cwd: 'prod', env: { ARGOCD_APP_SOURCE_PATH: 'prod' } })).toHaveLength(1);
});

test('a packed chart is named as an archive', async () => {
  workspace.write({ 'shop-0.1.0.tgz': gzipSync(MAP) });
  expect(await workspace.failure(['render', 'shop-0.1.0.tgz'])).toContain('tar -xzf');
});

test.skipIf(lacks('helm'))('a failed render still prints the notice that explains it', async () => {
  workspace.chart('shop', { 'a.yaml': '{{ required "no zone" (lookup "v1" "ConfigMap" "a" "cloud").data }}' });
  expect(await workspace.failure(['render', 'shop'])).toMatch(/^notice: .*pass --live.*no zone/s);
});
