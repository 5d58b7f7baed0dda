// From an AVP set-up for Helm to the `helm:` block that renders the same.

import { BUILD_VARIABLE, refOf, replaceVariables } from '../../argocd/build-variables.ts';
import type { HelmBlock } from '../../argocd/helm-block.ts';
import { PurserError } from '../../lib/errors/error.ts';
import type { Environment } from '../../lib/process/run.ts';
import { mapStrings, type Value } from '../../lib/yaml/value.ts';
import type { AvpSetup } from './avp.ts';
import { helmCommandOf } from './avp-command.ts';
import { readHelmFlags } from './avp-helm-flags.ts';

export interface AvpHelm {
  block: HelmBlock;
  /** The names in `plugin.env` that `block` stands for. */
  used: ReadonlySet<string>;
  notes: string[];
  /** Nothing tells which namespace Helm took, and `block` leaves it to the destination. */
  lacksNamespace: boolean;
}

/** The `$values` of `-f $values/a.yaml`. */
const REF_OF_FILE = /(?<=(?:-f|--values)[ =]?|\.ya?ml,)\$?(\$[\w-]+)(?=\/)/g;

/**
 * `variables` are the build variables that the Application itself fixes. In an ApplicationSet's template, `{{ }}` is
 * replaced before Argo CD or the shell sees it, so it is carried over untouched.
 */
export function readAvpHelm(setup: AvpSetup, variables: Environment, isTemplate = false): AvpHelm {
  const notes = new Set<string>();
  const kept: string[] = [];
  const mask = (text: string): string => `\ue000${kept.push(text) - 1}\ue001`;
  const { words, used } = helmCommandOf(setup, (name) => {
    const text = setup.env.get(name) ?? '';
    let masked = isTemplate ? replaceActions(text, mask) : text;
    if (/ARGS/i.test(name)) masked = masked.replace(REF_OF_FILE, (all, ref) => (refOf(`${ref}/`) ? mask(ref) : all));
    return withoutUnknownVariables(masked, () =>
      notes.add(`Argo CD drops each $NAME that it does not know from ${name}, so the result lacks it too`),
    );
  });
  if (words.some((word) => typeof word === 'string' && /["']/.test(word)))
    notes.add("the shell leaves the quotes in Helm's arguments where they are, so they stay part of the values");

  const {
    releaseName,
    namespace = setup.helmNamespace,
    kubeVersion,
    apiVersions,
    values,
    ...rest
  } = readHelmFlags(words);
  // Argo CD expands variables only in paths and in the values of parameters.
  const fixed = (text: string | undefined, byDefault?: string): string | undefined =>
    text === undefined || text.replace(/^\$\{(\w+)\}$/, '$$$1') === `$${byDefault}`
      ? undefined
      : expand(text, variables);
  const block: HelmBlock = {
    releaseName: fixed(releaseName, 'ARGOCD_APP_NAME'),
    namespace: fixed(namespace, 'ARGOCD_APP_NAMESPACE'),
    kubeVersion: fixed(kubeVersion, 'KUBE_VERSION'),
    apiVersions: apiVersions?.flatMap((version) => fixed(version, 'KUBE_API_VERSIONS') ?? []),
    ...rest,
    values: fixed(values),
  };
  if (/\$\{?KUBE_/.test(JSON.stringify(rest))) throw unknownVariable('KUBE_VERSION');
  const unmask = (text: string): string => text.replace(/\ue000(\d+)\ue001/g, (_mask, index) => kept[index] ?? '');
  return {
    block: mapStrings(block as Value, unmask) as HelmBlock,
    used,
    notes: [...notes],
    lacksNamespace: namespace === undefined,
  };
}

function replaceActions(text: string, replace: (action: string) => string): string {
  // Beyond the last `}}`, each `{{` would search the rest of the text in vain.
  const end = text.includes('}}') ? text.lastIndexOf('}}') + 2 : 0;
  return text.slice(0, end).replace(/\{\{.*?\}\}/gs, replace) + text.slice(end);
}

function withoutUnknownVariables(text: string, onDrop: () => void): string {
  const keep = (name: string): string => {
    if (BUILD_VARIABLE.test(name) || /^KUBE_(VERSION|API_VERSIONS)$/.test(name)) return `\${${name}}`;
    onDrop();
    return '';
  };
  return text
    .split('$$')
    .map((part) => replaceVariables(part, keep))
    .join('$$');
}

function expand(text: string, variables: Environment): string {
  return replaceVariables(text, (name) => {
    if (variables[name] === undefined) throw unknownVariable(name);
    return variables[name];
  });
}

function unknownVariable(name: string): PurserError {
  return new PurserError(
    'input',
    `$${name} is used where only argocd-vault-plugin's set-up expands it`,
    'Write its value, or set a build variable through `--set` in HELM_ARGS, and run again.',
  );
}
