import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { compileCatalog, KAPITAN, MOUNT, REVEAL, sourceTag, writeRef } from '../support/kapitan.js';
import { startRelay } from '../support/relay.js';
import { freePort } from '../support/servers.js';
import { lacks, ROOT, tool } from '../support/tools.js';
import { codesIn, failuresIn } from '../support/values.js';
import { startVault } from '../support/vault.js';
import { base64, parseObjects, secretValues, Workspace } from '../support/workspace.js';

const AWKWARD = {
  plain: 'hunter2',
  lines: ' first\r\n\tsecond \n\n',
  signs: `"'\\1 $& {{ a }} #: <b> é😀`,
  digits: '0123',
  word: 'no',
  tag: '?{vaultkv:t/app/plain}',
};

describe.skipIf(lacks('vault', 'openssl'))('Kapitan references', () => {
  let vault: Awaited<ReturnType<typeof startVault>>;
  let workspace: Workspace;
  let tlsAddress: string;
  let folders = 0;

  const put = (path: string, data: object) => vault.api('POST', `${MOUNT}/data/${path}`, { data });
  const ref = (path: string, parameters = {}, fields = {}): string =>
    writeRef(workspace, path, { VAULT_ADDR: vault.address, ...parameters }, fields);
  const object = (rest: object, kind = 'Sample') => ({ apiVersion: 'v1', kind, metadata: { name: 'a' }, ...rest });
  /** The options that run a command in a new instance's folder. */
  const instance = (files: object, env = {}) => {
    const cwd = `manifests/app${folders++}`;
    workspace.write(Object.fromEntries(Object.entries(files).map(([name, content]) => [`${cwd}/${name}`, content])));
    return { cwd, env };
  };
  const revealed = async (spec: unknown, env = {}) =>
    (await workspace.objects(REVEAL, instance({ 'a.yaml': object({ spec }) }, env)))[0].spec;
  const refused = (spec: unknown, env = {}) => workspace.failure(REVEAL, instance({ 'a.yaml': object({ spec }) }, env));

  beforeAll(async () => {
    workspace = new Workspace().write({ '../certs/README': 'Not a certificate' });
    const [cert, key] = [join(workspace.base, 'certs/vault.crt'), join(workspace.base, 'vault.key')];
    const request = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test'.split(' ');
    const rest = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
    execFileSync(tool('openssl'), ['req', ...request, ...rest], { stdio: 'pipe' });
    const address = `127.0.0.1:${await freePort()}`;
    tlsAddress = `https://${address}`;
    workspace.write({ '../vault.json': { listener: [{ tcp: { address, tls_cert_file: cert, tls_key_file: key } }] } });

    vault = await startVault([`-config=${join(workspace.base, 'vault.json')}`]);
    await vault.mountKv2(MOUNT);
    await put('t/app', { ...AWKWARD, encoded: base64('é\n'), number: 5432, empty: '', map: { a: 'hunter2' } });
    workspace.write({ '../home/.vault-token': vault.token });
    workspace.env.VAULT_ADDR = vault.address;
  });
  afterAll(async () => {
    await vault?.stop();
    workspace?.remove();
  });

  test.runIf(KAPITAN)('a catalog that Kapitan compiled gives the objects that Kapitan reveals', async () => {
    const tags = Object.keys(AWKWARD).map((key) => [key, sourceTag(`t/real/${key}`)]);
    const yaml = (kind: string, rest: string) => `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: a\n${rest}\n`;
    const plain = sourceTag('t/real/plain');
    await compileCatalog(workspace, vault, {
      'secret.yaml': yaml('Secret', `stringData:\n${tags.map(([key, tag]) => `  ${key}: ${tag}\n`).join('')}`),
      'nested/more.yml': [
        yaml('ConfigMap', `data:\n  url: a ${plain} and ${sourceTag('t/real/signs')} b\n  other: ref+vault://kv/a#/b`),
        yaml('CustomResourceDefinition', `spec:\n  - - ${plain}\n  - ${sourceTag('t/more/encoded', 'random|base64')}`),
        yaml('Service', 'spec: { ports: [{ port: 80 }] }'),
      ].join('---\n'),
      'dropped.json': JSON.stringify(object({}, 'Dropped')),
    });
    await put('t/real', AWKWARD);
    await put('t/more', { encoded: base64('é\n') });

    const options = { cwd: 'compiled/app' };
    expect(readFileSync(join(workspace.repo, options.cwd, 'secret.yaml'), 'utf8')).toMatch(/plain:[0-9a-f]{8}\}/);
    const theirs = await workspace.run(KAPITAN, REVEAL, options);
    expect(theirs).toMatchObject({ status: 0 });
    const byKind = (objects) => Object.fromEntries(objects.map((each) => [each.kind, each]));
    const own = byKind(await workspace.objects(REVEAL, options));
    expect(own).toEqual(byKind(parseObjects(theirs.stdout)));
    expect(own.Secret.stringData).toEqual(AWKWARD);
    expect(own.CustomResourceDefinition.spec).toEqual([['hunter2'], 'é\n']);
  });

  test("the example's plugin reveals the example's catalog", async () => {
    await put('t-acme/c-lab/mailer', { password: 'hunter2' });
    cpSync(join(ROOT, 'examples/kapitan'), workspace.repo, { recursive: true });
    const [plugin] = parseObjects(readFileSync(join(workspace.repo, 'plugin.yaml'), 'utf8'));
    const env = { ARGOCD_APP_NAME: 'mailer', ARGOCD_APP_SOURCE_PATH: 'manifests/mailer' };
    const [secret] = await workspace.objects(plugin.spec.generate.command.slice(1), { cwd: 'manifests/mailer', env });
    expect(secret.stringData).toEqual({ password: 'hunter2' });
  });

  test('values arrive as text, byte for byte, from one request for each secret', async () => {
    await vault.api('POST', 'secret/old', { key: 'from KV 1' });
    const before = vault.requests().length;
    const spec = {
      ...Object.fromEntries(Object.keys(AWKWARD).map((key) => [key, ref(`t/app/${key}`)])),
      joined: `{"a":"${ref('t/app/signs')}?{vaultkv:t/app/plain}"}`,
      encoded: ref('t/app/encoded', {}, { encoding: 'base64' }),
      number: ref('t/app/number'),
      old: ref('old/key', { engine: 'kv', mount: undefined }),
    };
    const joined = `{"a":"${AWKWARD.signs}hunter2"}`;
    expect(await revealed(spec)).toEqual({ ...AWKWARD, joined, encoded: 'é\n', number: '5432', old: 'from KV 1' });
    expect(vault.requests().slice(before).sort()).toEqual([`${MOUNT}/data/t/app`, 'secret/old']);
  });

  test('other syntaxes stay text, and a catalog without references needs no Vault', async () => {
    const spec = ['ref+vault://kv/a#/b', '<path:kv/data/a#b>', 'a?{b: c}', { 'ref+vault://kv/a#/b': { kept: 1 } }];
    expect(await revealed(spec, { VAULT_ADDR: '', HOME: workspace.base })).toEqual(spec);
  });

  test('every faulty reference is named, and no value', async () => {
    const faults = {
      [ref('t/app/plain').replace(/\w{8}\}/, '00000000}')]: "does not match the reference's hash",
      '?{vaultkv:t/none}': 'the ref file ../../refs/t/none does not exist',
      [ref('t/app/absent')]: 'no key "absent"',
      [ref('t/app/empty')]: 'is empty',
      [ref('t/app/map')]: 'is a map or a list',
      [ref('t/bad/type', {}, { type: 'gpg' })]: 'not of the type vaultkv',
      [ref('t/bad/data', {}, { data: 'x' }).replace(/:\w{8}\}/, '}')]: 'base64 of PATH:KEY',
      [ref('t/bad/engine', { engine: 'transit' })]: 'an engine other than',
      [ref('t/bad/mount', { mount: 'kv/../sys' })]: 'holds ".."',
      [ref('t/bad/namespace', { VAULT_NAMESPACE: 'other' })]: 'the Vault namespace "other"',
      '?{gpg:t/app/plain}': 'of the type "gpg"',
      '?{unknown:t/app/plain}': 'of the type "unknown"',
      '?{base64:aHVudGVyMg==:embedded}': 'of the type "base64"',
      '?{vaultkv:t/app/plain@a.b}': 'with a sub-variable',
      '?{vaultkv:t/app/plain||random:str}': 'with functions',
      '?{vaultkv:../outside}': 'does not stay inside',
      '?{vaultkv:t/app/plain': 'mistyped or encoded',
      [base64('?{vaultkv:t/app/plain}')]: 'mistyped or encoded',
    };
    const message = await refused(Object.keys(faults));
    const reports = failuresIn(message);
    expect(reports).toEqual(Object.values(faults).map((words) => expect.stringContaining(words)));
    expect(message).not.toMatch(/hunter2|aHVudGVyMg/);
  });

  test('the token goes only to an address that the operator allows', async () => {
    const other = await startRelay(vault.address);
    try {
      await put('t/far', { key: 'far' });
      const spec = [ref('t/far/key', { VAULT_ADDR: `${other.url}/` })];
      for (const env of [{}, { VAULT_ADDR: '' }]) expect(codesIn(await refused(spec, env))).toEqual(['policy']);
      expect(other.seen).toEqual([]);

      const store = (address: string) => ({ type: 'vault', address, auth: { method: 'token', token: vault.token } });
      workspace.write({ '../two.yaml': { stores: { vault: store(vault.address), far: store(other.url) } } });
      expect(await revealed(spec, { PURSER_CONFIG: join(workspace.base, 'two.yaml') })).toEqual(['far']);
      expect(other.seen).toHaveLength(1);
    } finally {
      await other.stop();
    }
  });

  test("TLS is verified against the operator's CA directory, whatever the ref file says", async () => {
    await put('t/tls', { key: 'secure' });
    const VAULT_CAPATH = join(workspace.base, 'certs');
    const spec = [ref('t/tls/key', { VAULT_ADDR: tlsAddress, VAULT_SKIP_VERIFY: 'true', VAULT_CAPATH })];
    expect(await refused(spec, { VAULT_ADDR: tlsAddress })).toContain('SELF_SIGNED');
    expect(await revealed(spec, { VAULT_ADDR: tlsAddress, VAULT_CAPATH })).toEqual(['secure']);
  });

  test('the token file is read anew for each render', async () => {
    const [spec, env] = [[ref('t/app/plain')], { HOME: join(workspace.base, 'agent') }];
    expect(await refused(spec, env)).toContain('agent/.vault-token (ENOENT)');
    workspace.write({ '../agent/.vault-token': 'expired' });
    expect(codesIn(await refused(spec, env))).toEqual(['denied']);
    workspace.write({ '../agent/.vault-token': `${vault.token}\n` });
    expect(await revealed(spec, env)).toEqual(['hunter2']);
  });

  test('neither a link nor --refs-path leads outside the repository', async () => {
    const tag = ref('t/app/plain');
    cpSync(join(workspace.repo, 'refs/t'), join(workspace.base, 'refs/t'), { recursive: true });
    symlinkSync(join(workspace.base, 'refs/t'), join(workspace.repo, 'refs/link'));
    expect(codesIn(await refused(['?{vaultkv:link/app/plain}']))).toEqual(['outside-repository']);
    const args = ['refs', '--reveal', '--refs-path', '../../../refs', '-f', '.'];
    const message = await workspace.failure(args, instance({ 'a.yaml': object({ spec: tag }) }));
    expect(codesIn(message)).toEqual(['outside-repository']);
  });

  test('a folder gives its YAML files, else its JSON files, and a placeholder folder nothing', async () => {
    const kinds = async (files: object) => (await workspace.objects(REVEAL, instance(files))).map(({ kind }) => kind);
    const json = { 'b.json': object({}, 'B'), 'README.md': 'Text' };
    expect(
      await kinds({ ...json, 'null.yaml': 'null\n...\n', 'empty.yaml': '', 'deep/a.yml': object({}, 'A') }),
    ).toEqual(['A']);
    expect(await kinds(json)).toEqual(['B']);
    expect(await kinds({ '.gitkeep': '' })).toEqual([]);
    expect(await workspace.failure(REVEAL, instance({ 'a.txt': 'Text' }))).toContain('no YAML or JSON');
    expect(await workspace.failure(['refs', '--reveal', '-f', 'missing'])).toContain('does not exist');
    expect(await workspace.purser(['refs', '--write', 'gpg:a'])).toMatchObject({ status: 2, stdout: '' });
  });

  test.skipIf(lacks('helm'))(
    "render resolves them in a chart's values and templates, beside other syntaxes",
    async () => {
      const stringData = {
        a: '{{ .Values.a | upper }}',
        b: ref('t/app/digits'),
        c: `ref+vault://${MOUNT}/t/app#/word`,
      };
      workspace.chart('chart', {
        'values.yaml': { a: ref('t/app/plain') },
        'secret.yaml': JSON.stringify(object({ stringData }, 'Secret')),
      });
      const [secret] = await workspace.objects(['render', 'chart']);
      expect(secretValues(secret)).toEqual({ a: 'HUNTER2', b: '0123', c: 'no' });
      expect(await workspace.failure(['render', 'chart', '--refs-path', 'other'])).toContain('other/t/app/plain');
    },
  );
});
