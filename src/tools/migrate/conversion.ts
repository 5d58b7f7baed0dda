// What the conversions of a source share.

import { HELM_SETTINGS } from '../../argocd/helm-block.ts';
import { type PluginParameters, writeParameters } from '../../argocd/plugin-parameters.ts';
import { BLOCKS } from '../../argocd/renderer.ts';
import type { Repository } from '../../lib/files/repository.ts';
import type { Environment } from '../../lib/process/run.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import type { PluginScript } from '../repository/avp.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import type { Edit } from './edit.ts';
import type { Editor } from './text/editor.ts';

export interface Wishes {
  target: 'plugin' | 'gateway';
  /** The name of Purser's plugin. */
  plugin: string;
  isStable: boolean;
  verifies: boolean;
  /** Names in `plugin.env` that may be lost. */
  dropEnv: readonly string[];
  /** The namespace that Helm takes in AVP's sidecar when its command names none. */
  helmNamespace?: string;
}

export interface Subject extends Wishes {
  source: YamlNode;
  /** The source's folder, if it is at hand. */
  folder: Repository | undefined;
  /** The plugins that are defined among the paths. */
  definitions: readonly PluginScript[];
  variables: Environment;
  isTemplate: boolean;
  editor: Editor;
}

export interface Conversion {
  edit: Edit;
  notes: string[];
  /** It is a chart, and nothing in it will be drawn anew. */
  becomesStable: boolean;
  /** Helm saw a namespace that is not known, and will see the destination's. */
  lacksNamespace?: boolean;
}

/** Puts `blocks` in the place of whichever the source has. */
export function replaceBlock(source: YamlNode, blocks?: ValueMap): Edit {
  return { path: source.path, remove: BLOCKS.filter((key) => source.at(key).value !== undefined), add: blocks };
}

export function pluginBlock(name: string, parameters: PluginParameters): ValueMap {
  const entries = writeParameters(parameters);
  return { plugin: entries.length > 0 ? { name, parameters: entries } : { name } };
}

/** Without the Helm flags that are off, as they are by default. */
export function withoutDefaults<Settings extends object>(settings: Settings): Settings {
  const isDefault = ([name, value]: [string, unknown]): boolean =>
    value === undefined || (value === false && name in HELM_SETTINGS);
  return Object.fromEntries(Object.entries(settings).filter((entry) => !isDefault(entry))) as Settings;
}
