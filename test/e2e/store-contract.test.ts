// What every store must do. A new store adds its entry to STORES.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { awsEnv, startAws } from '../support/aws.js';
import { startKubernetes } from '../support/kubernetes.js';
import { startRelay } from '../support/relay.js';
import { newSopsKey } from '../support/sops.js';
import { lacks, ROOT } from '../support/tools.js';
import { codesIn, refused, resolved } from '../support/values.js';
import { startVault } from '../support/vault.js';
import { base64, execute, Workspace } from '../support/workspace.js';

type Variables = Record<string, string>;
interface Subject {
  /** The reference to a secret, without a key. */
  address: (name: string) => string;
  put: (name: string, data: object) => unknown;
  env: Variables;
  /** An identity that may not read. */
  denied: Variables;
  /** The store when it is out of order. A file has no such state. */
  unavailable?: Variables;
  /** Runs `render`, and counts how often it reads `name`. */
  countReads: (name: string, render: () => Promise<void>) => Promise<number>;
  stop?: () => Promise<unknown>;
}

const outage = () => startRelay('http://127.0.0.1', () => [503]);
const counting =
  (paths: () => string[]): Subject['countReads'] =>
  async (name, render) => {
    const before = paths().length;
    await render();
    return paths()
      .slice(before)
      .filter((path) => path.endsWith(`/${name}`) && !path.startsWith('sys/')).length;
  };

const onAws = (scheme: string, write: 'putSecret' | 'putParameter') => ({
  needs: ['moto'],
  isTyped: true,
  async start(): Promise<Subject> {
    const denial = () => [400, { __type: 'AccessDeniedException' }];
    const [aws, denying, broken] = await Promise.all([startAws(), startRelay('http://127.0.0.1', denial), outage()]);
    return {
      address: (name) => `ref+${scheme}://contract/${name}`,
      put: (name, data) => aws[write](`contract/${name}`, JSON.stringify(data)),
      env: aws.env,
      // moto checks no permissions.
      denied: awsEnv(denying.url),
      unavailable: awsEnv(broken.url),
      countReads: counting(() => aws.requests.flatMap(({ input }) => input.SecretId ?? input.Names ?? [])),
      stop: () => Promise.all([aws.stop(), denying.stop(), broken.stop()]),
    };
  },
});

