import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { effort } from '../support/effort.js';
import {
  applicationIn,
  argoCdEnv,
  configMapOf,
  errorCodes,
  exampleSettings,
  GENERATE,
  secretOf,
  settingsIn,
  startProjectCluster,
  trustCluster,
} from '../support/projects.js';
import { lacks, QUIET, tool } from '../support/tools.js';
import { startVault } from '../support/vault.js';
import { base64, parseObjects, secretValues, Workspace } from '../support/workspace.js';

const fromKubernetes = (project: string) => `ref+k8s://v1/Secret/${project}/db/password`;
const fromVault = (project: string) => `ref+vault://kv/${project}/db#/password`;
const both = (project: string) => secretOf({ k8s: fromKubernetes(project), vault: fromVault(project) });
const valuesOf = (project: string) => ({ k8s: `${project}-k8s-password`, vault: `${project}-vault-password` });
const ANY_VALUE = /(red|blue)-(k8s|vault)-password/;

describe.skipIf(lacks('kube-apiserver', 'etcd', 'kubectl', 'vault', 'helm', 'sops', 'age-keygen'))(
  'projects mode',
  () => {
    const workspace = new Workspace();
    let kube: Awaited<ReturnType<typeof startProjectCluster>>;
    let vault: Awaited<ReturnType<typeof startVault>>;
    const settings = exampleSettings();
    const app = (objects, env = {}, project = 'red') =>
      applicationIn(workspace, objects, { ...argoCdEnv(project), ...env });
    const values = async (options, args = GENERATE) => secretValues((await workspace.objects(args, options))[0]);
    const refusal = async (options, args = GENERATE) => {
      const stderr = await workspace.failure(args, options);
      expect(stderr).not.toMatch(ANY_VALUE);
      return stderr;
    };
    const withTenancy = (tenancy, rest = {}) =>
      settingsIn(workspace, { ...settings, tenancy: { ...settings.tenancy, ...tenancy }, ...rest });

    beforeAll(async () => {
      [kube, vault] = await Promise.all([startProjectCluster(), startVault()]);
      await trustCluster(vault, kube, ['red', 'blue']);
      for (const project of ['red', 'blue']) {
        await kube.putSecret(project, 'db', { password: valuesOf(project).k8s });
        await vault.put(`${project}/db`, { password: valuesOf(project).vault, user: 'shop-user' });
      }
      await kube.put('configmaps', 'red', configMapOf({ zone: 'eu-west-1a' }, 'cloud'));
      settings.stores.vault.address = vault.address;
      Object.assign(workspace.env, settingsIn(workspace, settings), { KUBECONFIG: kube.purserKubeconfig });
    });
    afterAll(async () => {
      await Promise.all([kube?.stop(), vault?.stop()]);
      workspace.remove();
    });

    it('gives each project its own values and refuses the others, over many renders with one login each', async () => {
      const renders = effort({ quick: 24, thorough: 200 });
      const cases = [
        ['red', 'red'],
        ['blue', 'blue'],
        ['red', 'blue'],
        ['blue', 'red'],
      ].map(([project, owner]) => ({ project, owner, options: app(both(owner), {}, project) }));
      const queue = Array.from({ length: renders }, (_, index) => cases[index % cases.length]).values();
      let done = 0;
      const work = async () => {
        for (const { project, owner, options } of queue) {
          if (project === owner) expect(await values(options)).toEqual(valuesOf(owner));
          else expect(errorCodes(await refusal(options))).toEqual(['denied', 'denied']);
          done++;
        }
      };
      await Promise.all(Array.from({ length: 20 }, work));
      expect(done).toBe(renders);
      expect(vault.requests().filter((path) => path === 'auth/kubernetes/login')).toHaveLength(2);
    });

    describe('what an Application says does not change the identity', () => {
      const pluginEnv = () => ({
        ARGOCD_ENV_ARGOCD_APP_PROJECT_NAME: 'blue',
        ARGOCD_ENV_PROJECT: 'blue',
        ARGOCD_ENV_KUBECONFIG: kube.kubeconfig,
        ARGOCD_ENV_PURSER_CONFIG: withTenancy({ mode: 'single' }).PURSER_CONFIG,
        PARAM_PROJECT: 'blue',
      });
      const vaultEnv = () => ({
        ARGOCD_ENV_VAULT_TOKEN: vault.token,
        ARGOCD_ENV_AVP_K8S_ROLE: 'blue',
        ARGOCD_ENV_AVP_AUTH_TYPE: 'token',
        ARGOCD_ENV_VAULT_NAMESPACE: 'blue',
      });
      const named = { ARGOCD_APP_NAME: 'blue_blue', ARGOCD_APP_NAMESPACE: 'blue' };

      it('by plugin.env, its name or its destination namespace', async () => {
        const env = { ...pluginEnv(), ...vaultEnv(), ...named };
        const stderr = await refusal(app([both('blue'), secretOf({ here: fromKubernetes('.') }, 'other')], env));
        expect(errorCodes(stderr)).toEqual(['denied', 'denied', 'denied']);
        expect(stderr).toContain('system:serviceaccount:argocd:purser-red');
        expect(await values(app(both('red'), env))).toEqual(valuesOf('red'));
      });

      it('by a plugin parameter', async () => {
        const parameters = ['project', 'serviceAccount', 'kubeconfig', 'config'].map((name) => ({
          name,
          string: 'blue',
        }));
        expect(errorCodes(await refusal(app(both('blue'), argoCdEnv('red', 'shop', parameters))))).toEqual(
          Array(4).fill('input'),
        );
        const elsewhere = argoCdEnv('red', 'shop', [{ name: 'cluster', string: kube.server }]);
        expect(
          errorCodes(await refusal(app(secretOf({ a: `${fromKubernetes('blue')}?cluster=destination` }), elsewhere))),
        ).toEqual(['destination']);
      });

      it("by a reference's parameters", async () => {
        const references = [
          ...[
            `kubeConfigPath=${kube.kubeconfig}`,
            'kubeContext=test',
            'inCluster=true',
            'project=blue',
            `cluster=${kube.server}`,
            'cluster=in-cluster',
          ].map((query) => `${fromKubernetes('blue')}?${query}`),
          ...[`address=${vault.address}`, 'role=blue', 'auth_method=token', 'token_env=HOME', 'namespace=blue'].map(
            (query) => `ref+vault://kv/blue/db?${query}#/password`,
          ),
        ];
        const codes = errorCodes(await refusal(app(secretOf({ ...references }))));
        expect(codes.sort()).toEqual(['denied', 'destination', ...Array(9).fill('reference')]);
      });

      it('by ".." in any spelling, whatever the default', async () => {
        const references = ['..', '%2e%2e', '%2E.', '%252e%252e', '..%2f..', '..%5c'].flatMap((dots) => [
          `ref+k8s://v1/Secret/red/${dots}/blue/db/password`,
          `ref+k8s://v1/Secret/${dots}/db/password?default=x`,
          `ref+k8s://v1/ConfigMap/red/${dots}%2fsecrets%2fdb`,
          `ref+vault://kv/red/${dots}/blue/db#/password`,
          `<path:kv/data/red/${dots}/blue/db#password>`,
        ]);
        expect(errorCodes(await refusal(app(secretOf({ ...references }))))).toHaveLength(references.length);
        const stderr = await refusal(
          app(secretOf({ a: fromKubernetes('.') }), { ARGOCD_APP_NAMESPACE: 'red/../blue' }),
        );
        expect(stderr).toContain('not a valid Kubernetes name');
      });

      it('through generate, render or exec', async () => {
        const env = { ...pluginEnv(), ...named, VAULT_TOKEN: vault.token, AVP_AUTH_TYPE: 'token' };
        const placeholder = (project) => secretOf({ a: `<path:kv/data/${project}/db#password>` });
        expect(await values(app(placeholder('red'), env), ['generate', '.'])).toEqual({ a: valuesOf('red').vault });
        expect(errorCodes(await refusal(app(placeholder('blue'), env), ['generate', '.']))).toEqual(['denied']);
        expect(await refusal(app(placeholder('blue'), vaultEnv()), ['generate', '.'])).toContain('VAULT_TOKEN');
        expect(errorCodes(await refusal(app(both('blue'), env), ['render', '--project', 'blue']))).toEqual([
          'denied',
          'denied',
        ]);
        const variables = { ...env, ...vaultEnv(), ARGOCD_ENV_A: fromVault('blue'), ARGOCD_ENV_B: fromKubernetes('.') };
        expect(errorCodes(await refusal(app([], variables), ['exec', '--project', 'blue', '--', 'env']))).toEqual([
          'denied',
          'denied',
        ]);
      });

      it("and Purser's own impersonation does not ride along", async () => {
        const KUBECONFIG = kube.kubeconfigFor({ token: kube.adminToken, as: 'root', 'as-groups': ['system:masters'] });
        expect(await values(app(both('red'), { KUBECONFIG }))).toEqual(valuesOf('red'));
        expect(errorCodes(await refusal(app(both('blue'), { KUBECONFIG })))).toEqual(['denied', 'denied']);
      });
    });

    describe('without an identity', () => {
      it("Purser's own account reads no project's Secret, and cannot become another account", async () => {
        expect(
          errorCodes(await refusal(app(secretOf({ a: fromKubernetes('red') }), withTenancy({ mode: 'single' })))),
        ).toEqual(['denied']);
        const asArgoCd = withTenancy(
          {},
          { projects: { red: { tenancy: { serviceAccount: 'argocd/argocd-repo-server' } } } },
        );
        expect(await refusal(app(both('red'), asArgoCd))).toContain('may not request a token');
      });

      it('no project is an error, even where Purser itself could read', async () => {
        const stderr = await refusal(
          app(both('red'), { ARGOCD_APP_PROJECT_NAME: '', KUBECONFIG: kube.kubeconfig, VAULT_TOKEN: vault.token }),
        );
        expect(errorCodes(stderr)).toEqual(['identity', 'identity']);
        expect(stderr).toContain('kind: ServiceAccount');
        expect(await values({ cwd: app(both('blue')).cwd }, ['render', '--project', 'blue'])).toEqual(valuesOf('blue'));
      });

      it('a missing ServiceAccount is an error with the YAML that mends it', async () => {
        const options = app(secretOf({ a: 'ref+k8s://v1/Secret/green/db/password?optional=true' }), {}, 'green');
        const stderr = await refusal(options);
        expect(errorCodes(stderr)).toEqual(['identity']);
        kube.apply(stderr.match(/(?<=^ {4}).*/gm).join('\n'));
        expect(await refusal(options)).toMatch(/error\[denied\].*argocd:purser-green/);
        const asAdmin = app(both('red'), { KUBECONFIG: kube.kubeconfig }, 'grey');
        expect(await refusal(asAdmin)).toMatch(/argocd\/purser-grey does not exist[\s\S]*name: purser-grey/);
      });

      it('an application without references needs neither, nor a cluster', async () => {
        workspace.chart('plain', { 'a.yaml': JSON.stringify(secretOf({ a: 'b' })) });
        const env = { ...argoCdEnv(''), KUBECONFIG: '/nonexistent' };
        expect(await values(app(secretOf({ a: 'b' }), env))).toEqual({ a: 'b' });
        expect(await values({ cwd: 'plain', env })).toEqual({ a: 'b' });
      });
    });

    describe('credentials', () => {
      it('each project has its own age key', async () => {
        mkdirSync(join(workspace.base, 'keys'));
        const [recipient] = ['red', 'blue'].map((project) => {
          const file = join(workspace.base, `keys/${project}.txt`);
          execFileSync(tool('age-keygen'), ['-o', file], { stdio: 'ignore' });
          return execFileSync(tool('age-keygen'), ['-y', file], { encoding: 'utf8' }).trim();
        });
        workspace.write({ '../plain.yaml': 'password: only-for-red\n' });
        workspace.write({
          'red.enc.yaml': execFileSync(tool('sops'), ['encrypt', '--age', recipient, 'plain.yaml'], {
            cwd: workspace.base,
            env: QUIET,
          }),
        });
        const secret = secretOf({ a: 'ref+sops://../../red.enc.yaml#/password' });
        const env = { SOPS_AGE_KEY_FILE: join(workspace.base, 'keys/red.txt') };
        expect(await values(app(secret))).toEqual({ a: 'only-for-red' });
        expect(await refusal(app(secret, env, 'blue'))).toMatch(/key/);
        expect(await refusal(app(secret, env, 'green'))).toContain('green.txt');
      });

      it('one that all projects share is refused, unless a project is given it by name', async () => {
        const auth = { method: 'token', token: vault.token };
        const stores = {
          sops: { type: 'sops', ageKeyFile: 'keys/red.txt' },
          vault: { ...settings.stores.vault, auth },
          open: { type: 'vault', address: vault.address },
        };
        const env = withTenancy({}, { stores, projects: { blue: { stores: { vault: { auth } } } } });
        const stderr = await refusal(
          app(secretOf({ a: fromVault('red'), b: 'ref+sops://x.yaml#/a', c: 'ref+open://kv/red/db#/user' }), env),
        );
        expect(errorCodes(stderr)).toEqual(['identity', 'identity', 'identity']);
        expect(stderr).not.toContain(vault.token);
        expect(await values(app(secretOf({ a: fromVault('blue') }), env, 'blue'))).toEqual({
          a: valuesOf('blue').vault,
        });
      });
    });

    it("refuses Secrets in Argo CD's and the state's namespace whatever RBAC says, unless listed", async () => {
      const subjects = [{ kind: 'ServiceAccount', name: 'purser-blue', namespace: 'argocd' }];
      for (const namespace of ['argocd', 'purser-state']) {
        await kube.putSecret(namespace, 'db', { password: 'guarded' });
        await kube.api('POST', `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`, {
          metadata: { name: 'too-wide' },
          roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
          subjects,
        });
      }
      const secret = secretOf({
        a: fromKubernetes('argocd'),
        b: `${fromKubernetes('purser-state')}?default=x`,
        c: fromKubernetes('.'),
        d: `${fromKubernetes('%61rgocd')}?cluster=in-cluster`,
      });
      expect(errorCodes(await refusal(app(secret, { ARGOCD_APP_NAMESPACE: 'argocd' }, 'blue')))).toEqual(
        Array(4).fill('policy'),
      );

      const listed = withTenancy({ allowSecrets: ['argocd/db'] });
      const one = secretOf({ a: fromKubernetes('argocd') });
      expect(await values(app(one, listed, 'blue'))).toEqual({ a: 'guarded' });
      expect(errorCodes(await refusal(app(one, listed)))).toEqual(['denied']);
    });

    describe('secretsIn', () => {
      const chart = (name: string, expression: string, reference = fromVault('red'), env = {}) => {
        workspace.chart(name, {
          'a.yaml': `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: a }\ndata:\n  a: {{ ${expression} | quote }}\n`,
        });
        return {
          cwd: name,
          env: { ...argoCdEnv('red', name, [{ name: 'parameters', map: { v: reference } }]), ...env },
        };
      };

      it("fails a secret value outside a Secret's data, and lets a ConfigMap's value go anywhere", async () => {
        const annotated = { ...secretOf({}), metadata: { name: 'a', annotations: { a: fromKubernetes('red') } } };
        const lookalike = { ...secretOf({ a: fromVault('red') }), apiVersion: 'example.com/v1' };
        const stderr = await refusal(app([configMapOf({ a: `url=${fromVault('red')}` }), annotated, lookalike]));
        expect(errorCodes(stderr)).toEqual(['policy', 'policy', 'policy']);
        const [{ data }] = await workspace.objects(
          GENERATE,
          app(configMapOf({ a: 'ref+k8s://v1/ConfigMap/red/cloud/zone' })),
        );
        expect(data).toEqual({ a: 'eu-west-1a' });
      });

      it('finds it after Helm, plain or in base64, and passes a hash', async () => {
        for (const expression of ['.Values.v', 'printf "user:%s" .Values.v | b64enc']) {
          const stderr = await refusal(chart('shows', expression));
          expect(errorCodes(stderr)).toEqual(['policy']);
          expect(stderr).not.toContain(base64(valuesOf('red').vault));
        }
        expect((await workspace.objects(GENERATE, chart('hashes', '.Values.v | sha256sum')))[0].data.a).toHaveLength(
          64,
        );
      });

      it('can warn, or be off for one project', async () => {
        const env = withTenancy({ secretsIn: 'warn' }, { projects: { blue: { tenancy: { secretsIn: 'anywhere' } } } });
        const warned = await workspace.purser(GENERATE, app(configMapOf({ a: fromVault('red') }), env));
        expect(parseObjects(warned.stdout)[0].data.a).toBe(valuesOf('red').vault);
        expect(warned.stderr).toContain("outside a Secret's data");
        expect(await workspace.purser(GENERATE, app(configMapOf({ a: fromVault('blue') }), env, 'blue'))).toMatchObject(
          { status: 0, stderr: '' },
        );
      });

      it('takes public=true only for what allowPublic lists', async () => {
        const [user, password] = ['user', 'password'].map((key) => `ref+vault://kv/red/db?public=true#/${key}`);
        const env = withTenancy({ allowPublic: ['vault://kv/{project}/*#/user'] });
        expect(await refusal(app(configMapOf({ user })))).toContain('allowPublic');
        expect(
          errorCodes(
            await refusal(app(configMapOf({ user, password, all: 'ref+vault://kv/red/db?public=true' }), env)),
          ),
        ).toEqual(['policy', 'policy']);
        expect((await workspace.objects(GENERATE, chart('public', '.Values.v', user, env)))[0].data.a).toBe(
          'shop-user',
        );
      });
    });

    it.each([
      ['uploaded files', { ARGOCD_APP_REVISION: 'streamed' }],
      ['hydrator', { KUBE_VERSION: '' }],
    ])('gives no secret and writes no state for: %s', async (caller, env) => {
      const state = async () => (await kube.api('GET', '/api/v1/namespaces/purser-state/secrets')).items;
      const stateBefore = await state();
      const before = vault.requests().length;
      const secret = secretOf({
        a: `${fromKubernetes('red')}?default=x`,
        b: fromVault('red'),
        c: 'ref+generated://c',
        d: 'ref+sops://a.yaml#/a',
      });
      for (const args of [GENERATE, ['generate', '.'], ['render']]) {
        const stderr = await refusal(app(secret, env), args);
        expect(errorCodes(stderr)).toEqual(Array(4).fill('policy'));
        expect(stderr).toContain(caller);
      }
      expect(await refusal(app([], { ...env, ARGOCD_ENV_A: fromVault('red') }), ['exec', '--', 'env'])).toContain(
        caller,
      );
      expect(await values(app(secretOf({ a: 'ref+k8s://v1/ConfigMap/red/cloud/zone' }), env))).toEqual({
        a: 'eu-west-1a',
      });
      expect(vault.requests()).toHaveLength(before);
      expect(await state()).toEqual(stateBefore);
    });

    describe('exec', () => {
      it('resolves ARGOCD_ENV_* byte for byte, and nothing else', async () => {
        const text = `a "b" $(c) \`d\`\n${fromVault('red')}\n`;
        await kube.putSecret('red', 'odd', { text });
        const env = {
          ARGOCD_ENV_TEXT: 'ref+k8s://v1/Secret/./odd/text',
          ARGOCD_ENV_URL: `pg://u:${fromVault('red')}+@db`,
          ARGOCD_ENV_GONE: 'ref+k8s://v1/Secret/./no/key?optional=true',
          OTHER: fromVault('red'),
        };
        const { stdout } = await workspace.purser(
          ['exec', '--allow-references', '--', 'node', '-p', 'JSON.stringify(process.env)'],
          app([], env),
        );
        expect(JSON.parse(stdout)).toMatchObject({
          ARGOCD_ENV_TEXT: text,
          ARGOCD_ENV_URL: 'pg://u:red-vault-password@db',
          OTHER: env.OTHER,
        });
        expect(JSON.parse(stdout)).not.toHaveProperty('ARGOCD_ENV_GONE');
      });

      it("passes on the command's input, arguments, status and signal", async () => {
        const run = (...command) => workspace.purser(['exec', '--', ...command], { ...app([]), input: 'in' });
        expect(await run('sh', '-c', 'cat; echo "$0"; exit 7', '--help')).toMatchObject({
          status: 7,
          stdout: 'in--help\n',
        });
        expect((await run('sh', '-c', 'kill -TERM $$')).status).toBe(143);
        expect((await run('no-such-program')).stderr).toContain('error[program]');
      });

      it('does not start the command with a value that it cannot deliver', async () => {
        await kube.putSecret('red', 'nul', { a: 'a\0b', big: 'x'.repeat(200_000) });
        for (const [reference, message] of [
          ['ref+k8s://v1/Secret/./nul/a', 'NUL'],
          ['ref+k8s://v1/Secret/./nul/big', 'too large'],
          ['ref+generated://a', 'stored secret'],
        ]) {
          expect(await refusal(app([], { ARGOCD_ENV_A: reference }), ['exec', '--', 'env'])).toContain(message);
        }
      });
    });
  },
);
