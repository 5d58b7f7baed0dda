// From an AVP set-up for Helm to the `helm:` block that renders the same.

import { BUILD_VARIABLE, refOf, replaceVariables } from '../../argocd/build-variables.ts';
import type { HelmBlock } from '../../argocd/helm-block.ts';
import { PurserError } from '../../lib/errors/error.ts';
import type { Environment } from '../../lib/process/run.ts';
import { mapStrings, type Value } from '../../lib/yaml/value.ts';
import type { AvpSource } from './avp.ts';
import { type HelmArgument, helmCommandOf } from './avp-command.ts';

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
export function readAvpHelm(setup: AvpSource, variables: Environment, isTemplate = false): AvpHelm {
  const notes = new Set<string>();
  const kept: string[] = [];
  // Text that must not be expanded or split is replaced by its number between two private characters, until the end.
  const protect = (text: string): string => `\ue000${kept.push(text) - 1}\ue001`;
  const { words, used } = helmCommandOf(setup, (name) => {
    const text = setup.env.get(name) ?? '';
    let protectedText = isTemplate ? replaceActions(text, protect) : text;
    if (/ARGS/i.test(name))
      protectedText = protectedText.replace(REF_OF_FILE, (all, ref) => (refOf(`${ref}/`) ? protect(ref) : all));
    return withoutUnknownVariables(protectedText, () =>
      notes.add(`Argo CD drops each $NAME that it does not know from ${name}, so the result lacks it too`),
    );
  });
  if (words.some((word) => typeof word === 'string' && /["']/.test(word)))
    notes.add("the shell leaves the quotes in Helm's arguments where they are, so they stay part of the values");

  const flags = readHelmFlags(words);
  const { releaseName, namespace = setup.helmNamespace, kubeVersion, apiVersions, values, ...rest } = flags;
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
  const restore = (text: string): string => text.replace(/\ue000(\d+)\ue001/g, (_match, index) => kept[index] ?? '');
  return {
    block: mapStrings(block as Value, restore) as HelmBlock,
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

const LONG_NAMES = new Map([
  ['-f', '--values'],
  ['-n', '--namespace'],
  ['-a', '--api-versions'],
]);
const TEXT_FIELDS = new Map<string, 'namespace' | 'releaseName' | 'kubeVersion'>([
  ['--namespace', 'namespace'],
  ['--name-template', 'releaseName'],
  ['--kube-version', 'kubeVersion'],
]);
const WITHOUT_EFFECT = [
  '--debug',
  '--dependency-update',
  '--create-namespace',
  '--dry-run',
  '--atomic',
  '--wait',
  '--release-name',
];
const ASSIGNMENT = /((?:\\.|[^\\=,])+)=(\{(?:\\.|[^\\}])*\}|(?:\\.|[^\\,])*)(?:,|$)/gsy;

/** The arguments of `helm template` as a `helm:` block. Messages name flags and never their values, which may be credentials. */
function readHelmFlags(words: readonly HelmArgument[]): HelmBlock {
  const block: HelmBlock = { skipCrds: true };
  const operands: string[] = [];
  const rest = [...words];

  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (typeof word !== 'string') throw unsupported('a file made by the shell is not given to --values');
    const [, written, attached] = /^(--[a-z-]+(?==|$)|-[a-z])(?:=?(.+)|=)?$/s.exec(word) ?? [];
    if (written === undefined) {
      operands.push(word);
      continue;
    }
    const flag = LONG_NAMES.get(written) ?? written;
    const take = (): HelmArgument => attached ?? rest.shift() ?? '';
    const isOn = attached === undefined || /^(1|t|true)$/i.test(attached);

    if (flag === '--include-crds') block.skipCrds = !isOn;
    else if (flag === '--skip-tests') block.skipTests = isOn;
    else if (flag === '--skip-schema-validation') block.skipSchemaValidation = isOn;
    else if (flag === '--values') addValues(block, take());
    else if (!WITHOUT_EFFECT.includes(flag)) addSetting(block, flag, take());
  }

  const chart = operands.pop();
  if (operands.length > 1 || !/^\.\/?$/.test(chart ?? '')) {
    throw new PurserError(
      'input',
      'Helm is given words that belong to no flag; the shell splits HELM_ARGS at every space, also between quotes',
      'Move values with spaces into a value file of the repository, name it with -f, and run again.',
    );
  }
  refuseOverlaps(block);
  return { ...block, releaseName: block.releaseName ?? operands[0] ?? 'release-name' };
}

function addValues(block: HelmBlock, word: HelmArgument): void {
  if (typeof word !== 'string' && !word.content.trim()) return;
  if (block.values !== undefined) throw unsupported('values follow the inline values, which Argo CD puts last');
  if (typeof word !== 'string') {
    block.values = word.content;
    return;
  }
  // To Helm the last mention of a file counts, and to Argo CD the first.
  for (const path of word.split(',').map(checkedPath))
    block.valueFiles = [...(block.valueFiles ?? []).filter((each) => each !== path), path];
}

function addSetting(block: HelmBlock, flag: string, word: HelmArgument): void {
  const value = typeof word === 'string' ? word : '';
  const field = TEXT_FIELDS.get(flag);
  if (field) block[field] = value;
  else if (flag === '--api-versions') block.apiVersions = [...(block.apiVersions ?? []), ...value.split(',')];
  else if (flag === '--set' || flag === '--set-string') {
    const added = assignments(flag, value).map((each) => (flag === '--set' ? each : { ...each, forceString: true }));
    block.parameters = [...(block.parameters ?? []), ...added];
  } else if (flag === '--set-file') {
    const added = assignments(flag, value).map(({ name, value: path }) => ({ name, path: checkedPath(path) }));
    block.fileParameters = [...(block.fileParameters ?? []), ...added];
  } else throw unsupported(`the flag ${flag} has no counterpart in Argo CD`);
}

function assignments(flag: string, text: string): { name: string; value: string }[] {
  const matches = [...text.matchAll(ASSIGNMENT)];
  if (text === '' || matches.map(([match]) => match).join('') !== text)
    throw unsupported(`${flag} is not followed by NAME=VALUE`);
  return matches.map(([, name = '', value = '']) => ({ name, value }));
}

function checkedPath(path: string): string {
  if (/^(\/|-?$)|[*?["']|:\/\//.test(path))
    throw unsupported('a file is named by a URL, a pattern, an absolute path or in quotes');
  return path;
}

/** Argo CD passes parameters in no fixed order, so the result must not depend on it. */
function refuseOverlaps({ parameters = [] }: HelmBlock): void {
  const isInside = (name: string, outer: string): boolean =>
    name.startsWith(`${outer}.`) || name.startsWith(`${outer}[`);
  const outer = parameters.find(({ name }) => parameters.some((other) => isInside(other.name, name)));
  if (outer) throw unsupported(`${outer.name} is set both whole and in part`);
}

function unsupported(problem: string): PurserError {
  return new PurserError(
    'input',
    `in Helm's arguments, ${problem}`,
    'Say it with value files, each named with -f and its path from the chart, and run again. Or keep the plugin: see docs/avp.md.',
  );
}
