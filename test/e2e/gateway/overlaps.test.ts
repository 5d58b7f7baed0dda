// What changes between two of the gateway's calls to the repo-server must not change the answer.
import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { manifest, withSettings } from '../../support/charts.js';
import { startPod } from '../../support/checkout-server.js';
import { listen } from '../../support/servers.js';
import { lacks } from '../../support/tools.js';
import { secretValues, Workspace } from '../../support/workspace.js';

const SHOP = { path: 'shop', helm: { parameters: [{ name: 'a', value: 'ref+vault://kv/shop#/password' }] } };
const HARD = { noCache: true };
const templates = (edition: string) => ({
  'secret.yaml': manifest('Secret', 'out', 'stringData', `a: ${edition}-{{ .Values.a }}`),
});

async function startScene() {
  const workspace = new Workspace().chart('shop', templates('first'));
  const store = { status: 200 };
  const vault = await listen(
    createServer(({ url }, response) => {
      const mount = { type: 'kv', path: 'kv/', options: { version: '1' } };
      response.writeHead(store.status, { 'Content-Type': 'application/json' });
      response.end(JSON.stringify({ errors: [], data: url.includes('/sys/') ? mount : { password: 'hunter2' } }));
    }),
  );
  const stores = { vault: { type: 'vault', address: vault.url, auth: { method: 'token', token: 'allowed' } } };
  const pod = await startPod(workspace, withSettings(workspace, { stores }));
  onTestFinished(async () => {
    await Promise.all([pod.stop(), vault.stop()]);
    workspace.remove();
  });

  const { handlers } = pod.repoServer;
  const usual = handlers.GenerateManifest;
  return {
    workspace,
    store,
    pod,
    value: async (changes = {}) => secretValues((await pod.objects(SHOP, changes))[0]).a,
    /** The repo-server runs `action` before each render. */
    before: (action: (request: { noCache?: boolean; generatePaths?: string }) => unknown) => {
      handlers.GenerateManifest = async (request, incoming) => {
        await action(request);
        return usual(request, incoming);
      };
    },
  };
}

describe.skipIf(lacks('helm'))("between the gateway's calls to the repo-server", () => {
  it('keeps the cached answer through an outage, but never for a newer commit', async () => {
    const { workspace, store, pod, value, before } = await startScene();
    await value();
    store.status = 503;
    await pod.failure(SHOP, HARD);
    expect(await value()).toBe('first-hunter2');

    before(({ noCache }) => noCache && workspace.chart('shop', templates('second')));
    await pod.failure(SHOP, HARD);
    store.status = 200;

    expect(await value()).toBe('second-hunter2');
  });

  it('gets past a failure that the repo-server has cached, on a hard refresh only', async () => {
    const { pod, value, before } = await startScene();
    const cached = new Error('Manifest generation error (cached): no space left on device');
    before(({ noCache }) => noCache || Promise.reject(cached));

    expect(await pod.failure(SHOP)).toContain(cached.message);
    expect(await value(HARD)).toBe('first-hunter2');
  });

  it('answers two calls that both find that they need the whole repository', async () => {
    const { workspace, value, before } = await startScene();
    await value();
    const dependencies = [{ name: 'common', version: '*', repository: 'file://../common' }];
    workspace
      .chart('common', {})
      .write({ 'shop/Chart.yaml': { apiVersion: 'v2', name: 'shop', version: '1.0.0', dependencies } });

    let overtaking: Promise<string> | undefined;
    before(() => {
      if (overtaking) return;
      // Another version of Kubernetes, so that the slower call does not find this answer in the cache.
      overtaking = value({ kubeVersion: '1.30.0' });
      return overtaking;
    });

    expect([await value(), await overtaking]).toEqual(['first-hunter2', 'first-hunter2']);
  });
});
