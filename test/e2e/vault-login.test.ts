import { generateKeyPairSync, sign } from 'node:crypto';
import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { startRelay } from '../support/relay.js';
import { lacks } from '../support/tools.js';
import { codesIn, refused, resolved } from '../support/values.js';
import { startVault } from '../support/vault.js';
import { Workspace } from '../support/workspace.js';

const RED = ['<path:kv/data/red#pw>'];

describe.skipIf(lacks('vault'))('logging in to Vault', () => {
  let vault: Awaited<ReturnType<typeof startVault>>;
  let workspace: Workspace;
  let earlierRequests: number;
  let files = 0;

  const file = (content: unknown): string => join(workspace.write({ [`../${++files}`]: content }).base, String(files));
  const as = (auth: object, store = {}) => ({
    PURSER_CONFIG: file({ stores: { vault: { type: 'vault', address: vault.address, auth, ...store } } }),
  });
  const appRole = (name: string) => ({ method: 'approle', roleId: name, secretId: `${name}-secret` });
  const logins = (): number =>
    vault
      .requests()
      .slice(earlierRequests)
      .filter((path) => path.includes('/login')).length;
  const cacheFiles = (): string[] => {
    const folder = join(workspace.env.TMPDIR, `purser-${process.getuid()}/tokens`);
    return readdirSync(folder).map((name) => join(folder, name));
  };
  const relayed = async (intercept) => {
    const relay = await startRelay(vault.address, intercept);
    onTestFinished(async () => void (await relay.stop()));
    return relay;
  };

  beforeAll(async () => {
    vault = await startVault();
    await vault.api('POST', 'sys/auth/approle', { type: 'approle' });
    for (const name of ['red', 'blue']) {
      await vault.put(name, { pw: `${name}-pw` });
      await vault.policy(name, [`kv/data/${name}`]);
      await vault.api('POST', `auth/approle/role/${name}`, { token_policies: [name], role_id: name, token_ttl: '1h' });
      await vault.api('POST', `auth/approle/role/${name}/custom-secret-id`, { secret_id: `${name}-secret` });
    }
  });
  afterAll(() => vault?.stop());
  beforeEach(() => {
    workspace = new Workspace();
    earlierRequests = vault.requests().length;
  });
  afterEach(() => workspace.remove());

  test('with a token in a file, or in ~/.vault-token', async () => {
    const tokenFile = file(`${vault.token}\r\n`);
    expect(await resolved(workspace, RED, as({ method: 'tokenFile', tokenFile }))).toEqual(['red-pw']);
    workspace.write({ '../home/.vault-token': vault.token });
    expect(await resolved(workspace, RED, { VAULT_ADDR: vault.address })).toEqual(['red-pw']);
  });

  test('with a user name and a password, on a mount of its own', async () => {
    await vault.api('POST', 'sys/auth/staff/users', { type: 'userpass' });
    await vault.api('POST', 'auth/staff/users/users/ci', { password: ' p"w ', token_policies: ['red'] });
    const auth = { method: 'userpass', mount: 'staff/users', username: 'ci', passwordFile: file(' p"w \n') };
    expect(await resolved(workspace, RED, as(auth))).toEqual(['red-pw']);
  });

  test('with a JWT, once for all the JWTs of one subject', async () => {
    const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    await vault.api('POST', 'sys/auth/jwt', { type: 'jwt' });
    await vault.api('POST', 'auth/jwt/config', {
      jwt_validation_pubkeys: [publicKey.export({ type: 'spki', format: 'pem' })],
    });
    const role = { role_type: 'jwt', user_claim: 'sub', bound_subject: 'red', token_policies: ['red'] };
    await vault.api('POST', 'auth/jwt/role/red', role);
    const withJwt = (sub: string, lifetime: number) => {
      const claims = { sub, iat: Math.floor(Date.now() / 1000), exp: Math.floor(Date.now() / 1000) + lifetime };
      const body = [{ alg: 'ES256' }, claims]
        .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
        .join('.');
      const signature = sign('sha256', Buffer.from(body), { key: privateKey, dsaEncoding: 'ieee-p1363' });
      return as({ method: 'jwt', role: 'red', tokenFile: file(`${body}.${signature.toString('base64url')}\n`) });
    };
    for (const lifetime of [600, 700])
      expect(await resolved(workspace, RED, withJwt('red', lifetime))).toEqual(['red-pw']);
    expect(logins()).toBe(1);
    expect(await refused(workspace, RED, withJwt('blue', 600))).toContain(
      'denies the login at auth/jwt/login as the role red',
    );
  });

  test('with a GitHub token', async () => {
    const organization = { login: 'shop', id: 1 };
    const answers = { '/user': { login: 'ci', id: 2 }, '/user/orgs': [organization], '/user/teams': [] };
    const github = await relayed(({ path, headers }) =>
      headers.authorization === 'Bearer gh-token' ? [200, answers[path]] : [401],
    );
    await vault.api('POST', 'sys/auth/github', { type: 'github' });
    const config = { organization: 'shop', organization_id: 1, base_url: `${github.url}/`, token_policies: ['red'] };
    await vault.api('POST', 'auth/github/config', config);
    expect(await resolved(workspace, RED, as({ method: 'github', token: 'gh-token' }))).toEqual(['red-pw']);
  });

  test('wrong credentials are denied, are not shown, and get no cached token', async () => {
    await resolved(workspace, RED, as(appRole('red')));
    for (const auth of [
      { ...appRole('red'), secretId: 'hunter2' },
      { method: 'token', token: 'hunter2' },
    ]) {
      const message = await refused(workspace, RED, as(auth));
      expect(codesIn(message)).toEqual(['denied']);
      expect(message).not.toContain('hunter2');
    }
  });

  test('20 renders at once with a read-only HOME log in once for each identity, and keep tokens private', async () => {
    chmodSync(workspace.env.HOME, 0o500);
    const names = Array(10).fill(['red', 'blue']).flat();
    const results = await Promise.all(
      names.map((name) => resolved(workspace, `<path:kv/data/${name}#pw>`, as(appRole(name)))),
    );
    expect(results).toEqual(names.map((name) => `${name}-pw`));
    expect(logins()).toBe(2);
    expect(cacheFiles().map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
    expect(codesIn(await refused(workspace, RED, as(appRole('blue'))))).toEqual(['denied']);
    expect(logins()).toBe(2);
  });

  test('each namespace has its own login and token', async () => {
    const namespaces: string[] = [];
    const relay = await relayed(({ path, headers }) => {
      namespaces.push(`${headers['x-vault-namespace']} ${path.split('/').at(-1)}`);
      delete headers['x-vault-namespace'];
    });
    for (const namespace of ['org/a', 'org/b', 'org/a'])
      await resolved(workspace, RED, as(appRole('red'), { address: relay.url, namespace }));
    expect(namespaces).toEqual(['org/a login', 'org/a red', 'org/b login', 'org/b red', 'org/a red']);
  });

  test.each([
    ['says so', undefined],
    ['only denies it, as older ones do', [403, { errors: ['permission denied'] }]],
  ])('a token that is revoked during a render is replaced once, if the server %s', async (_name, answer) => {
    const relay = await relayed(async ({ headers }, count) => {
      if (count !== 3) return undefined;
      await vault.api('POST', 'auth/token/revoke', { token: headers['x-vault-token'] });
      return answer;
    });
    const env = as(appRole('red'), { address: relay.url });
    expect(await resolved(workspace, ['ref+vault://kv/red#/pw'], env)).toEqual(['red-pw']);
    await resolved(workspace, RED, env);
    expect(logins()).toBe(2);
  });

  test('an expired or damaged cache, or the lock of a dead process, costs one login', async () => {
    const env = as(appRole('red'));
    await resolved(workspace, RED, env);
    const [path] = cacheFiles();
    for (const content of [JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), usableUntil: 1 }), '{"tok']) {
      writeFileSync(path, content);
      writeFileSync(`${path}.lock`, String(2 ** 22 + 1));
      expect(await resolved(workspace, RED, env)).toEqual(['red-pw']);
    }
    expect(logins()).toBe(3);
  });

  test('without a place for the cache, a render still succeeds', async () => {
    expect(await resolved(workspace, RED, { ...as(appRole('red')), TMPDIR: file('not a folder') })).toEqual(['red-pw']);
  });
});
