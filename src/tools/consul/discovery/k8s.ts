import { KubernetesClient } from '../../../access/kubernetes/client.ts';
import { currentConnection, kubeconfigConnection } from '../../../access/kubernetes/kubeconfig.ts';
import { PODS, pathOf } from '../../../access/kubernetes/resources.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { listAt, textAt, type Value, valueAt } from '../../../lib/yaml/value.ts';
import { isFalse, isTrue } from '../../../syntax/go-boolean.ts';
import { pointAtExampleRbac } from '../rbac.ts';
import type { Address, DiscoveryContext } from './address.ts';
import { type AutoJoin, refuseOtherKeys } from './auto-join.ts';

const PORT_ANNOTATION = 'consul.hashicorp.com/auto-join-port';

export async function findPods(config: AutoJoin, { env, signal }: DiscoveryContext): Promise<Address[]> {
  refuseOtherKeys(config, ['kubeconfig', 'namespace', 'label_selector', 'field_selector', 'host_network']);
  const hostNetwork = config.get('host_network') || 'false';
  if (!isTrue(hostNetwork) && !isFalse(hostNetwork)) {
    throw new PurserError('usage', 'host_network is neither true nor false', 'Correct the auto-join string.');
  }
  const kubeconfig = config.get('kubeconfig');
  const connection = kubeconfig ? kubeconfigConnection([kubeconfig], undefined, env) : currentConnection(env);
  const query = new URLSearchParams({
    labelSelector: config.get('label_selector') ?? '',
    fieldSelector: config.get('field_selector') ?? '',
  });
  const path = `${pathOf(PODS, config.get('namespace') || 'default')}?${query}`;
  const { status, json } = await new KubernetesClient(connection, signal)
    .send('GET', path, undefined, [400])
    .catch(pointAtExampleRbac);
  if (status === 400) {
    const next = 'Try it with kubectl get pods --selector or --field-selector.';
    throw new PurserError('usage', 'Kubernetes refuses a selector of the auto-join string', next);
  }
  return listAt(json, 'items').flatMap((pod) => addressOf(pod, isTrue(hostNetwork)) ?? []);
}

/** Undefined for a pod that go-discover skips. */
export function addressOf(pod: Value, isHostNetwork: boolean): Address | undefined {
  const isUnready = listAt(pod, 'status', 'conditions').some(
    (condition) => textAt(condition, 'type') === 'Ready' && textAt(condition, 'status') !== 'True',
  );
  const host = textAt(pod, 'status', isHostNetwork ? 'hostIP' : 'podIP');
  if (textAt(pod, 'status', 'phase') !== 'Running' || isUnready || !host) return undefined;

  const annotation = textAt(pod, 'metadata', 'annotations', PORT_ANNOTATION);
  if (!annotation) return { host };
  const named = listAt(pod, 'spec', 'containers')
    .flatMap((container) => listAt(container, 'ports'))
    .filter((port) => textAt(port, 'name') === annotation)
    .map((port) => valueAt(port, isHostNetwork ? 'hostPort' : 'containerPort'));
  const port = Number(named.find(Boolean) ?? annotation);
  return Number.isInteger(port) && port > 0 && port <= 65_535 ? { host, port } : undefined;
}
