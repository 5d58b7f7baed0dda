// Vault's settings on the repo-server's own container, where a sidecar cannot see them.
import { dirname } from 'node:path';
import type { Value } from '../../lib/yaml/value.ts';
import type { DeclarativeSetup } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { ELIDED, elideText } from './credentials/elide.ts';
import { type Finding, finding, replaceWith } from './finding.ts';
import { commandsOf, isGateway, mentionsResolver, type RenderingTools } from './tools.ts';

const SETTING = /^(AVP_|VAULT_|PURSER_CONFIG$)/;
/** Only these have their value shown. */
const HARMLESS = /_(ADDR|TYPE|ROLE|PATH|NAMESPACE|VERSION|CACERT|CAPATH|VERIFY|CONFIG|TIMEOUT|RETRIES)$/;
const OWN_SETTINGS = / (-c|-s|--config|--config-path|--secret-name)[ =]/;

export function* checkRepoServers(setup: DeclarativeSetup, { resolvers }: RenderingTools): Generator<Finding> {
  // A plugin that is handed a file or a Secret of settings needs no variables.
  if (resolvers.length > 0 && resolvers.every((plugin) => commandsOf(plugin).some((it) => OWN_SETTINGS.test(it))))
    return;
  // One patch may add the sidecars, and another beside it the settings.
  const fromPatches = setup.repoServers.flatMap(({ main, sidecars }) => (main ? [] : sidecars));

  for (const { main, sidecars } of setup.repoServers) {
    if (!main) continue;
    const variables = [...main.items('env'), ...main.items('extraEnvVars')].filter((it) => SETTING.test(nameOf(it)));
    const bundles = main.items('envFrom').filter((bundle) => holdsSettings(bundle, setup));
    const beside = fromPatches.filter(({ file }) => dirname(file) === dirname(main.file));
    const candidates = (sidecars.length > 0 ? sidecars : beside).filter((sidecar) => !isGateway(sidecar));
    const named = candidates.filter(mentionsResolver);
    // Without the plugins' definitions, a variable of argocd-vault-plugin's shows that one of the sidecars runs it.
    const isInUse =
      resolvers.length > 0 || (setup.plugins.length === 0 && variables.some((it) => nameOf(it).startsWith('AVP_')));
    for (const sidecar of named.length > 0 ? named : candidates.filter((it) => isInUse && servesPlugin(it))) {
      const own = sidecar.items('env').map(nameOf);
      if (own.includes('PURSER_CONFIG') || sidecar.items('envFrom').some((it) => mayHoldSettings(it, bundles, setup)))
        continue;
      const missing = variables.filter((variable) => !own.includes(nameOf(variable)));
      if (missing.length > 0) yield misplaced(missing, sidecar.at('env'));
      if (bundles.length > 0 && !own.includes('AVP_TYPE')) yield misplaced(bundles, sidecar.at('envFrom'));
    }
  }
}

function servesPlugin(sidecar: YamlNode): boolean {
  return String(sidecar.at('command').value).includes('cmp-server');
}

function misplaced(entries: YamlNode[], target: YamlNode): Finding {
  const sidecar = target.parent.text('name');
  const names = entries.map(nameOf).join(', ');
  return finding('settings-on-repo-server', entries[0] as YamlNode, undefined, {
    message: `the repo-server's container has ${names}, and the sidecar ${sidecar} does not`,
    fix: replaceWith(
      `Move the settings to the container ${sidecar}, at ${target.file}:${target.parent.line}.`,
      target,
      [...target.items(), ...entries].map(shown),
    ),
  });
}

function shown(entry: YamlNode): Value {
  const name = nameOf(entry);
  if (!entry.at('value').exists) return entry.value ?? null;
  if (HARMLESS.test(name)) return { name, value: elideText(String(entry.at('value').value)) };
  return { name, value: ELIDED };
}

/** Of a variable, or of the Secret or ConfigMap in an `envFrom`. */
function nameOf(entry: YamlNode): string {
  return entry.text('name') ?? entry.text('secretRef', 'name') ?? entry.text('configMapRef', 'name') ?? '';
}

/** The keys of what an `envFrom` names, if that is among the files. */
function keysOf(bundle: YamlNode, { objects }: DeclarativeSetup): string[] | undefined {
  const kind = bundle.at('secretRef').exists ? 'Secret' : 'ConfigMap';
  const object = objects.find((it) => it.text('kind') === kind && it.text('metadata', 'name') === nameOf(bundle));
  return object && [...object.entries('data'), ...object.entries('stringData')].map(({ key }) => String(key));
}

function holdsSettings(bundle: YamlNode, setup: DeclarativeSetup): boolean {
  return keysOf(bundle, setup)?.some((key) => SETTING.test(key)) ?? /vault|avp/i.test(nameOf(bundle));
}

function mayHoldSettings(bundle: YamlNode, known: YamlNode[], setup: DeclarativeSetup): boolean {
  return known.some((it) => nameOf(it) === nameOf(bundle)) || !keysOf(bundle, setup) || holdsSettings(bundle, setup);
}
