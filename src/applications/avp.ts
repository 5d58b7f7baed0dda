// Recognises the sources that argocd-vault-plugin (AVP) renders.
import type { Repository } from '../files/repository.ts';
import { detectType, type SourceType } from '../sources/source.ts';
import { listAt, textAt, type ValueMap, valueAt } from '../yaml/value.ts';
import { holdsPlaceholders } from './avp-markers.ts';

export interface AvpSetup {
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
}

export interface AvpClues {
  /** The source's folder, if it is at hand. */
  folder?: Repository;
  /** The `generate` commands of the plugins whose definitions are known, by name. */
  scripts?: ReadonlyMap<string, string>;
}

const AVP_NAME = /vault-(plugin|helm|kustomize)|(^|[-_.])avp($|[-_.])/i;
const AVP_COMMAND = /\b(argocd-vault-plugin|purser)\s+generate\b/;

/** Undefined for a source that is native or another plugin's, as far as `clues` tell. */
export function recogniseAvp(source: ValueMap, { folder, scripts }: AvpClues = {}): AvpSetup | undefined {
  const name = textAt(source, 'plugin', 'name');
  const env = new Map(
    listAt(source, 'plugin', 'env').map((entry) => [textAt(entry, 'name') ?? '', `${valueAt(entry, 'value') ?? ''}`]),
  );
  const names = [...env.keys()];
  const hasHelmVariables = names.some((each) => /^HELM_(ARGS|VALUES)$/i.test(each));
  const found = textAt(source, 'chart') || hasHelmVariables ? 'helm' : folder && detectType(folder.directory);

  if (name) {
    const script = scripts?.get(name);
    if (script === undefined ? !AVP_NAME.test(name) : !AVP_COMMAND.test(script)) return undefined;
    // The name of AVP's plugin for plain files is also given to others, so what the source holds comes first.
    const byName = found ?? (/^argocd-vault-plugin(-v?\d.*)?$/.test(name) ? 'files' : undefined);
    const isChained = script === undefined && /helm.*kustomize|kustomize.*helm|helmfile/i.test(name);
    return {
      type: typeNamedIn(script ?? name) ?? (script === undefined ? byName : 'files'),
      isDiscovered: false,
      env,
      script,
      isChained,
    };
  }

  const has = (block: string): boolean => Boolean(valueAt(source, block));
  // Any of these blocks keeps Argo CD from asking the plugins.
  if (!has('plugin') && ['helm', 'kustomize', 'directory'].some(has)) return undefined;
  const isSure = hasHelmVariables || names.some((each) => /^(AVP|VAULT)_/.test(each));
  const isAvp = isSure || (folder ? holdsPlaceholders(folder) : has('plugin'));
  if (!isAvp) return undefined;
  const [script, ...rivals] = [...(scripts?.values() ?? [])].filter(
    (each) => AVP_COMMAND.test(each) && (typeNamedIn(each) ?? 'files') === found,
  );
  return { type: found, isDiscovered: true, env, script: rivals.length === 0 ? script : undefined };
}

function typeNamedIn(text: string): SourceType | undefined {
  return /helm(?!file)/i.test(text) && !/kustomize build.*--enable-helm/.test(text)
    ? 'helm'
    : /kustomize/i.test(text)
      ? 'kustomize'
      : undefined;
}
