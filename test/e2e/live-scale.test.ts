// Renders with very many generated values. Cost is counted in runs of Helm: time is bounded only generously.
import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { alphanumeric, chart, liveText, manifests, secretsIn, startDestinations } from '../support/live-values.js';
import { errorCodes, secretOf } from '../support/projects.js';
import { eventually } from '../support/servers.js';
import { secret, workload } from '../support/stable.js';
import { lacks } from '../support/tools.js';
import { parseObjects } from '../support/workspace.js';

/** For what takes seconds on an idle machine, and many minutes if its cost is not linear. */
const PATIENCE = { timeout: 60_000 };

const references = (count: number) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`key-${index}`, `ref+generated://value-${index}`]));

/** A Secret `many` with a key for each turn of `loop`. */
const manyKeys = (loop: string, value: string) => `apiVersion: v1
kind: Secret
metadata:
  name: many
data:
{{- range $key, $value := ${loop} }}
  "{{ $key }}": {{ ${value} | b64enc }}
{{- end }}
`;

/** The values are in a file, since an environment variable could not hold them all. */
const referencesInChart = (count: number) =>
  chart({ 'a.yaml': manyKeys('.Values.keys', '$value'), 'values.yaml': { keys: references(count) } });

const draws = (count: number) => chart({ 'a.yaml': manyKeys(`until ${count}`, 'randAlphaNum 32') });

function expectDistinctPasswords({ many }, count: number) {
  const passwords = Object.values<string>(many).filter((value) => alphanumeric(32).test(value));
  expect(new Set(passwords).size).toBe(count);
}

describe.skipIf(lacks('helm', 'kubectl', 'etcd', 'kube-apiserver'))('many generated values', () => {
  let destinations: Awaited<ReturnType<typeof startDestinations>>;
  beforeAll(async () => {
    destinations = await startDestinations();
  });
  afterAll(() => destinations?.stop());

  test.each([
    ['500 references in plain manifests', 500, manifests(secretOf(references(500), 'many'))],
    ["500 references in a chart's values", 500, referencesInChart(500)],
    ['2,000 draws', 2000, draws(2000)],
  ])('%s are made, kept and adopted in few runs of Helm', async (_, count, revision) => {
    const app = await destinations.application();
    const render = async () => {
      app.countHelmRuns();
      const rendered = await app.render(revision, PATIENCE);
      expect(app.helmRuns).toBeLessThanOrEqual(25);
      return rendered;
    };
    const first = await render();
    expectDistinctPasswords(first.secrets, count);
    await app.sync(first.objects);
    expect((await render()).text).toBe(first.text);
    await app.loseState();
    expect((await render()).text).toBe(first.text);
  });

  // A fast render may be over before it can be ended. What must never happen is that it goes on.
  function expectEndedOrWhole({ stdout, stderr }, code: string) {
    if (stdout === '') expect(errorCodes(stderr)).toEqual([code]);
    else expectDistinctPasswords(secretsIn(parseObjects(stdout)), 2000);
  }

  test.each([0, 5])('SIGTERM ends a render of 2,000 references, %i s after a run of Helm', async (seconds) => {
    const app = await destinations.application();
    app.countHelmRuns();
    let purser: ChildProcess;
    const onStart = (child) => {
      purser = child;
    };
    const outcome = app.attempt(referencesInChart(2000), { ...PATIENCE, onStart });
    await eventually(() => app.helmRuns > 0, 'a run of Helm');
    await Promise.race([sleep(seconds * 1000), outcome]);
    purser.kill('SIGTERM');
    expectEndedOrWhole(await outcome, 'interrupted');
  });

  test('the deadline ends a render of 2,000 references', async () => {
    const app = await destinations.application();
    const env = app.settings({ timeoutSeconds: 3 });
    expectEndedOrWhole(await app.attempt(referencesInChart(2000), { ...PATIENCE, env }), 'unavailable');
  });

  test('100 hashes of draws in one key take few runs of Helm, and hold still', async () => {
    const app = await destinations.application();
    const files = {
      'a.yaml': `{{ $all := list }}{{ range until 100 }}{{ $all = append $all (randAlphaNum 16 | sha256sum) }}{{ end }}
${secret('hashes', { all: 'join "\\n" $all' })}`,
    };
    app.countHelmRuns();
    const first = await app.deploy(chart(files));
    expect(app.helmRuns).toBeLessThanOrEqual(25);
    expect(new Set(first.secrets.hashes.all.split('\n')).size).toBe(100);
    expect((await app.render(chart(files, { unrelated: 1 }))).text).toBe(first.text);
  });

  test('50,001 draws are refused with the limit', async () => {
    const app = await destinations.application();
    expect(errorCodes(await app.failure(draws(50_001), PATIENCE))).toEqual(['limit']);
  });

  test('an edit that changes no draw costs at most two runs of Helm', async () => {
    const app = await destinations.application();
    const files = {
      'secret.yaml': secret('db', {
        guarded: `${liveText('db', 'guarded')} | default (randAlphaNum 16)`,
        url: 'printf "pg://shop:%s@db" (randAlphaNum 16)',
        hashed: 'randAlphaNum 16 | sha256sum',
        key: 'genPrivateKey "ecdsa"',
      }),
      'pods.yaml': workload('web', 'secret.yaml').replace('image: example', 'image: {{ .Values.image }}'),
    };
    // The first run through the counter asks that program for its capabilities.
    app.countHelmRuns();
    const first = await app.deploy(chart(files, { image: 'shop:1' }));
    for (const image of ['shop:2', 'shop:3']) {
      app.countHelmRuns();
      const { text } = await app.deploy(chart(files, { image }));
      expect(text).toBe(first.text.replace('shop:1', image));
      expect(app.helmRuns).toBeLessThanOrEqual(2);
    }
  });
});
