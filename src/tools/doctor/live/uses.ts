// What each source asks of Purser, as far as its Application shows it. References that are only in Git stay unseen.

import { pluginName, type ServiceAccount, settingsFor } from '../../../access/projects/project.ts';
import { isProjectName } from '../../../access/settings/contradictions.ts';
import type { Settings } from '../../../access/settings/schema.ts';
import { OPTION_PREFIX, withDefaults } from '../../../argocd/options.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { listAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { foundIn, type Reference } from '../../../syntax/references/reference.ts';
import { scan } from '../../../syntax/references/scan.ts';
import { childrenByParent, type DeclaredApplication, sourcesToRender } from '../../repository/setup.ts';
import type { YamlNode } from '../../repository/yaml-node.ts';
import { inputsOf } from '../inputs.ts';
import { optionsOf } from '../tools.ts';
import type { Scene } from './scene.ts';

export interface Use {
  application: DeclaredApplication;
  /** The Application in the cluster; undefined for one in a file. */
  object: ValueMap | undefined;
  source: YamlNode;
  /** Undefined where a template fills it in. */
  project: string | undefined;
  /** What renders it: Argo CD itself, Purser's plugin, a plugin that runs Purser, or any other. */
  renderer: 'native' | 'plugin' | 'helper' | 'foreign';
  references: Reference[];
  /** Its `purser.` parameters. */
  options: YamlNode[];
  /** `asked` by the source, or by a `default` that holds if the source turns out to be a chart. */
  stable: 'asked' | 'default' | undefined;
  isNewInstall: boolean;
  /** Its last comparison failed in Purser. */
  hasFailed: boolean;
}

export interface Project {
  name: string;
  /** The AppProject, or its location if it cannot be seen. */
  about: ValueMap | string;
  /** With its overrides. */
  settings: Settings;
  /** Whom it reads as: its own account, or in `single` mode Purser's. */
  accounts: ServiceAccount[];
  uses: Use[];
}

export function findUses(scene: Scene): Use[] {
  const children = childrenByParent(scene.setup);
  return scene.setup.applications.flatMap((application) =>
    sourcesToRender(application).map((source) => describe(application, source, children.get(application) ?? [], scene)),
  );
}

/** Whether a render of this source has Purser act as its project. */
export function involvesPurser({ renderer, references, options, stable, hasFailed }: Use, scene: Scene): boolean {
  if (renderer === 'plugin' || renderer === 'helper' || hasFailed) return true;
  if (scene.installation?.gateways.length === 0) return false;
  // Another plugin may resolve AVP's or Kapitan's syntax itself.
  if (renderer === 'foreign') return references.some(({ syntax }) => syntax === 'vals');
  return references.length > 0 || options.length > 0 || stable !== undefined;
}

/** Whether a render is sure to need the state, and a look at its destination. */
export function generates({ stable, references }: Use): boolean {
  return stable === 'asked' || references.some(({ store }) => store === 'generated');
}

function describe(application: DeclaredApplication, source: YamlNode, children: YamlNode[], scene: Scene): Use {
  const written = application.spec.text('project') || 'default';
  const project = isProjectName(written) ? written : undefined;
  const object = application.parent ? undefined : scene.objects.get(source.file);
  const renderer = rendererOf(source, scene);
  const options = optionsOf(source);
  const defaults = scene.settings && withDefaults({}, settingsFor(scene.settings, project));

  const flag = (name: 'stable' | 'newInstall'): boolean | undefined => {
    const given =
      options.findLast((each) => each.text('name')?.slice(OPTION_PREFIX.length) === name)?.at('value') ??
      source
        .items('plugin', 'parameters')
        .findLast((each) => each.text('name') === name)
        ?.at('string');
    return given && String(given.value) === 'true';
  };
  const isChart =
    source.at('helm').exists || source.at('chart').exists || textAt(object, 'status', 'sourceType') === 'Helm';
  const isStableByDefault =
    renderer === 'plugin' ? (defaults?.stable ?? true) : renderer === 'native' && isChart && defaults?.stable;

  return {
    application,
    object,
    source,
    project,
    renderer,
    references: referencesIn(source, children),
    options,
    stable: flag('stable') ? 'asked' : (flag('stable') ?? isStableByDefault) ? 'default' : undefined,
    isNewInstall: flag('newInstall') ?? defaults?.newInstall ?? false,
    hasFailed: listAt(object, 'status', 'conditions').some((condition) =>
      /error\[(identity|denied)\]/.test(textAt(condition, 'message') ?? ''),
    ),
  };
}

function rendererOf(source: YamlNode, scene: Scene): Use['renderer'] {
  if (!source.at('plugin').exists) return 'native';
  const name = source.text('plugin', 'name');
  const sidecar = scene.installation?.sidecars.find(({ plugin }) => plugin && plugin.name === name);
  if (sidecar) return sidecar.purser ?? 'foreign';
  return name === pluginName(scene.settings) ? 'plugin' : 'foreign';
}

/** A child Application among the values keeps its references for its own project. */
function referencesIn(source: YamlNode, children: YamlNode[]): Reference[] {
  return inputsOf(source, children)
    .flatMap(({ text }) => foundIn(scan(text, { avp: {} }) ?? []))
    .flatMap(({ reference }) => (reference instanceof PurserError ? [] : [reference]));
}
