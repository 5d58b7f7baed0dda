import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startKubernetes } from '../../../test/support/kubernetes.js';
import { startRelay } from '../../../test/support/relay.js';
import { counting, type Fixture, outage, type Variables } from '../../../test/support/store-contract.ts';

export const kubernetes: Fixture = {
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
};
