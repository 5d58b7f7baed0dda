// Resolving against Vault, beside argocd-vault-plugin when that is on PATH.
import { setTimeout as sleep } from 'node:timers/promises';
import { startRelay } from '../test/support/relay.js';
import { onPath } from '../test/support/tools.js';
import { startVault } from '../test/support/vault.js';
import { Workspace } from '../test/support/workspace.js';
import { BARE_NODE, medians, ms, output, peakMemory, purser } from './measure.js';

const secretWith = (lines) =>
  `apiVersion: v1\nkind: Secret\nmetadata:\n  name: shop\nstringData:\n${lines.map((line) => `  ${line}\n`).join('')}`;
const ONE_SECRET = secretWith(['password: <path:kv/data/app0#key0>']);

export async function run() {
  const vault = await startVault();
  const slow = await startRelay(vault.address, () => sleep(10));
  const workspace = new Workspace({ env: { ...vault.env, AVP_TYPE: 'vault', AVP_AUTH_TYPE: 'token' } });
  try {
    for (let path = 0; path < 20; path++) {
      await vault.put(
        `app${path}`,
        Object.fromEntries(Array.from({ length: 10 }, (_, key) => [`key${key}`, `value-${path}-${key}`])),
      );
    }
    workspace.write({
      'many.yaml': secretWith(
        Array.from(
          { length: 200 },
          (_, index) => `k${index}: <path:kv/data/app${index % 20}#key${Math.floor(index / 20)}>`,
        ),
      ),
      'one.yaml': ONE_SECRET,
      'large.yaml': manifestOf(2e6),
      'huge.yaml': manifestOf(2e7),
    });
    const throughRelay = { env: { VAULT_ADDR: slow.url } };
    await output(workspace, purser(['generate', 'many.yaml'], throughRelay));
    return [
      { name: '200 placeholders over 20 paths: Vault requests', figure: slow.seen.length, target: '20' },
      await besideAvp(
        workspace,
        'The same with 10 ms added to each request',
        ['generate', 'many.yaml'],
        throughRelay,
        5,
        'at least 10x',
      ),
      await besideAvp(workspace, 'One Secret, no added delay', ['generate', 'one.yaml'], {}, 31, 'at least 1x'),
      ...(await bySize(workspace)),
    ];
  } finally {
    workspace.remove();
    await slow.stop();
    await vault.stop();
  }
}

async function besideAvp(workspace, what, args, options, rounds, target) {
  const name = `${what}: AVP's time over Purser's`;
  const avp = onPath('argocd-vault-plugin');
  const [own, theirs] = await medians(
    workspace,
    [purser(args, options), ...(avp ? [{ program: avp, args, options }] : [])],
    rounds,
  );
  if (!avp) return { name, figure: 'not run', target, detail: `${ms(own)}; argocd-vault-plugin is not on PATH` };
  return { name, ratio: theirs / own, target, detail: `${ms(own)}, against ${ms(theirs)}` };
}

async function bySize(workspace) {
  const commands = ['large.yaml', 'huge.yaml'].map((file) => purser(['render', file]));
  const [node, large, huge] = await medians(workspace, [BARE_NODE, ...commands], 15);
  const [largeMb, hugeMb] = [await peakMemory(workspace, commands[0]), await peakMemory(workspace, commands[1])];
  return [
    {
      name: "2 MB with one reference: time over bare Node's",
      ratio: large / node,
      detail: `${ms(large)}, against ${ms(node)}`,
    },
    { name: '2 MB with one reference: peak memory', figure: `${largeMb.toFixed(0)} MB`, target: 'under 100 MB' },
    { name: '20 MB over 2 MB: time', ratio: huge / large, target: 'at most 10x', detail: ms(huge) },
    {
      name: '20 MB over 2 MB: peak memory',
      ratio: hugeMb / largeMb,
      target: 'at most 10x',
      detail: `${hugeMb.toFixed(0)} MB`,
    },
  ];
}

/** Ordinary Deployments and ConfigMaps, every one of which is checked and searched, and one Secret. */
function manifestOf(bytes) {
  const documents = [ONE_SECRET];
  for (let size = 0; size < bytes; size += documents.at(-1).length) {
    const name = `service-${documents.length}`;
    const variables = Array.from(
      { length: 12 },
      (_, index) =>
        `            - name: SETTING_${index}\n              value: "https://${name}.example.com/${index}"\n`,
    );
    documents.push(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${name}
  labels:
    app.kubernetes.io/name: ${name}
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: main
          image: registry.example.com/shop/${name}:1.2.3
          env:
${variables.join('')}---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${name}
data:
  settings.ini: |
${'    timeout = 30 ; how long a request to the next service may take\n'.repeat(20)}`);
  }
  return documents.join('---\n');
}
