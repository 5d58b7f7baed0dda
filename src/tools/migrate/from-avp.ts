// A source that argocd-vault-plugin renders, for the plugin or for the gateway.
import * as z from 'zod/mini';
import { validate } from '../../access/settings/validate.ts';
import { refOf } from '../../argocd/build-variables.ts';
import { type HelmBlock, pluginParametersOf } from '../../argocd/helm-block.ts';
import { OPTION_PREFIX } from '../../argocd/options.ts';
import type { Environment } from '../../lib/process/run.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import { type AvpSource, discoverersOf } from '../repository/avp.ts';
import { checkScript, namesSettings } from '../repository/avp-command.ts';
import { readAvpHelm } from '../repository/avp-helm.ts';
import { unknownRef } from '../repository/render.ts';
import { type Conversion, pluginBlock, replaceBlock, type Subject, withoutDefaults } from './conversion.ts';
import { refusal } from './refusal.ts';

/** Settings that choose where a placeholder is read. Losing one could deploy another value. */
const STORE_SETTING = /^(AVP|VAULT|AWS|SOPS)_/i;

const pluginSchema = z.object({
  name: z.nullish(z.string()),
  env: z.nullish(z.array(z.object({ name: z.string() }))),
});
const PLUGIN_BLOCK = { code: 'input', where: 'plugin', manual: "Argo CD's manual on plugins" } as const;

/** Undefined if the source is as the target wants it. */
export function fromAvp(avp: AvpSource, subject: Subject): Conversion | undefined {
  const { source, target } = subject;
  validate(pluginSchema, source.at('plugin').value ?? {}, PLUGIN_BLOCK);
  const mayRunHelm = avp.isDiscovered && discoverersOf('helm', subject.definitions).length > 0;
  if (avp.type === undefined && (target === 'gateway' || mayRunHelm)) {
    throw refusal(
      'only its folder can tell whether the source is a chart, a kustomization or plain files',
      'Add --repo with a checkout of the source.',
    );
  }
  if (source.items('plugin', 'parameters').length > 0)
    throw refusal(
      'the plugin is given parameters of its own making',
      'Say the same with HELM_ARGS, or remove them, and run again.',
    );
  checkScript(avp);
  const helm = avp.type === 'helm' ? readAvpHelm(avp, certain(subject), subject.isTemplate) : undefined;
  checkEnv(
    [...avp.env].filter(([name]) => !helm?.used.has(name) && !subject.dropEnv.includes(name)),
    avp.script === undefined ? undefined : [...(helm?.used ?? [])],
  );
  const refFiles = helm?.block.valueFiles?.filter(refOf) ?? [];
  for (const path of refFiles) checkRefFile(path, subject);

  const blocks = target === 'plugin' ? forPlugin(avp, helm?.block, subject) : forGateway(avp, helm?.block, subject);
  const edit = replaceBlock(source, blocks);
  if (!edit.add && edit.remove.length === 0) return undefined;

  const notes = [...(helm?.notes ?? [])];
  if (refFiles.length > 0)
    notes.push(
      'a value file of another source now counts, which Argo CD never handed to the plugin: look at `argocd app diff` before you sync',
    );
  if (helm?.lacksNamespace && !subject.verifies)
    notes.push(
      "the plugin's command gives Helm no namespace, so the chart saw Argo CD's own or `default`, and now sees the destination's. Objects that use .Release.Namespace would move: --verify finds them, and --helm-namespace keeps them",
    );
  if (avp.isDiscovered)
    notes.push('no plugin is named, and the source is taken to be discovered by argocd-vault-plugin');
  if (avp.type === 'files' && avp.script === undefined && !subject.folder && target === 'gateway')
    notes.push(
      "going by the plugin's name, the source is taken to be plain files; --repo would show a chart or a kustomization",
    );
  if (namesSettings(avp))
    notes.push(
      "the plugin's command gives argocd-vault-plugin settings of its own: put that store and its login into Purser's settings (docs/projects.md)",
    );
  if (helm && avp.script === undefined)
    notes.push(
      `the paths show no definition of the plugin${avp.isDiscovered ? ' with a discovery rule' : ''}, so it is taken to run \`helm template $ARGOCD_APP_NAME --include-crds -n $ARGOCD_APP_NAMESPACE\``,
    );
  if (helm) notes.push("the chart now sees the destination's Kubernetes version and APIs, and may render more");
  return { edit, notes, becomesStable: helm !== undefined && subject.isStable, lacksNamespace: helm?.lacksNamespace };
}

function checkRefFile(path: string, { source, target }: Subject): void {
  if (!source.parent.items().some((each) => each.text('ref') === refOf(path))) throw unknownRef(path);
  if (target === 'plugin') {
    throw refusal(
      `${path} is in another source, and Argo CD does not hand those to a plugin`,
      "Use --to gateway, which reads it. If the file is in the chart's own repository, give its path from the chart.",
    );
  }
}

/** A name has a prefix only outside Argo CD's own namespace, and that need not be `argocd`. */
function certain({ variables }: Subject): Environment {
  return /^[a-z\d-]+_/.test(variables.ARGOCD_APP_NAME ?? '') ? { ...variables, ARGOCD_APP_NAME: undefined } : variables;
}

function forPlugin({ type }: AvpSource, block: HelmBlock | undefined, { plugin, isStable }: Subject): ValueMap {
  const options =
    type === 'helm' || type === undefined ? { resolve: 'after', ...(!isStable && { stable: false }) } : {};
  return pluginBlock(plugin, withoutDefaults({ ...(block && pluginParametersOf(block)), ...options }));
}

function forGateway({ type }: AvpSource, block: HelmBlock | undefined, { isStable }: Subject): ValueMap | undefined {
  // AVP reads nested folders, and Argo CD by default does not, so their objects would be pruned.
  if (!block) return type === 'files' ? { directory: { recurse: true } } : undefined;
  // The gateway itself resolves after Helm. Unlike AVP, it minds a placeholder that the chart does not use.
  const options = isStable ? { stable: 'true', resolve: 'after' } : { stable: 'false', allowUnused: 'true' };
  const own = Object.entries(options).map(([name, value]) => ({ name: OPTION_PREFIX + name, value }));
  return { helm: withoutDefaults({ ...block, parameters: [...(block.parameters ?? []), ...own] }) as ValueMap };
}

/** `read` has the names that the plugin's command reads, if that is known. */
function checkEnv(entries: [string, string][], read: string[] | undefined): void {
  // Purser tells the KV version from Vault's answer, and reads placeholders from Vault unless its settings say otherwise.
  const lost = entries.filter(
    ([name, value]) => value !== '' && name !== 'AVP_KV_VERSION' && `${name}=${value}` !== 'AVP_TYPE=vault',
  );
  if (lost.length === 0) return;
  const names = lost.map(([name]) => name);
  const drop = `--drop-env ${names.join(',')}`;
  const choosesStore = names.some((name) => STORE_SETTING.test(name));
  if (read && !choosesStore) {
    throw refusal(
      `plugin.env sets ${names.join(', ')}, which your plugin's \`generate\` does not read${read.length > 0 ? `: it reads only ${read.join(', ')}` : ''}`,
      `Pass ${drop} to keep today's render. If the setting was meant to count, add it to the migrated source.`,
    );
  }
  const first = choosesStore
    ? "Put the store and its login into Purser's settings, for this project if need be (docs/projects.md)"
    : "Add the plugin's definition to the paths, or make sure that nothing depends on it";
  throw refusal(`plugin.env sets ${names.join(', ')}, which Purser does not read`, `${first}. Then pass ${drop}.`);
}
