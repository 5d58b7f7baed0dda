// Vault and the API server fail, under commands, a gateway and `watch` that all run with the documented RBAC.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { call, manifestRequest, startRepoServer } from '../../support/grpc.js';
import { secretOf, settingsIn } from '../../support/projects.js';
import { startRelay } from '../../support/relay.js';
import { eventually } from '../../support/servers.js';
import { lacks } from '../../support/tools.js';
import { startRotationRig, startWatch } from '../../support/watch.js';
import { secretValues } from '../../support/workspace.js';
import { expectClearError, expectNoSecret, nextWays, type SceneOptions, scenesUntil, WAYS } from './scene.ts';

const PASSWORD = 'hunter2/in+the&store';
const IN_VAULT = 'ref+vault://kv/red/shop#/password';
const IN_CLUSTER = 'ref+k8s://v1/Secret/red/shop/password';
/** The lease outlasts a restart of the API server. */
const WATCH_FLAGS = ['--interval=200ms', '--lease-duration=10m'];

const never = () => new Promise(() => undefined);
/** The server has done what was asked, and the client never learns of it. */
const loseAnswer = (reply, response) => reply.resume().on('end', () => response.destroy());
const cutAnswer = async (reply, response) => {
  const body = Buffer.concat(await reply.toArray());
  response.writeHead(reply.statusCode, reply.headers).write(body.subarray(0, -20), () => response.destroy());
};
const isLedgerWrite = ({ method, path }) => method === 'PUT' && path.includes('/ledger-');

/** How the relay treats a request, how long Purser waits, and what it says in the end. */
const VAULT_FAULTS = [
  ['slow', never, 2, /no answer in time.*\n(.*\n)*.*timeoutSeconds/],
  ['throttling', () => [429, {}, { 'Retry-After': '9' }], 2, /Vault .*\(HTTP 429\)\n(.*\n)*.*limiting requests/],
  ['cut mid-response', () => cutAnswer, 30, /Vault .*\(ECONNRESET\)/],
] as const;

