// A real Argo CD without its API server: repo-server, plugin server and application controller, with Redis,
// Kubernetes, Vault and repositories around them.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { networkInterfaces, tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { applications } from './argocd-applications.js';
import { addProject, prepareCluster, prepareVault } from './argocd-cluster.js';
import { makeCertificate, startGateway } from './gateway.js';
import { startKubernetes } from './kubernetes.js';
import { startRedis } from './redis.js';
import { startRepositories, writeFiles } from './repositories.js';
import { freePort, isListening, startServer } from './servers.js';
import { onPath, ROOT, tool } from './tools.js';
import { startVault } from './vault.js';
import { PURSER } from './workspace.js';

/**
 * `settings` replaces top-level keys of Purser's settings. `plugins` are the `spec`s of further plugins, by name.
 * `helm` is `helm` (version 4) or `helm3`. `gateway` puts `purser gateway` in front of the repo-server: `true` with
 * Argo CD's default TLS, `'mutual'` with client certificates on both sides.
 */
export async function startArgoCd(options = {}) {
  checkMachine();
  const folder = mkdtempSync(join(tmpdir(), 'purser-argocd-'));
  const running = [];
  const stop = async () => {
    for (const server of running.splice(0).reverse()) await server.stop();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  };
  const keep = async (starting) => {
    const server = await starting;
    running.push(server);
    return server;
  };
  try {
    return { ...(await assemble(folder, keep, options)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

function checkMachine() {
  if (!onPath('argocd'))
    throw new Error('These tests need `argocd` on PATH: the Linux binary of Argo CD 3.0 or later.');
  const addresses = Object.values(networkInterfaces()).flat();
  if (addresses.some(({ internal }) => !internal)) {
    throw new Error(
      "Argo CD's controller listens on every interface. Use `npm run test:argocd -- FILE`, which isolates it.",
    );
  }
  if (!tool('redis-server')) throw new Error('These tests need `redis-server` on PATH, or micromamba to install it.');
}

async function assemble(folder, keep, { settings, plugins = {}, helm = 'helm', gateway }) {
  const [kubernetes, vault] = await Promise.all([keep(startKubernetes()), keep(startVault())]);
  const [redis, repositories] = await Promise.all([keep(startRedis(folder)), keep(startRepositories(folder))]);
  const purserKubeconfig = await prepareCluster(kubernetes);
  await prepareVault(vault, kubernetes);

  const defaults = {
    tenancy: { mode: 'projects' },
    stores: {
      vault: {
        type: 'vault',
        address: vault.address,
        auth: { method: 'kubernetes', role: '{project}', audience: 'vault' },
      },
      k8s: { type: 'kubernetes' },
    },
    state: { namespace: 'purser-state' },
  };
  const configure = (changes) => writeFiles(folder, { 'settings.json': { ...defaults, ...changes } });
  configure(settings);
  const purserEnv = { PURSER_CONFIG: join(folder, 'settings.json'), KUBECONFIG: purserKubeconfig };

  const { start, add, halt, logs, sockets } = components(folder, keep, helm);
  const startPlugin = (name = 'purser') => {
    const config = plugins[name]
      ? { apiVersion: 'argoproj.io/v1alpha1', kind: 'ConfigManagementPlugin', metadata: { name }, spec: plugins[name] }
      : readFileSync(join(ROOT, 'deploy/plugin.yaml'));
    writeFiles(folder, { [`${name}/plugin.yaml`]: config });
    const socket = join(sockets, `${name}.sock`);
    rmSync(socket, { force: true });
    const flags = { 'config-dir-path': join(folder, name) };
    return start(`plugin-${name}`, 'argocd-cmp-server', flags, purserEnv, () => existsSync(socket));
  };

  const [port, metricsPort, controllerPort] = [await freePort(), await freePort(), await freePort()];
  const repoServer = `127.0.0.1:${port}`;
  const listening = { address: '127.0.0.1', port, 'metrics-address': '127.0.0.1', 'metrics-port': metricsPort };
  const tls = gateway === 'mutual' ? mutualTls(folder) : {};
  await Promise.all([
    ...['purser', ...Object.keys(plugins)].map((name) => startPlugin(name)),
    start('repo-server', 'argocd-repo-server', { ...listening, ...tls.repoServer, redis: redis.address }, {}, () =>
      isListening(port),
    ),
  ]);
  const entrance = gateway ? `127.0.0.1:${await freePort()}` : repoServer;
  const gatewayEnv = { ...purserEnv, TMPDIR: mkdtempSync(join(folder, 'gateway-')) };
  const openGateway = () =>
    add('gateway', startGateway(repoServer, gatewayEnv, [`--listen=${entrance}`, ...(tls.gateway ?? [])]));
  if (gateway) await openGateway();
  await start(
    'controller',
    'argocd-application-controller',
    {
      redis: redis.address,
      'repo-server': entrance,
      ...tls.controller,
      'commit-server': `127.0.0.1:${await freePort()}`,
      'metrics-port': controllerPort,
    },
    {
      KUBECONFIG: kubernetes.kubeconfigFor({ token: kubernetes.adminToken }, 'argocd'),
      ARGOCD_FAKE_IN_CLUSTER: 'true',
      HOSTNAME: 'controller-0',
    },
    () => isListening(controllerPort),
  );

  return {
    kubernetes,
    vault,
    redis,
    repoServer,
    /** Where the controller sends its calls: the gateway, if there is one. */
    entrance,
    /** The environment in which a `purser` command has the plugin's settings and account. */
    purserEnv,
    commit: repositories.commit,
    publishChart: repositories.publishChart,
    /** Sets Purser's settings for later renders: the defaults, with these top-level keys replaced. */
    configure,
    addProject: (name, spec) => addProject(kubernetes, vault, name, spec),
    ...applications(kubernetes),
    startPlugin,
    stopPlugin: (name = 'purser') => halt(`plugin-${name}`),
    /** The gateway reads its settings at the start. */
    restartGateway: () => halt('gateway').then(openGateway),
    /** What each component has logged, by its name. */
    logs,
    /** The Redis keys and the logs that hold one of `secrets`, plain or in base64. */
    placesHolding(secrets) {
      const forms = secrets.flatMap(formsOf);
      const places = Object.entries({ ...redis.dump(), ...logs() });
      return places.filter(([, text]) => forms.some((form) => text.includes(form))).map(([place]) => place);
    },
  };
}

/** Starts and stops programs that share a PATH and the plugins' sockets, as the containers of one pod do. */
function components(folder, keep, helm) {
  const [bin, sockets] = [join(folder, 'bin'), join(folder, 'sockets')];
  for (const path of [bin, sockets]) mkdirSync(path);
  const programs = { helm: tool(helm), kustomize: tool('kustomize'), purser: PURSER, argocd: onPath('argocd') };
  for (const [name, path] of Object.entries(programs)) symlinkSync(path, join(bin, name));
  // The repo-server runs this for every commit, and Argo CD ships it only in its image. No commit here is signed.
  writeFileSync(join(bin, 'git-verify-wrapper.sh'), '#!/bin/sh\ngit verify-commit "$1" 2>&1 || true\n', {
    mode: 0o755,
  });
  const started = [];
  const add = async (name, starting) => {
    const server = await keep(starting);
    started.push([name, server]);
    return server;
  };

  return {
    sockets,
    add,
    start(name, role, flags, env, isReady) {
      const home = mkdtempSync(join(folder, 'home-'));
      const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
      const all = {
        PATH: [bin, dirname(process.execPath), dirname(onPath('git')), '/usr/bin', '/bin'].join(delimiter),
        HOME: home,
        TMPDIR: home,
        ARGOCD_BINARY_NAME: role,
        ARGOCD_GPG_ENABLED: 'false',
        ARGOCD_PLUGINSOCKFILEPATH: sockets,
        ARGOCD_ASK_PASS_SOCK: join(home, 'askpass.sock'),
        ARGOCD_TLS_DATA_PATH: home,
        ARGOCD_SSH_DATA_PATH: home,
        ...env,
      };
      return add(name, startServer(join(bin, 'argocd'), args, { env: all, cwd: home, isReady }));
    },
    halt: (name) => started.findLast(([each]) => each === name)[1].stop(),
    logs() {
      const logs = {};
      for (const [name, server] of started) logs[name] = (logs[name] ?? '') + server.log();
      return logs;
    },
  };
}

/** The flags with which the controller and the gateway verify each other, and the repo-server verifies the gateway. */
function mutualTls(folder) {
  const [own, client] = ['gateway', 'client'].map((name) => makeCertificate(folder, name));
  return {
    repoServer: { 'client-ca-path': own.certFile },
    gateway: [
      ...['tls', 'upstream'].flatMap((side) => [`--${side}-cert=${own.certFile}`, `--${side}-key=${own.keyFile}`]),
      `--client-ca=${client.certFile}`,
    ],
    controller: {
      'repo-server-ca-cert-path': own.certFile,
      'repo-server-client-cert-path': client.certFile,
      'repo-server-client-cert-key-path': client.keyFile,
    },
  };
}

/** A value as text, in one or two layers of JSON, and in the three ways in which longer base64 can hold it. */
function formsOf(secret) {
  const bytes = Buffer.from(secret);
  const escaped = (text) =>
    JSON.stringify(text)
      .slice(1, -1)
      .replace(/[<>&]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);
  const encoded = [0, 1, 2].map((skip) =>
    bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)).toString('base64'),
  );
  return [`${secret}`, escaped(`${secret}`), escaped(escaped(`${secret}`)), ...encoded];
}
