// `purser watch` against a real API server and Vault: how soon it asks for a refresh, and what it costs at rest.

import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { ARGO_API, argoObject } from '../test/support/projects.js';
import { eventually } from '../test/support/servers.js';
import { startRotationRig, startWatch } from '../test/support/watch.js';
import { base64 } from '../test/support/workspace.js';

const INTERVAL_SECONDS = 10;
const FLAGS = [`--interval=${INTERVAL_SECONDS}s`, '--poll-rate=200'];
const [SMALL, LARGE] = [500, 5000];
const [REFERENCES_EACH, SECRETS_PER_APPLICATION] = [4, 0.4];
const SAMPLES = 10;
const PATIENCE_MS = 300_000;
/** Argo CD lists what an application manages in its status. */
const RESOURCES = Array.from({ length: 20 }, (_, index) => ({
  version: 'v1',
  kind: 'ConfigMap',
  namespace: 'red',
  name: `object-${index}`,
  status: 'Synced',
}));

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
/** Even secrets are in Vault, and odd ones in Kubernetes. */
const referenceTo = (secret) =>
  secret % 2 ? `ref+k8s://v1/Secret/red/s${secret}#/p` : `ref+vault://kv/red/s${secret}#/p`;

export async function run() {
  const rig = await startRotationRig();
  try {
    await populate(rig, 0, SMALL);
    const small = await measure(rig, SMALL);
    await populate(rig, SMALL, LARGE);
    const large = await measure(rig, LARGE, true);
    const growth = (name, cost, unit) => ({
      name: `watch: ${name}, ${LARGE} applications against ${SMALL}`,
      ratio: large[cost] / small[cost],
      target: `at most ${LARGE / SMALL}x`,
      detail: `${large[cost].toFixed(1)} against ${small[cost].toFixed(1)} ${unit}`,
    });
    const latency = (name, times, target) => ({
      name: `watch: from a change ${name} to the refresh request`,
      figure: `${Math.max(...times).toFixed(2)} s`,
      target,
      detail: `the slowest of ${times.length}, among ${LARGE} applications`,
    });
    return [
      latency('in Kubernetes', large.kubernetes, 'under 1 s'),
      latency('in Vault', large.vault, `under ${INTERVAL_SECONDS + 1} s, the interval plus 1 s`),
      {
        name: `watch: peak memory with ${LARGE} applications`,
        figure: `${large.megabytes.toFixed(0)} MB`,
        target: 'under 250 MB',
        detail: `${LARGE * REFERENCES_EACH} references to ${LARGE * SECRETS_PER_APPLICATION} secrets, half of them in Vault`,
      },
      {
        name: 'watch: writes to Kubernetes at rest, except the Lease',
        figure: String(large.writes),
        target: '0',
        detail: `in ${2 * INTERVAL_SECONDS} s`,
      },
      growth('peak memory', 'megabytes', 'MB'),
      growth('CPU at rest', 'cpuPercent', '% of a core'),
      growth('CPU to start', 'startSeconds', 's'),
      growth('requests to Vault at rest', 'vaultRate', 'a second'),
    ];
  } finally {
    await rig.stop();
  }
}

async function inParallel(items, action) {
  const queue = items.values();
  const work = async () => {
    for (const item of queue) await action(item);
  };
  await Promise.all(range(0, 16).map(work));
}

function write({ kube, vault }, secret, p) {
  return secret % 2 ? kube.putSecret('red', `s${secret}`, { p }) : vault.put(`red/s${secret}`, { p });
}