describe.skipIf(lacks('vault', 'kube-apiserver', 'etcd', 'kubectl', 'helm'))('servers', () => {
  const newScene = scenesUntil(afterAll);
  const running: { stop: () => unknown; log?: () => string }[] = [];
  const kept = async (starting) => running[running.push(await starting) - 1] as Awaited<typeof starting>;
  let rig: Awaited<ReturnType<typeof startRotationRig>>;
  let repoServer: Awaited<ReturnType<typeof startRepoServer>>;

  const credentials = () => [PASSWORD, rig.kube.purserToken];
  const ledgerOf = async ({ name }) => secretValues((await rig.records('ledger', name))[0])['record.json'];
  const vaultAt = (address: string) => ({
    stores: { ...rig.settings.stores, vault: { ...rig.settings.stores.vault, address } },
  });
  const envWith = (env: object, changes: object) => ({
    ...rig.workspace.env,
    ...env,
    ...settingsIn(rig.workspace, { ...rig.settings, ...changes }),
  });

  /** A scene that has been rendered once, and has a new value to store. */
  async function established(way, { settings, ...options }: SceneOptions) {
    const own = { settings: { ...rig.settings, options: {}, ...settings }, credentials: credentials() };
    const scene = newScene(way, { env: { KUBECONFIG: rig.kube.purserKubeconfig }, ...own, ...options });
    await scene.expectSuccess();
    scene.grow();
    return scene;
  }

  /** A relay whose `fault` can be set, and cleared, at any time. */
  async function faulty(target: string, tls?: object) {
    const relay = await kept(startRelay(target, (request) => relay.fault?.(request), tls));
    return relay;
  }

  /** The same for the API server, with the variable that sends Purser there. */
  async function faultyCluster() {
    const relay = await faulty(rig.kube.server, { ca: readFileSync(rig.kube.caFile) });
    const KUBECONFIG = join(rig.workspace.base, `kubeconfig-${new URL(relay.url).port}`);
    writeFileSync(KUBECONFIG, readFileSync(rig.kube.purserKubeconfig, 'utf8').replace(rig.kube.server, relay.url));
    return { relay, env: { KUBECONFIG } };
  }

  async function gatewayFor(reference: string, changes: object = {}) {
    const env = envWith(rig.renderEnv, { gateway: { cacheSeconds: 0 }, ...changes });
    const gateway = await kept(startGateway(repoServer.address, env, ['--upstream-plaintext']));
    const ask = async (path: string) => {
      const request = manifestRequest('red', { path }, { appName: `native-${gateway.port}` });
      return secretValues(JSON.parse((await call(gateway.address, 'GenerateManifest', request)).manifests[0])).value;
    };
    return {
      async expectFailure(message: RegExp) {
        const text = await ask(reference).catch(({ details }) => details);
        expectClearError(text, message);
        expectNoSecret(text, credentials());
        expect(await ask('no reference')).toBe('no reference');
      },
      expectRecovery: async () => expect(await eventually(() => ask(reference), 'the gateway')).toBe(PASSWORD),
    };
  }

  /** An application whose password `watch` is polling. */
  async function polled(name: string) {
    const change = (password: string) => rig.vault.put(`red/${name}`, { password });
    await change(PASSWORD);
    const app = await rig.application(name, { password: `ref+vault://kv/red/${name}#/password` });
    const reads = () => rig.vault.requests().filter((path: string) => path === `kv/data/red/${name}`).length;
    await eventually(() => reads() > 2, `polls of ${name}`);
    return { ...app, change };
  }

  beforeAll(async () => {
    rig = await startRotationRig();
    await rig.vault.put('red/shop', { password: PASSWORD });
    await rig.kube.putSecret('red', 'shop', { password: PASSWORD });
    const GenerateManifest = ({ source }) => ({ manifests: [JSON.stringify(secretOf({ value: source.path }))] });
    repoServer = await kept(startRepoServer({ GenerateManifest }));
  });
  afterAll(async () => {
    await Promise.all(running.map((server) => server.stop()));
    await rig?.stop();
    expectNoSecret(running.map((server) => server.log?.() ?? '').join('\n'), credentials());
  });

  // Five run at once, so the longest come first.
  describe.concurrent('side by side', () => {
    it.each(WAYS)("%s keeps the values of a ledger's write whose answer is lost", async (way) => {
      const { relay, env } = await faultyCluster();
      const scene = await established(way, { env, isChart: way === 'plugin generate' });

      // The connection breaks, and the server is still there.
      let writes = 0;
      relay.fault = (request) => (isLedgerWrite(request) && writes++ === 0 ? loseAnswer : undefined);
      await scene.expectSuccess();
      expect([writes, await ledgerOf(scene)]).toEqual([2, expect.stringContaining(scene.printed.key1)]);

      // The server goes down with the answer.
      scene.grow();
      relay.fault = (request) => {
        if (!isLedgerWrite(request)) return undefined;
        relay.fault = ({ method }) => (method === 'PUT' ? [503] : undefined);
        return loseAnswer;
      };
      scene.expectFailure(await scene.attempt(), /error\[state\]: cannot write the state .*HTTP 503/);
      const stored = await ledgerOf(scene);
      relay.fault = undefined;
      await scene.expectRecovery();
      expect(stored).toContain(scene.printed.key2);
    });

    it.each(VAULT_FAULTS)('Vault is %s', async (_name, fault, timeoutSeconds, message) => {
      const relay = await faulty(rig.vault.address);
      const settings = vaultAt(relay.url);
      const scenes = await Promise.all(nextWays().map((way) => established(way, { reference: IN_VAULT, settings })));
      const gateway = await gatewayFor(IN_VAULT, { ...settings, timeoutSeconds });
      await gateway.expectRecovery();

      relay.fault = fault;
      // On a busy machine, the time can be up before Vault is asked.
      await Promise.all([
        ...scenes.map(async (scene) => {
          const attempt = async () => {
            const outcome = await scene.attempt({ settings: { timeoutSeconds } });
            return !outcome.stderr.includes('Kubernetes at') && outcome;
          };
          scene.expectFailure(await eventually(attempt, 'a render that reaches Vault'), message);
        }),
        eventually(() => gateway.expectFailure(message).then(() => true), 'a call that reaches Vault', 30_000),
      ]);
      relay.fault = undefined;
      await Promise.all([...scenes, gateway].map((each) => each.expectRecovery()));
    });

    it('watch removes no record of reads while it looks in a namespace without AppProjects', async () => {
      const app = await rig.application('misplaced', { password: IN_VAULT });
      const settings = {
        argocd: { namespace: 'blue' },
        tenancy: { mode: 'projects', serviceAccount: 'argocd/purser-{project}' },
      };
      const lost = await kept(startWatch(envWith(rig.watchEnv, settings), ['--interval=100ms']));
      // A record without its Application is given ten intervals.
      await sleep(2000);
      expect(await app.stored()).toBeDefined();
      expect(lost.log()).toMatch(/blue holds no AppProject.*Set argocd.namespace/);
      lost.child.kill('SIGTERM');
      await eventually(() => lost.child.exitCode === 0, 'watch to end');
    });

    it.each(nextWays())('%s waits as long as Retry-After says, and gets past a cut answer', async (way) => {
      const relay = await faulty(rig.vault.address);
      const scene = await established(way, { reference: IN_VAULT, settings: vaultAt(relay.url) });
      const times: number[] = [];
      relay.fault = () => [[429, {}, { 'Retry-After': '1' }], cutAnswer][times.push(performance.now()) - 1];

      await scene.expectRecovery();
      expect(times[1] - times[0]).toBeGreaterThan(990);
    });

    it.each(nextWays())('%s loses nothing when it is killed as its ledger is stored', async (way) => {
      const { relay, env } = await faultyCluster();
      const scene = await established(way, { env });
      const onStart = (child) => {
        relay.fault = (request) => isLedgerWrite(request) && (() => child.kill('SIGKILL'));
      };
      expect(await scene.attempt({ onStart })).toMatchObject({ status: null, stdout: '' });
      const stored = await ledgerOf(scene);
      relay.fault = undefined;
      await scene.expectRecovery();
      expect(stored).toContain(scene.printed.key1);
    });
  });

  describe('under watch', () => {
    let watch: Awaited<ReturnType<typeof startWatch>>;
    let relay: Awaited<ReturnType<typeof faulty>>;
    const reported = (pattern: RegExp) => eventually(() => pattern.test(watch.log()), `the report ${pattern}`, 40_000);
    beforeAll(async () => {
      relay = await faulty(rig.vault.address);
      const env = envWith(rig.watchEnv, { ...vaultAt(relay.url), timeoutSeconds: 2 });
      // On a busy machine its first read can run out of time. It would start over only after a sixth of its lease.
      const leading = async () => {
        const started = await kept(startWatch(env, WATCH_FLAGS));
        if ((await started.metric('leader')) === 1) return started;
        started.child.kill('SIGTERM');
        await once(started.child, 'exit');
        return undefined;
      };
      watch = await eventually(leading, 'watch to lead');
    });

    it('Vault is slow, throttles, cuts its answers or denies, and no change is missed or made up', async () => {
      const faults = [...VAULT_FAULTS.map(([, fault]) => fault), () => [403, { errors: ['permission denied'] }]];
      const names = faults.map((_, index) => `polled-${index}`);
      const apps = await Promise.all(names.map(polled));
      relay.fault = ({ path }) => faults[names.indexOf(path.split('/').at(-1))]?.();
      await Promise.all(apps.map((app) => app.change('changed')));
      await Promise.all(names.map((name) => reported(new RegExp(`kv/red/${name}.*error\\[(unavailable|denied)\\]`))));

      expect(await Promise.all(apps.map((app) => app.refresh()))).toEqual(names.map(() => undefined));
      expect(await watch.metric('sources{state="failing"}')).toBeGreaterThan(0);
      relay.fault = undefined;
      expect(await Promise.all(apps.map((app) => app.requested()))).toEqual(names.map(() => 'hard'));
    });

    it('Vault is sealed', async () => {
      const [app, gateway, ...scenes] = await Promise.all([
        polled('sealed'),
        gatewayFor(IN_VAULT),
        ...nextWays().map((way) => established(way, { reference: IN_VAULT })),
      ]);
      const message = /error\[unavailable\]: Vault .*\(HTTP 503\)\n(.*\n)*.*unsealed/;
      await rig.vault.seal();
      await Promise.all([
        ...scenes.map(async (scene) => scene.expectFailure(await scene.attempt(), message)),
        gateway.expectFailure(message),
        reported(/kv\/red\/sealed.*error\[unavailable\]/),
      ]);
      expect(await app.refresh()).toBeUndefined();

      await rig.vault.unseal();
      await eventually(() => app.change('changed'), 'Vault');
      await Promise.all([...scenes, gateway].map((each) => each.expectRecovery()));
      expect(await app.requested()).toBe('hard');
    });

    it('the API server restarts during reads and a write of the ledger, and forgets the watches', async () => {
      const { relay: kube, env } = await faultyCluster();
      await rig.kube.putSecret('red', 'expiring', { p: 'one' });
      const [app, gateway, ...scenes] = await Promise.all([
        rig.application('expiring', { p: 'ref+k8s://v1/Secret/red/expiring/p' }),
        gatewayFor(IN_CLUSTER),
        ...nextWays().flatMap((way) => [established(way, { env, reference: IN_CLUSTER }), established(way, { env })]),
      ]);
      await gateway.expectRecovery();
      await polled('clock');
      watch.child.kill('SIGSTOP');
      await rig.kube.putSecret('red', 'expiring', { p: 'two' });

      // Each render is held at its read or its write until the server is down.
      const held: (() => void)[] = [];
      kube.fault = (request) =>
        isLedgerWrite(request) || request.path.endsWith('/secrets/shop')
          ? new Promise<void>((release) => held.push(release))
          : undefined;
      const attempts = scenes.map((scene) => scene.attempt());
      await eventually(() => held.length === scenes.length, 'the reads and writes');
      await rig.kube.restart(async () => {
        kube.fault = undefined;
        for (const release of held) release();
        await gateway.expectFailure(/error\[unavailable\]: Kubernetes .*ECONNREFUSED/);
        for (const [index, outcome] of (await Promise.all(attempts)).entries())
          scenes[index].expectFailure(
            outcome,
            index % 2 ? /error\[state\]: cannot write/ : /error\[unavailable\]: Kub/,
          );
      });

      await rig.vault.put('red/newcomer', { password: PASSWORD });
      const newcomer = await rig.application('newcomer', { password: 'ref+vault://kv/red/newcomer#/password' });
      await rig.vault.put('red/newcomer', { password: 'changed' });
      watch.child.kill('SIGCONT');
      await Promise.all([...scenes, gateway].map((each) => each.expectRecovery()));
      expect([await app.requested(), await newcomer.requested()]).toEqual(['hard', 'hard']);
      expect(watch.log()).toContain('listed again, since the watch had expired');
      await app.answer();
      await app.settled();
      await rig.kube.putSecret('red', 'expiring', { p: 'three' });
      expect(await app.requested()).toBe('hard');
    });
  });
});
