// Follows each of Argo CD's components from the address it is given, through the Service, to the port that answers.
import { PurserError } from '../../../lib/errors/error.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { listAt, mapAt, textAt, type Value, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import { nameOf } from './cluster.ts';
import type { Container } from './container.ts';
import type { Installation } from './installation.ts';
import type { Scene } from './scene.ts';

const DEFAULT_ADDRESS = { value: 'argocd-repo-server:8081', origin: 'the default' };
const CONTROLLER = 'argocd-application-controller';
const CLIENTS = [
  [CONTROLLER, '--repo-server', 'ARGOCD_APPLICATION_CONTROLLER_REPO_SERVER'],
  ['argocd-server', '--repo-server', 'ARGOCD_SERVER_REPO_SERVER'],
  ['argocd-applicationset-controller', '--argocd-repo-server', 'ARGOCD_APPLICATIONSET_CONTROLLER_REPO_SERVER'],
  ['argocd-notifications', '--argocd-repo-server', undefined],
] as const;
const SERVICE_ADDRESS = /^(?:dns:\/{3})?([a-z0-9-]+)(?:\.([a-z0-9-]+)(?:\.svc(?:\.[a-z0-9.-]*)?)?)?:(\d+)$/;
const LOOPBACK = /^(127\.|localhost:|\[::1\])/;
const INSTALL_HINT =
  'Let the gateway take over the port 8081, with no other address set: deploy/kustomize/gateway does, and so does ' +
  'deploy/argo-cd-values/gateway.yaml for the argo-cd chart.';

/** Resolves to whether the application controller, which deploys, goes around the gateway. */
export async function checkBypass(scene: Scene, installation: Installation): Promise<boolean> {
  const { notebook } = scene;
  let isControllerAround = false;

  for (const [program, flag, variable] of CLIENTS) {
    const clients = installation.containers.filter((container) => container.runs(program));
    if (program === CONTROLLER && clients.length === 0) {
      const reason = `none runs in the namespace ${scene.home}`;
      notebook.notChecked('whether the application controller uses the gateway', reason, 'Check its --repo-server.');
    }
    for (const client of clients) {
      await notebook.attempt(`whether ${nameOf(client.workload)} uses the gateway`, async () => {
        const { value, origin } = (await client.setting(flag, variable)) ?? DEFAULT_ADDRESS;
        const fault = await faultOfAddress(value, scene, installation);
        if (!fault) return;
        isControllerAround ||= program === CONTROLLER;
        const message = `calls ${value} (from ${origin}), ${fault}`;
        notebook.note('gateway-bypassed', client.workload, { message, fix: await fixFor(flag, scene, installation) });
      });
    }
  }
  return isControllerAround;
}

/** Undefined if every call to `address` reaches a gateway. */
async function faultOfAddress(address: string, scene: Scene, installation: Installation): Promise<string | undefined> {
  const [, name, namespace = scene.home, port] = SERVICE_ADDRESS.exec(address) ?? [];
  const service = name && namespace === scene.home ? await scene.cluster.get('Service', namespace, name) : undefined;
  const selector = Object.entries(mapAt(service, 'spec', 'selector'));
  if (!service || selector.length === 0) {
    const reason = `${address} is not a Service that selects pods in ${scene.home}`;
    throw new PurserError('absent', reason, 'Make sure that this address leads to the gateway.');
  }

  const entry = listAt(service, 'spec', 'ports').find((each) => valueAt(each, 'port') === Number(port));
  // A headless Service gives the pods' own addresses, and maps no port.
  const target = textAt(service, 'spec', 'clusterIP') === 'None' ? Number(port) : valueAt(entry, 'targetPort');
  if (target === undefined) return `and the Service ${name} has no such port`;

  const workloads = [...new Set(installation.containers.map(({ workload }) => workload))].filter((workload) =>
    selector.every(([key, value]) => textAt(workload, 'spec', 'template', 'metadata', 'labels', key) === value),
  );
  if (workloads.length === 0) return `and the Service ${name} selects no Deployment`;
  for (const workload of workloads) {
    const fault = await faultOfPort(target, workload, installation);
    if (fault) return `which leads to the port ${target} of ${nameOf(workload)}, where ${fault}`;
  }
  return undefined;
}

async function faultOfPort(target: Value, workload: ValueMap, installation: Installation): Promise<string | undefined> {
  const inPod = (container: Container): boolean => container.workload === workload;
  const declared = installation.containers.filter(inPod).flatMap(({ spec }) => listAt(spec, 'ports'));
  const named = declared.find((each) => textAt(each, 'name') === target);
  const port = String(valueAt(named, 'containerPort') ?? target);

  // Of two that want one port, the repo-server starts first and gets it.
  for (const repoServer of installation.repoServers.filter(inPod)) {
    if (((await repoServer.setting('--port'))?.value ?? '8081') === port) return 'the repo-server itself listens';
  }
  for (const gateway of installation.gateways.filter(inPod)) {
    const listen = (await gateway.setting('--listen'))?.value ?? '';
    if (listen.endsWith(`:${port}`)) return LOOPBACK.test(listen) ? 'the gateway listens only on loopback' : undefined;
  }
  return 'no gateway listens';
}

/** Names an address that does lead to the gateway, if there is one. */
async function fixFor(flag: string, scene: Scene, installation: Installation) {
  const services = await scene.notebook.attempt('the Services', () => scene.cluster.list('Service', scene.home));
  for (const service of services?.filter((each) => valueAt(each, 'spec', 'selector')) ?? []) {
    for (const port of listAt(service, 'spec', 'ports')) {
      const address = `${nameOf(service)}:${valueAt(port, 'port')}`;
      if (await faultOfAddress(address, scene, installation)) continue;
      const text =
        `Have it call ${address}, then restart it: set ${flag}, or remove the flag and the variable and set repo.server ` +
        'in argocd-cmd-params-cm, which the notifications controller does not read. In the argo-cd chart, that is ' +
        'configs.params."repo.server".';
      return { text, yaml: formatYaml({ data: { 'repo.server': address } }) };
    }
  }
  const yaml = formatYaml({ repoServer: { extraArgs: ['--address=127.0.0.1', '--port=8091'] } });
  return { text: `${INSTALL_HINT} Its Service must lead to 8081, and the repo-server must move aside:`, yaml };
}