/** Thousands of renders would take minutes. Instead, real renders read each secret once, and their reads are dealt out. */
async function populate(rig, from, to) {
  const secrets = range(from * SECRETS_PER_APPLICATION, to * SECRETS_PER_APPLICATION);
  await inParallel(secrets, (secret) => write(rig, secret, `value-${secret}`));
  const reads = {};
  for (let at = 0; at < secrets.length; at += 100) {
    const references = secrets.slice(at, at + 100).map((secret) => [`k${secret}`, referenceTo(secret)]);
    const model = await rig.application(`model-${from}-${at}`, Object.fromEntries(references));
    Object.assign(reads, (await model.record()).reads);
    await rig.kube.api('DELETE', `/api/v1/namespaces/purser-state/secrets/${(await model.stored()).metadata.name}`);
    await model.remove();
  }

  await inParallel(range(from, to), async (index) => {
    const [project, application] = ['red', `app-${index}`];
    const names = range(0, REFERENCES_EACH).map((each) =>
      referenceTo(secrets[(index * REFERENCES_EACH + each) % secrets.length]),
    );
    const record = {
      format: 1,
      project,
      application,
      reads: Object.fromEntries(names.map((name) => [name, reads[name]])),
    };
    const digest = createHash('sha256')
      .update(JSON.stringify([project, application]))
      .digest('hex');
    await rig.kube.api('POST', `${ARGO_API}/argocd/applications`, {
      ...argoObject('Application', application, { project }),
      status: { sync: { status: 'Synced', revision: 'r1' }, resources: RESOURCES },
    });
    await rig.kube.api('POST', '/api/v1/namespaces/purser-state/secrets', {
      metadata: {
        name: `reads-${project}-${application}-${digest.slice(0, 20)}`,
        labels: { 'purser/record': 'reads' },
        annotations: { 'purser/project': project, 'purser/application': application },
      },
      data: { 'record.json': base64(JSON.stringify(record)) },
    });
  });
}

async function measure(rig, applications, withChanges = false) {
  const watch = await startWatch(rig.watchEnv, FLAGS);
  const cpuSeconds = async () => Number(/^process_cpu_seconds_total (.*)/m.exec(await watch.metrics())[1]);
  try {
    const isWarm = async () =>
      (await watch.metric('checks_total{store="k8s"')) >= applications / 5 &&
      (await watch.metric('checks_total{store="vault"')) >= applications / 5;
    await eventually(async () => (await sleep(500, true)) && isWarm(), 'a check of every secret', PATIENCE_MS);
    if ((await watch.metric('applications')) !== applications)
      throw new Error(`Not all applications are watched:\n${watch.log()}`);

    const counters = async () => [
      await cpuSeconds(),
      await watch.metric('checks_total{store="vault"'),
      await writesTo(rig.kube),
      performance.now() / 1000,
    ];
    const before = await counters();
    await sleep(2 * INTERVAL_SECONDS * 1000);
    const [cpu, checks, writes, seconds] = (await counters()).map((value, index) => value - before[index]);
    if ((await watch.metric('refreshes_total')) > 0) throw new Error(`A refresh without a change:\n${watch.log()}`);

    const times = withChanges && (await latencies(rig));
    const megabytes =
      (Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${watch.child.pid}/status`, 'utf8'))[1]) * 1024) / 1e6;
    return {
      ...times,
      megabytes,
      writes,
      startSeconds: before[0],
      cpuPercent: (100 * cpu) / seconds,
      vaultRate: checks / seconds,
    };
  } finally {
    watch.child.kill('SIGTERM');
    await eventually(() => watch.child.exitCode !== null, 'the end of watch');
    await watch.stop();
  }
}

/** By the API server's own count. */
async function writesTo(kube) {
  const lines = (await kube.api('GET', '/metrics')).split('\n');
  const writes = lines.filter(
    (line) =>
      /^apiserver_request_total.*verb="(POST|PUT|PATCH|DELETE|APPLY)"/.test(line) &&
      !line.includes('resource="leases"'),
  );
  return writes.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** Each sample has an application and a secret of its own. */
async function latencies(rig) {
  const secrets = range(LARGE, LARGE + 2 * SAMPLES);
  const probes = [];
  for (const secret of secrets) {
    await write(rig, secret, 'old');
    probes.push([secret, await rig.application(`probe-${secret}`, { p: referenceTo(secret) })]);
  }
  const time = async ([secret, application]) => {
    await write(rig, secret, 'new');
    const start = performance.now();
    await application.requested();
    return (performance.now() - start) / 1000;
  };
  const kubernetes = [];
  for (const probe of probes.filter(([secret]) => secret % 2)) kubernetes.push(await time(probe));
  return { kubernetes, vault: await Promise.all(probes.filter(([secret]) => secret % 2 === 0).map(time)) };
}