const STORES: Record<string, { needs: string[]; isTyped: boolean; start: (workspace: Workspace) => Promise<Subject> }> =
  {
    awssecrets: onAws('awssecrets', 'putSecret'),
    awsssm: onAws('awsssm', 'putParameter'),
    vault: {
      needs: ['vault'],
      isTyped: true,
      async start() {
        const [vault, broken] = await Promise.all([startVault(), outage()]);
        const { auth } = await vault.api('POST', 'auth/token/create', { policies: ['default'] });
        return {
          address: (name) => `ref+vault://kv/${name}`,
          put: vault.put,
          env: vault.env,
          denied: { VAULT_TOKEN: auth.client_token },
          unavailable: { VAULT_ADDR: broken.url },
          countReads: counting(vault.requests),
          stop: () => Promise.all([vault.stop(), broken.stop()]),
        };
      },
    },
    sops: {
      needs: ['sops', 'age-keygen'],
      isTyped: true,
      async start(workspace) {
        const sops = newSopsKey();
        return {
          address: (name) => `ref+sops://${name}.json`,
          put: (name, data) => sops.encrypt(workspace, `${name}.json`, data),
          env: { SOPS_AGE_KEY: sops.key },
          denied: { SOPS_AGE_KEY: newSopsKey().key },
          // A named pipe gives the file's text to one reader. A second one would wait for ever.
          async countReads(name, render) {
            const path = join(workspace.repo, `${name}.json`);
            const input = readFileSync(path);
            rmSync(path);
            await execute('mkfifo', [path]);
            const [writer] = await Promise.all([execute('tee', [path], { input }), render()]);
            return writer.status === 0 ? 1 : 0;
          },
        };
      },
    },
    kubernetes: {
      needs: ['kube-apiserver', 'etcd'],
      isTyped: false,
      async start(workspace) {
        const [cluster, broken] = await Promise.all([startKubernetes(), outage()]);
        const asAdmin = ({ headers }) => void Object.assign(headers, { authorization: `Bearer ${cluster.adminToken}` });
        const relay = await startRelay(cluster.server, asAdmin, { ca: readFileSync(cluster.caFile) });
        const through = (name: string, server: string): Variables => {
          const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
          workspace.write({ [`../${name}`]: { ...config, clusters: [{ name: 'test', cluster: { server } }] } });
          return { KUBECONFIG: join(workspace.base, name) };
        };
        await cluster.api('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'nobody' } });
        return {
          address: (name) => `ref+k8s://v1/Secret/default/${name}`,
          put: (name, stringData) =>
            cluster.api('POST', '/api/v1/namespaces/default/secrets', { metadata: { name }, stringData }),
          env: through('relayed', relay.url),
          denied: { KUBECONFIG: cluster.kubeconfigFor({ token: await cluster.tokenOf('default', 'nobody') }) },
          unavailable: through('broken', broken.url),
          countReads: counting(() => relay.seen.map(({ path }) => path)),
          stop: () => Promise.all([relay.stop(), broken.stop(), cluster.stop()]),
        };
      },
    },
  };

test('every store is under the contract', () => {
  const folders = readdirSync(join(ROOT, 'src/stores'), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(Object.keys(STORES).sort()).toEqual(folders.map(({ name }) => name).sort());
});

for (const [id, { needs, isTyped, start }] of Object.entries(STORES)) {
  describe.skipIf(lacks(...needs))(id, () => {
    const SHOP = { password: 'hunter2', digits: '0123', empty: '', json: '{"port":5432}' };
    let workspace: Workspace;
    let store: Subject;
    const at = (name: string, rest = ''): string => store.address(name) + rest;

    beforeAll(async () => {
      workspace = new Workspace();
      store = await start(workspace);
      Object.assign(workspace.env, store.env);
      await store.put('shop', SHOP);
    });
    afterAll(async () => {
      await store?.stop?.();
      workspace?.remove();
    });

    test('gives a key, a key inside stored JSON, and a whole secret', async () => {
      const spec = ['#/password', '#/digits', '?default=x#/empty', '#/json/port', ''].map((rest) => at('shop', rest));
      expect(await resolved(workspace, spec)).toEqual(['hunter2', '0123', '', 5432, SHOP]);
    });

    test.runIf(isTyped)('keeps types', async () => {
      const data = { number: 4, float: 0.5, flag: false, list: [1, 'a'], map: { a: { b: true } } };
      await store.put('typed', data);
      expect(
        await resolved(
          workspace,
          Object.keys(data).map((key) => at('typed', `#/${key}`)),
        ),
      ).toEqual(Object.values(data));
    });

    test('gives any text byte for byte', async () => {
      const texts = [
        ...fc.sample(fc.string({ unit: 'binary' }), { seed: 6, numRuns: 100 }),
        ' a\r\n\n',
        '\ufeffa',
        at('shop'),
      ];
      await store.put('texts', Object.fromEntries(texts.map((text, index) => [`k${index}`, text])));
      const spec = texts.map((_, index) => [at('texts', `#/k${index}`), at('texts', `?encode=base64#/k${index}`)]);
      expect(await resolved(workspace, spec)).toEqual(texts.map((text) => [text, base64(text)]));
    });

    test('says that a secret or a key is absent, and names the nearest key', async () => {
      const message = await refused(workspace, [at('none', '#/a'), at('shop', '#/pasword')]);
      expect(codesIn(message)).toEqual(['absent', 'absent']);
      expect(message).toContain('Did you mean "password"?');
      expect(message).not.toContain('hunter2');
    });

    test('lets default and optional stand in for what is absent', async () => {
      const spec = {
        a: at('none', '?default=1#/a'),
        b: at('shop', '?default=2#/b'),
        c: at('none', '?optional=true#/a'),
      };
      expect(await resolved(workspace, spec)).toEqual({ a: '1', b: '2' });
    });

    test('never takes a denial or an outage for absence', async () => {
      const spec = [at('shop', '?default=x#/password'), at('shop', '?optional=true#/password')];
      for (const code of ['denied', 'unavailable'] as const) {
        if (store[code]) expect(codesIn(await refused(workspace, spec, store[code]))).toEqual([code, code]);
      }
    });

    test('refuses a parameter that chooses an address', async () => {
      expect(await refused(workspace, [at('shop', '?address=elsewhere#/password')])).toContain(
        '"address" is not allowed',
      );
    });

    test('reads a secret once, however often it is referred to', async () => {
      await store.put('popular', { a: '1', b: '2' });
      const spec = Array(20).fill([at('popular', '#/a'), at('popular', '#/b')]);
      const render = async () => expect(await resolved(workspace, spec)).toEqual(Array(20).fill(['1', '2']));
      expect(await store.countReads('popular', render)).toBe(1);
    });
  });
}
