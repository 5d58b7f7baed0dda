// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are variables of the shell

import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { cured, diagnosis, found, indent, withSource } from '../../../test/support/doctor.js';
import { SEED } from '../../../test/support/fuzz.js';

const AVP = 'argocd-vault-plugin generate';
const plugin = (generate: object) =>
  stringify({ kind: 'ConfigManagementPlugin', metadata: { name: 'avp' }, spec: { generate } });
const under = (shell: string, script: string) => plugin({ command: shell.split(' '), args: [script] });
const ids = async (text: string) => (await diagnosis(text)).findings.map(({ id }) => id);
const commandOf = async (text: string) => parse(await cured(text)).spec.generate.command;

describe('a command that hides a failure', () => {
  const programs = mkdtempSync(join(tmpdir(), 'purser-test-'));
  afterAll(() => rmSync(programs, { recursive: true }));
  for (const [name, body] of Object.entries({ helm: 'exit 3', kustomize: 'exit 3', 'argocd-vault-plugin': 'cat' }))
    writeFileSync(join(programs, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });

  /** The status of `command` where Helm and Kustomize fail, and all else succeeds. */
  function statusOf([shell, ...args]: string[]): number | null {
    return spawnSync(shell, args, { stdio: 'ignore', env: { PATH: `${programs}:${process.env.PATH}` } }).status;
  }

  it.each([
    ['sh -c', `helm template $ARGOCD_APP_NAME \${ARGOCD_ENV_HELM_ARGS} . |\n${AVP} -\n`, 'pipe-hides-failure'],
    ['/bin/sh -ec', `kustomize build .|${AVP} -`, 'pipe-hides-failure'],
    ['bash -c', `# set -o pipefail\nhelm template . 2>&1 \\\n  | ${AVP} -`, 'pipe-hides-failure'],
    ['bash -c', `echo "set -o pipefail" >&2; helm template . | ${AVP} -`, 'pipe-hides-failure'],
    ['bash -c', `set -o pipefail; set +o pipefail; helm template . | ${AVP} -`, 'pipe-hides-failure'],
    ['bash -c', `(cd . && helm template .) | ${AVP} -`, 'pipe-hides-failure'],
    ['bash -c', `{ helm template .; } | ${AVP} -`, 'pipe-hides-failure'],
    ['bash -ec', `out="$(helm template . | ${AVP} -)"; echo "$out"`, 'pipe-hides-failure'],
    ['sh -c', `if true; then\n  helm template . | ${AVP} -\nelse\n  echo\nfi`, 'pipe-hides-failure'],
    ['bash -o pipefail -c', `bash -c 'helm template . | ${AVP} -'`, 'pipe-hides-failure'],
    ['sh -c', `cd . && exec env A=b sh -ec "bash -c 'kustomize build . | ${AVP} -'"`, 'pipe-hides-failure'],
    ['sh -c', `sh -c 'helm template . || true'`, 'ignored-failure'],
    ['sh -c', String.raw`sh -c "echo \"\$(helm template .)\" | ${AVP} -"`, 'ignored-failure'],
    ['bash -eo pipefail -c', `echo "$(helm template .)" | ${AVP} -`, 'ignored-failure'],
    ['sh -c', 'if true; then A=b printf %s "`kustomize build .`"; fi', 'ignored-failure'],
    ['bash -c', `${AVP} - <<< "$(helm template .)"`, 'ignored-failure'],
    ['bash -c', `${AVP} - < <(helm template .)`, 'ignored-failure'],
    ['bash -ec', `export out="$(helm template .)"; echo "$out" | ${AVP} -`, 'ignored-failure'],
    ['sh -c', `out=$(helm template .)\necho "$out" | ${AVP} -`, 'ignored-failure'],
    ['sh -c', 'helm template . || true', 'ignored-failure'],
    ['sh -c', `helm template . > /dev/null; ${AVP} all.yaml`, 'ignored-failure'],
    ['bash -o pipefail -c', `helm template . | ${AVP} -\necho done >&2`, 'ignored-failure'],
  ])('%s %j exits with 0, and its correction does not', async (shell, script, id) => {
    expect(await ids(under(shell, script))).toEqual([id]);
    expect(statusOf([...shell.split(' '), script])).toBe(0);
    expect(statusOf(await commandOf(under(shell, script)))).toBe(3);
  });

  it.each([
    ['bash -c', `set -o pipefail; helm template . | ${AVP} -`],
    ['bash -c', `set -euo pipefail\nhelm template . | ${AVP} -\nrm -f tmp`],
    ['bash -c', `set -e -o pipefail && helm template . | ${AVP} -`],
    ['bash -o pipefail -c', `helm template . | ${AVP} -`],
    ['/usr/bin/env bash -euo pipefail -c', `helm template . | ${AVP} -`],
    ['sh -c', `bash -o pipefail -c 'helm template . | ${AVP} -'`],
    ['sh -c', `out=$(helm template .) && echo "$out" | ${AVP} -`],
    ['sh -ec', `out=$(helm template .); echo "$out" | ${AVP} -`],
    ['sh -c', 'echo "$(date) $(argocd-vault-plugin version)" >&2; helm template .'],
    ['sh -c', 'helm dependency build || true; helm template . || exit 1'],
    ['sh -c', `helm template . --set 'a=b|c' --set "d=<(e)|f" --set g=h\\|i # a | b`],
    ['sh -c', `echo "$ARGOCD_ENV_A" | ${AVP} -`],
    ['sh -c', 'if ls | grep -q a; then helm template .; fi'],
    ['sh -c', 'case "$A" in\n  a|b) helm template . ;;\n  c|d) kustomize build . ;;\nesac'],
    ['sh -c', 'cat <<EOF\ndata: |\n  a | b <(c)\nEOF\n'],
    ['bash -c', '[[ $A =~ a|b ]] && echo $((1|2)) ${A//|/,}'],
    ['bash -c', 'helm template . > all.yaml; status=$?; cat all.yaml; exit $status'],
    ['sh -c', `${AVP} -s argocd:avp --config-path /etc/avp.yaml ./ 2>/dev/null`],
  ])('is not %s %j', async (shell, script) => {
    expect(await ids(under(shell, script))).toEqual([]);
  });

  it('is reported at its line in the script in a ConfigMap', async () => {
    const definition = under('sh -c', `helm dependency build >&2 &&\nhelm template . | ${AVP} -\n`);
    const text = `apiVersion: v1\nkind: ConfigMap\ndata:\n  avp.yaml: |\n${indent(definition, 4)}`;
    expect(await found(text)).toEqual(['16 pipe-hides-failure']);
    expect(await cured(text)).toContain('pipefail');
  });
});

