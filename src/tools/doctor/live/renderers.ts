// Sources that count on a gateway or a plugin which the cluster does not have.

import { pluginName } from '../../../access/projects/project.ts';
import { suggestNearest } from '../../../lib/errors/error.ts';
import { isTemplated } from '../../repository/setup.ts';
import { finding, subjectOf } from '../finding.ts';
import type { Installation } from './installation.ts';
import { firstFew } from './notebook.ts';
import type { Scene } from './scene.ts';
import type { Use } from './uses.ts';
import { runsLegacyPlugins } from './version.ts';

const HOW_TO_MEND_SIDECAR =
  "Correct that container's mounts. Purser's own definition is in the ConfigMap purser, which its chart makes.";

function howToInstall(part: 'gateway' | 'plugin'): string {
  return `Install the ${part}: add deploy/kustomize/${part} to Argo CD's kustomization, or deploy/argo-cd-values/${part}.yaml (both.yaml for both) to the argo-cd chart's values.`;
}

/** For an Argo CD whose controller reaches no gateway. References are left to the checks of files. */
export function reportUnread(uses: Use[], { notebook, settings }: Scene, installation: Installation): void {
  const isBypassed = installation.gateways.length > 0;
  const reason = isBypassed ? 'the application controller goes around the gateway' : 'the cluster has no gateway';
  const text = isBypassed ? 'Correct the finding gateway-bypassed.' : howToInstall('gateway');

  for (const { application, options } of uses) {
    if (!options[0]) continue;
    const message = `nothing reads ${firstFew(options.map((option) => option.text('name') ?? ''))}: ${reason}`;
    notebook.add(finding('no-gateway', options[0], subjectOf(application), { message, fix: { text } }));
  }
  const [sealer] = installation.renderers;
  if (settings?.gateway?.seal && sealer) {
    const fix = { text: `${text} Until then, remove gateway.seal (in Purser's chart, settings.gateway.seal).` };
    notebook.note('no-gateway', sealer.workload, { message: `nothing opens what the plugin seals: ${reason}`, fix });
  }
}

export function checkPluginsServed(uses: Use[], scene: Scene, { sidecars, gateways, repoServers }: Installation): void {
  const { notebook, setup, objects } = scene;
  const legacy = setup.plugins.filter(({ isLegacy, spec }) => isLegacy && objects.has(spec.file));
  const names = sidecars.flatMap(({ plugin, fault }) => (plugin && !fault ? [plugin.name] : []));
  if (repoServers.every(runsLegacyPlugins)) names.push(...legacy.map(({ name }) => name));
  const unseen = sidecars.filter(({ plugin, fault }) => !plugin && !fault);

  for (const { application, source, renderer, stable } of uses) {
    const isHandedOver = renderer === 'native' && stable !== undefined && gateways.length > 0;
    const name = isHandedOver ? pluginName(scene.settings) : source.text('plugin', 'name');
    if (!name || isTemplated(name) || names.includes(name)) continue;
    if (unseen.length > 0) {
      const reason = `the definition in the container ${firstFew(unseen.map(({ container }) => container.name))} cannot be seen`;
      const next = 'Make sure that it has this name, followed by its version if it has one.';
      notebook.notChecked(`whether a sidecar serves the plugin ${name}`, reason, next);
      continue;
    }

    const broken = sidecars.filter(({ plugin, fault }) => fault && (plugin?.name ?? name) === name);
    const reasons = broken.map(({ container, fault }) => `the container ${container.name} ${fault}`);
    if (legacy.some((plugin) => plugin.name === name)) reasons.push('since 2.8, Argo CD runs no plugin from argocd-cm');
    const reason = reasons.join('; ') || `the repo-server has ${firstFew(names) || 'none'}`;
    const message = `no sidecar serves the plugin ${name}${isHandedOver ? ', which a stable chart needs' : ''}: ${reason}`;
    const text = broken.length > 0 ? HOW_TO_MEND_SIDECAR : howToServe(name, names, isHandedOver, scene);
    const place = isHandedOver ? source.at('helm') : source.at('plugin', 'name');
    notebook.add(finding('plugin-not-served', place, subjectOf(application), { message, fix: { text } }));
  }
}

function howToServe(name: string, served: string[], isHandedOver: boolean, scene: Scene): string {
  const versioned = served.find((each) => each.startsWith(`${name}-`) && /^v?\d/.test(each.slice(name.length + 1)));
  if (versioned) {
    return `A plugin's name includes its version: write ${versioned}${isHandedOver ? ' as gateway.plugin in the settings' : ''}.`;
  }
  if (name === pluginName(scene.settings)) return howToInstall('plugin');
  return `${suggestNearest(name, served)}A plugin needs a sidecar in the repo-server's pod: in the argo-cd chart, under repoServer.extraContainers.`;
}
