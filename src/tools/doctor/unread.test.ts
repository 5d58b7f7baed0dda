// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are variables of the shell
import { expect, it } from 'vitest';
import { diagnosis, found, withSource } from '../../../test/support/doctor.js';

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