it('a corrected script keeps the arguments that are no credentials', async () => {
  const script = `helm template --namespace team1-prod --kube-version v1.31.0 --set tier=web1,a.b=$B . | ${AVP} -`;
  expect((await commandOf(under('bash -c', script))).at(-1)).toBe(script);
});

it('a script with many faults has ten findings, and one correction for all', async () => {
  const script = 'echo "$(helm template .)"; '.repeat(30);
  expect(await ids(under('bash -ec', script))).toHaveLength(10);
  expect(await ids(plugin({ command: await commandOf(under('bash -ec', script)) }))).toEqual([]);
});

it('<(...) needs bash', async () => {
  const script = 'helm template . -f <(echo "$ARGOCD_ENV_HELM_VALUES")';
  expect(await ids(under('sh -c', script))).toEqual(['needs-bash']);
  expect(await commandOf(under('sh -c', script))).toEqual(['bash', '-c', script]);
});

it.each([
  [`helm template . | ${AVP} . -`, `helm template . | ${AVP} -`],
  [`helm template . | ${AVP} - ./`, `helm template . | ${AVP} -`],
  [`helm template . | ${AVP} -s avp "."`, `helm template . | ${AVP} -s avp -`],
  [`/usr/local/bin/${AVP} . -`, `/usr/local/bin/${AVP} .`],
])('generate takes one input: %s', async (script, corrected) => {
  expect(await ids(under('bash -o pipefail -c', script))).toEqual(['generate-input']);
  expect((await commandOf(under('bash -o pipefail -c', script))).at(-1)).toBe(corrected);
});

it('generate takes one input without a shell too', async () => {
  const text = plugin({ command: ['argocd-vault-plugin'], args: ['generate', '.', '-'] });
  expect(await commandOf(text)).toEqual(['argocd-vault-plugin', 'generate', '.']);
});

