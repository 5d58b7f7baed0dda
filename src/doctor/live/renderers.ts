// Sources that count on a gateway or a plugin which the cluster does not have.
import { isTemplated } from '../../applications/setup.ts';
import { suggestNearest } from '../../errors/nearest.ts';
import { finding, subjectOf } from '../finding.ts';
import { some } from './grant.ts';
import type { Installation } from './installation.ts';
import type { Scene } from './scene.ts';
import { ownPluginName, type Use } from './uses.ts';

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
    const message = `nothing reads ${some(options.map((option) => option.text('name') ?? ''))}: ${reason}`;
    notebook.add(finding('no-gateway', options[0], subjectOf(application), { message, fix: { text } }));
  }
  const [sealer] = installation.renderers;
  if (settings?.gateway?.seal && sealer) {
    const fix = { text: `${text} Until then, remove gateway.seal (in Purser's chart, settings.gateway.seal).` };
    notebook.note('no-gateway', sealer.workload, { message: `nothing opens what the plugin seals: ${reason}`, fix });
  }
}

export function checkPluginsServed(uses: Use[], scene: Scene, { sidecars, gateways }: Installation): void {
  const { notebook, setup, objects } = scene;
  const legacy = setup.plugins.filter(({ isLegacy, spec }) => isLegacy && objects.has(spec.file));
  const served = [...sidecars.flatMap(({ plugin, fault }) => (plugin && !fault ? [plugin] : [])), ...legacy];
  const names = served.map(({ name }) => name);
  const unseen = sidecars.filter(({ plugin, fault }) => !plugin && !fault);

  for (const { application, source, renderer, stable } of uses) {
    const isHandedOver = renderer === 'native' && stable !== undefined && gateways.length > 0;
    const name = isHandedOver ? ownPluginName(scene) : source.text('plugin', 'name');
    if (!name || isTemplated(name) || names.includes(name)) continue;
    if (unseen.length > 0) {
      const reason = `the definition in the container ${some(unseen.map(({ container }) => container.name))} cannot be seen`;
      const next = 'Make sure that it has this name, followed by its version if it has one.';
      notebook.notChecked(`whether a sidecar serves the plugin ${name}`, reason, next);
      continue;
    }

    const broken = sidecars.filter(({ plugin, fault }) => fault && (plugin?.name ?? name) === name);
    const detail =
      broken.map(({ container, fault }) => `the container ${container.name} ${fault}`).join('; ') ||
      (names.length > 0 ? `the repo-server has ${some(names)}` : 'the repo-server has none');
    const versioned = names.find((each) => each.startsWith(`${name}-`) && /^v?\d/.test(each.slice(name.length + 1)));
    const next =
      name === ownPluginName(scene)
        ? howToInstall('plugin')
        : 'Otherwise add its sidecar to the repo-server: in the argo-cd chart, under repoServer.extraContainers.';
    const text = versioned
      ? `A plugin's name includes its version: write ${versioned}${isHandedOver ? ' as gateway.plugin in the settings' : ''}.`
      : `${suggestNearest(name, names)}${next}`;
    const message = `no sidecar serves the plugin ${name}${isHandedOver ? ', which a stable chart needs' : ''}: ${detail}`;
    const place = isHandedOver ? source.at('helm') : source.at('plugin', 'name');
    notebook.add(finding('plugin-not-served', place, subjectOf(application), { message, fix: { text } }));
  }
}
