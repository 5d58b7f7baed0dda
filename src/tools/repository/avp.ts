// Recognises the sources that argocd-vault-plugin (AVP) renders.

import { detectType, type SourceType } from '../../argocd/renderer.ts';
import type { Repository } from '../../lib/files/repository.ts';
import { listAt, textAt, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { holdsPlaceholders } from './avp-markers.ts';

export interface AvpSource {
  /** What is piped into AVP, or `files`. Undefined where only the source's folder could tell. */
  type: SourceType | undefined;
  /** No plugin is named, so Argo CD takes the first whose discovery rule matches. */
  isDiscovered: boolean;
  /** `plugin.env`, as written. */
  env: ReadonlyMap<string, string>;
  /** The plugin's `generate` command, if its definition is known. */
  script?: string;
  /** The plugin's name says that it runs Helmfile, or both Helm and Kustomize. */
  isChained?: boolean;
  /** The names of the plugins that may render the source, if their commands differ. */
  rivals?: string[];
  /** The namespace that Helm takes in the sidecar when its command names none, if that is known. */
  helmNamespace?: string;
}

export interface PluginScript {
  name: string;
  /** What it runs to render a source. */
  script: string;
  /** It has a discovery rule, and so may render a source that names no plugin. */
  discovers: boolean;
}

export interface AvpClues extends Pick<AvpSource, 'helmNamespace'> {
  /** The source's folder, if it is at hand. */
  folder?: Repository;
  definitions?: readonly PluginScript[];
}

const AVP_NAME = /vault-(plugin|helm|kustomize)|(^|[-_.])avp($|[-_.])/i;
const AVP_COMMAND = /\b(vault-plugin|avp|purser)\s+generate\b/;

/** Undefined for a source that is native or another plugin's, as far as `clues` tell. */
export function recogniseAvp(source: ValueMap, clues: AvpClues = {}): AvpSource | undefined {
  const { folder, definitions = [], helmNamespace } = clues;
  const name = textAt(source, 'plugin', 'name');
  const env = new Map(
    listAt(source, 'plugin', 'env').map((entry) => [textAt(entry, 'name') ?? '', `${valueAt(entry, 'value') ?? ''}`]),
  );
  const names = [...env.keys()];
  const hasHelmVariables = names.some((each) => /^HELM_(ARGS|VALUES)$/i.test(each));
  const found = textAt(source, 'chart') || hasHelmVariables ? 'helm' : folder && detectType(folder.directory);

  if (name) {
    const namesakes = definitions.filter((each) => each.name === name);
    const script = (namesakes.find(runsAvp) ?? namesakes[0])?.script;
    if (script === undefined ? !AVP_NAME.test(name) : !AVP_COMMAND.test(script)) return undefined;
    // The name of AVP's plugin for plain files is also given to others, so what the source holds comes first.
    const byName = found ?? (/^argocd-vault-plugin(-v?\d.*)?$/.test(name) ? 'files' : undefined);
    const isChained = script === undefined && /helm/i.test(name) && /kustomize|helmfile/i.test(name);
    return {
      type: typeNamedIn(script ?? name) ?? (script === undefined ? byName : 'files'),
      isDiscovered: false,
      env,
      script,
      isChained,
      rivals: rivalsAmong(namesakes),
      helmNamespace,
    };
  }

  const has = (block: string): boolean => Boolean(valueAt(source, block));
  // Any of these blocks keeps Argo CD from asking the plugins.
  if (!has('plugin') && ['helm', 'kustomize', 'directory'].some(has)) return undefined;
  const isSure = hasHelmVariables || names.some((each) => /^(AVP|VAULT)_/.test(each));
  const isAvp = isSure || (folder ? holdsPlaceholders(folder) : has('plugin'));
  if (!isAvp) return undefined;
  const finders = discoverersOf(found, definitions);
  return {
    type: found,
    isDiscovered: true,
    env,
    script: finders[0]?.script,
    rivals: rivalsAmong(finders),
    helmNamespace,
  };
}

/** The plugins of AVP that may discover a source of this type. */
export function discoverersOf(type: SourceType | undefined, definitions: readonly PluginScript[]): PluginScript[] {
  return definitions.filter(
    (each) => each.discovers && runsAvp(each) && (typeNamedIn(each.script) ?? 'files') === type,
  );
}

export function runsAvp({ script }: PluginScript): boolean {
  return AVP_COMMAND.test(script);
}

function rivalsAmong(definitions: readonly PluginScript[]): string[] | undefined {
  const commands = new Set(definitions.map(({ script }) => script.replace(/\s+/g, ' ')));
  return commands.size > 1 ? [...new Set(definitions.map(({ name }) => name))] : undefined;
}

function typeNamedIn(text: string): SourceType | undefined {
  return /helm(?!file)/i.test(text) && !(text.includes('kustomize build') && text.includes('--enable-helm'))
    ? 'helm'
    : /kustomize/i.test(text)
      ? 'kustomize'
      : undefined;
}