it('any text is a script', async () => {
  const piece = fc.constantFrom(
    ...'|&;()<>`"\'\\\n#${} '.split(''),
    'helm template',
    '$(',
    '<<',
    'bash -c ',
    'case a in ',
    'a=',
    AVP,
  );
  await fc.assert(
    fc.asyncProperty(fc.array(piece, { maxLength: 30 }), async (pieces) => {
      expect(await ids(under('bash -c', pieces.join('')))).not.toContain('needs-bash');
    }),
    { seed: SEED, numRuns: 500 },
  );
  for (const script of ['$('.repeat(5000), '`(`', `case ${'"'.repeat(99)}`]) {
    expect(await ids(under('bash -c', script))).toEqual([]);
  }
});

describe("Vault's settings on the repo-server", () => {
  const SIDECAR = '- name: avp\n  command: [/var/run/argocd/argocd-cmp-server]\n';
  const ENV = 'env:\n- { name: TZ, value: UTC }\n- { name: VAULT_ADDR, value: "https://vault:8200" }\n';
  const ENV_FROM = 'envFrom:\n- secretRef: { name: argocd-vault-plugin-credentials }\n';
  const values = (own: string, sidecar = SIDECAR) => `repoServer:\n${indent(`${own}extraContainers:\n${sidecar}`, 2)}`;
  const patch = (containers: string) =>
    `kind: Deployment\nmetadata: { name: argocd-repo-server }\nspec:\n  template:\n    spec:\n      containers:\n${indent(containers, 6)}`;
  const main = `- name: argocd-repo-server\n${indent(ENV, 2)}`;

  it.each([
    [values(ENV), 4, 'VAULT_ADDR'],
    [values(ENV_FROM), 3, 'argocd-vault-plugin-credentials'],
    [patch(main + SIDECAR), 10, 'VAULT_ADDR'],
    [values(ENV.replace('VAULT_ADDR', 'AVP_TYPE'), SIDECAR.replace('avp', 'secrets')), 4, 'AVP_TYPE'],
  ])('belong on the sidecar: %#', async (text, line, setting) => {
    expect(await found(text)).toEqual([`${line} settings-on-repo-server`]);
    expect((await cured(text)).split('cmp-server')[1]).toContain(setting);
  });

  it('are found across patches', async () => {
    expect(await found({ 'a.yaml': patch(main), 'b.yaml': patch(SIDECAR) })).toEqual(['10 settings-on-repo-server']);
  });

  it.each([
    ['there is no sidecar', patch(main)],
    ['the sidecar is for something else', values(ENV, '- name: logs')],
    ['the sidecar has a Secret of its own', values(ENV, `${SIDECAR}  envFrom: [{ secretRef: { name: own } }]`)],
    ['the plugin names its settings', `${values(ENV)}---\n${under('sh -c', `${AVP} -s argocd:avp .`)}`],
  ])('may stay if %s', async (_, text) => {
    expect(await found(text)).toEqual([]);
  });
});

const avp = (script: string) =>
  `---\nkind: ConfigManagementPlugin\nmetadata: { name: avp }\nspec:\n  generate:\n    command: [bash, -eo, pipefail, -c, '${script} | argocd-vault-plugin generate -']\n`;
const READS_ARGS = 'helm template ${ARGOCD_ENV_HELM_ARGS} .';
const setting = (name: string) => withSource(`plugin:\n  name: avp\n  env:\n  - { name: ${name}, value: a }`);

it.each([
  ['HELM_VALUES', READS_ARGS],
  ['helm_args', READS_ARGS],
  ['HELM', READS_ARGS],
  ['HELM_ARGS', 'helm template $HELM_ARGS .'],
])('%s is not read by %s', async (name, script) => {
  expect(await found(setting(name) + avp(script))).toEqual(['14 ignored-plugin-env']);
});

it.each([
  ['HELM_ARGS', READS_ARGS],
  ['AVP_SECRET', READS_ARGS],
  ['TIER', './render.sh'],
  ['TIER', 'kustomize build . | envsubst'],
  ['TIER', 'kustomize build --enable-alpha-plugins .'],
])('%s may be read by %s', async (name, script) => {
  expect(await found(setting(name) + avp(script))).toEqual([]);
});

it('an option needs the gateway, if the files show an Argo CD without one', async () => {
  const stable = withSource('helm:\n  parameters:\n  - { name: purser.stable, value: "true" }');
  expect(await found(stable + avp(READS_ARGS))).toEqual(['13 no-gateway']);
  expect(await found(stable + avp(READS_ARGS), { hasGateway: true })).toEqual([]);
  expect((await diagnosis(stable)).findings).toEqual([]);
});
