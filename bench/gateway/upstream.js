// The stand-in repo-server of the gateway's benchmark. It answers at once, as the real one does from its cache.
import { makeCertificate } from '../../test/support/gateway.js';
import { startRepoServer } from '../../test/support/grpc.js';
import { responseOf } from '../../test/support/native-helm.js';

const WORKLOADS = 15;

function workload(index) {
  const name = `service-${index}`;
  const labels = {
    'app.kubernetes.io/name': name,
    'app.kubernetes.io/managed-by': 'Helm',
    'helm.sh/chart': 'shop-1.0.0',
  };
  const metadata = {
    name,
    labels,
    annotations: { 'argocd.argoproj.io/tracking-id': `shop:apps/Deployment:red/${name}` },
  };
  const env = Array.from({ length: 40 }, (_, at) => ({
    name: `SHOP_SETTING_${at}`,
    value: `https://backend-${at}.red.svc/v1`,
  }));
  const containers = [
    {
      name,
      image: `registry.example/shop/${name}:1.0.0`,
      env,
      readinessProbe: { httpGet: { path: '/ready', port: 80 } },
    },
  ];
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
  return [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec },
    {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata,
      data: { 'app.conf': 'location <root> { proxy_pass backend; }\n'.repeat(50) },
    },
  ];
}

const { manifests } = responseOf(Array.from({ length: WORKLOADS }, (_, index) => workload(index)).flat());

function GenerateManifest({ source }) {
  const values = [...source.helm.parameters.map(({ value }) => value), ...JSON.parse(source.path)];
  const data = Object.fromEntries(values.map((value, index) => [`key${index}`, Buffer.from(value).toString('base64')]));
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'shop' }, data };
  return { manifests: [JSON.stringify(secret), ...manifests], sourceType: 'Helm', revision: 'c0ffee' };
}

// The real one also makes itself an RSA certificate.
const tls = makeCertificate(process.argv[2], 'repo-server', 'rsa');
await startRepoServer({ GenerateManifest }, { tls, port: Number(process.argv[3]) });
