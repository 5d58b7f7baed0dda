// What the gateway adds to a call, against direct calls in the same run. As in Argo CD, each call opens a connection.
import { fileURLToPath } from 'node:url';
import { startGateway } from '../test/support/gateway.js';
import { call, manifestRequest } from '../test/support/grpc.js';
import { settingsIn } from '../test/support/projects.js';
import { freePort, isListening, startServer } from '../test/support/servers.js';
import { startVault } from '../test/support/vault.js';
import { secretValues, Workspace } from '../test/support/workspace.js';

const [WARM_UP, SAMPLES] = [300, 500];
const [CALLERS, SECONDS] = [50, 60];
const PASSWORDS = Array.from({ length: 20 }, (_, index) => `password-${index}`);
const API_VERSIONS = Array.from({ length: 200 }, (_, index) => `group${index}.example.com/v1/Kind`);

/** Half of `values` are Helm parameters. The stand-in prints the other half, from `path`, as if from a value file. */
function requestWith(values) {
  const parameters = values.slice(0, 10).map((value, index) => ({ name: `key${index}`, value }));
  const source = { path: JSON.stringify(values.slice(10)), helm: { parameters } };
  return manifestRequest('red', source, { apiVersions: API_VERSIONS });
}

const PLAIN = requestWith(PASSWORDS);
const WITH_REFERENCES = requestWith(PASSWORDS.map((_, index) => `ref+vault://kv/shop${index}#/password`));

export async function run() {
  const workspace = new Workspace();
  const running = [];
  try {
    const vault = await startVault();
    running.push(vault);
    for (const [index, password] of PASSWORDS.entries()) await vault.put(`shop${index}`, { password });
    const port = await freePort();
    const script = fileURLToPath(new URL('gateway/upstream.js', import.meta.url));
    running.push(
      await startServer(process.execPath, [script, workspace.base, port], { isReady: () => isListening(port) }),
    );
    const stores = { vault: { type: 'vault', address: vault.address, auth: { method: 'token', token: vault.token } } };
    const env = { ...workspace.env, ...settingsIn(workspace, { tenancy: { mode: 'single' }, stores }) };
    const direct = `127.0.0.1:${port}`;
    const gateway = await startGateway(direct, env);
    running.push(gateway);

    return [
      await latency('no references', PLAIN, direct, gateway, 5),
      await latency('20 cached references', WITH_REFERENCES, direct, gateway, 10),
      ...(await load(gateway)),
    ];
  } finally {
    for (const server of running.reverse()) await server.stop();
    workspace.remove();
  }
}

/** Calls through the gateway, and checks every value. */
async function resolved(gateway, request) {
  const response = await call(gateway.address, 'GenerateManifest', request);
  const values = Object.values(secretValues(JSON.parse(response.manifests[0])));
  if (values.join() !== PASSWORDS.join()) throw new Error('The gateway gave the wrong values');
  return response;
}

async function latency(name, request, direct, gateway, targetMs) {
  const ways = [() => call(direct, 'GenerateManifest', request), () => resolved(gateway, request)];
  const times = ways.map(() => []);
  for (let round = -WARM_UP; round < SAMPLES; round++) {
    for (const [index, way] of ways.entries()) {
      const start = performance.now();
      await way();
      if (round >= 0) times[index].push(performance.now() - start);
    }
  }
  const [without, through] = times.map(median);
  const size = Math.round((await ways[0]()).manifests.join('').length / 1000);
  return {
    name: `gateway, ${name}: added at the median`,
    figure: `${(through - without).toFixed(1)} ms`,
    target: `under ${targetMs} ms`,
    detail: `${through.toFixed(1)} ms against ${without.toFixed(1)} ms direct; ${size} KB, TLS, ${SAMPLES} calls each`,
  };
}

async function load(gateway) {
  const end = performance.now() + SECONDS * 1000;
  const [errors, megabytes] = [[], []];
  let calls = 0;
  const caller = async (_, index) => {
    for (; performance.now() < end; calls++) {
      await resolved(gateway, index % 2 ? PLAIN : WITH_REFERENCES).catch((error) => errors.push(error.message));
    }
  };
  const sample = async () => megabytes.push((await gateway.metric('process_resident_memory_bytes')) / 1e6);
  const sampler = setInterval(() => sample().catch((error) => errors.push(error.message)), 500);
  await Promise.all(Array.from({ length: CALLERS }, caller));
  clearInterval(sampler);

  const third = Math.floor(megabytes.length / 3);
  const [peak, middle, last] = [
    Math.max(...megabytes),
    median(megabytes.slice(third, -third)),
    median(megabytes.slice(-third)),
  ];
  return [
    {
      name: `gateway, ${CALLERS} callers for ${SECONDS} s: errors`,
      figure: `${errors.length}`,
      target: '0',
      detail: [`${calls} calls`, ...errors.slice(0, 1)].join('; '),
    },
    {
      name: `gateway, ${CALLERS} callers for ${SECONDS} s: peak memory`,
      figure: `${Math.round(peak)} MB`,
      target: 'under 200 MB, and level',
      detail: `median ${Math.round(middle)} MB in the second third, ${Math.round(last)} MB in the last`,
    },
  ];
}

function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}
