// Follows each of Argo CD's components from the address it is given, through the Service, to the port that answers.

import { PurserError } from '../../../lib/errors/error.ts';
import { groupBy } from '../../../lib/memo.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import type { Fix } from '../finding.ts';
import type { Container } from './container.ts';
import type { ArgoCdInspection } from './inspection.ts';

const DEFAULT_ADDRESS = { value: 'argocd-repo-server:8081', origin: 'the default' };
const CONTROLLER = 'argocd-application-controller';
/** The programs that call the repo-server, with the flag and the variable that give them its address. */
export const CLIENTS = [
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
export async function checkBypass(inspection: ArgoCdInspection): Promise<boolean> {
  const { findings, installation, argoNamespace } = inspection;
  let isControllerAround = false;

  for (const [program, flag, variable] of CLIENTS) {
    const clients = installation.containers.filter((container) => container.runs(program));
    if (program === CONTROLLER && clients.length === 0) {
      const reason = `none runs in the namespace ${argoNamespace}`;
      findings.notChecked('whether the application controller uses the gateway', reason, 'Check its --repo-server.');
    }
    for (const client of clients) {
      await findings.attempt(`whether ${client.workload.metadata?.name} uses the gateway`, async () => {
        const { value, origin } = (await client.setting(flag, variable)) ?? DEFAULT_ADDRESS;
        const fault = await faultOfAddress(value, inspection);
        if (!fault) return;
        isControllerAround ||= program === CONTROLLER;
        const message = `calls ${value} (from ${origin}), ${fault}`;
        findings.report('gateway-bypassed', client.workload, { message, fix: await fixFor(flag, inspection) });
      });
    }
  }
  return isControllerAround;
}

/** Undefined if every call to `address` reaches a gateway. */
async function faultOfAddress(address: string, inspection: ArgoCdInspection): Promise<string | undefined> {
  const { cluster, installation, argoNamespace } = inspection;
  const [, name, namespace = argoNamespace, port] = SERVICE_ADDRESS.exec(address) ?? [];
  const service = name && namespace === argoNamespace ? await cluster.read('Service', namespace, name) : undefined;
  const selector = Object.entries(service?.spec?.selector ?? {});
  if (!service?.spec || selector.length === 0) {
    const reason = `${address} is not a Service that selects pods in ${argoNamespace}`;
    throw new PurserError('absent', reason, 'Make sure that this address leads to the gateway.');
  }

  const entry = service.spec.ports?.find((each) => each.port === Number(port));
  // A headless Service gives the pods' own addresses, and maps no port.
  const target = service.spec.clusterIP === 'None' ? Number(port) : entry?.targetPort;
  if (target === undefined) return `and the Service ${name} has no such port`;

  const selected = installation.containers.filter(({ workload }) =>
    selector.every(([key, value]) => workload.spec.template.metadata?.labels?.[key] === value),
  );
  if (selected.length === 0) return `and the Service ${name} selects no Deployment`;
  for (const [{ metadata }, pod] of groupBy(selected, ({ workload }) => workload)) {
    const fault = await faultOfPort(target, pod);
    if (fault) return `which leads to the port ${target} of ${metadata?.name}, where ${fault}`;
  }
  return undefined;
}

async function faultOfPort(target: number | string, pod: Container[]): Promise<string | undefined> {
  const declared = pod.flatMap(({ spec }) => spec.ports ?? []);
  const port = String(declared.find(({ name }) => name === target)?.containerPort ?? target);

  // Of two that want one port, the repo-server starts first and gets it.
  for (const repoServer of pod.filter((container) => container.runs('argocd-repo-server'))) {
    if (((await repoServer.setting('--port'))?.value ?? '8081') === port) return 'the repo-server itself listens';
  }
  for (const gateway of pod.filter((container) => container.runsPurser('gateway'))) {
    const listen = (await gateway.setting('--listen'))?.value ?? '';
    if (listen.endsWith(`:${port}`)) return LOOPBACK.test(listen) ? 'the gateway listens only on loopback' : undefined;
  }
  return 'no gateway listens';
}

/** Names an address that does lead to the gateway, if there is one. */
async function fixFor(flag: string, inspection: ArgoCdInspection): Promise<Fix> {
  const { cluster, findings, argoNamespace } = inspection;
  const services = await findings.attempt('the Services', () => cluster.list('Service', argoNamespace));
  for (const { metadata, spec } of services?.filter((service) => service.spec?.selector) ?? []) {
    for (const { port } of spec?.ports ?? []) {
      const address = `${metadata?.name}:${port}`;
      if (await faultOfAddress(address, inspection)) continue;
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
