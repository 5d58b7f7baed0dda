// The arguments of `helm template`, as a `helm:` block.

import type { HelmBlock } from '../../argocd/helm-block.ts';
import { PurserError } from '../../lib/errors/error.ts';
import type { Word } from './avp-command.ts';

const LONG_NAMES = new Map([
  ['-f', '--values'],
  ['-n', '--namespace'],
  ['-a', '--api-versions'],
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

/** Messages name flags and never their values, which may be credentials. */
export function readHelmFlags(words: readonly Word[]): HelmBlock {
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
    const take = (): Word => attached ?? rest.shift() ?? '';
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

function addValues(block: HelmBlock, word: Word): void {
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

function addSetting(block: HelmBlock, flag: string, word: Word): void {
  const value = typeof word === 'string' ? word : '';
  switch (flag) {
    case '--namespace':
      block.namespace = value;
      break;
    case '--name-template':
      block.releaseName = value;
      break;
    case '--kube-version':
      block.kubeVersion = value;
      break;
    case '--api-versions':
      block.apiVersions = [...(block.apiVersions ?? []), ...value.split(',')];
      break;
    case '--set':
    case '--set-string':
      for (const assignment of assignments(flag, value))
        block.parameters = [
          ...(block.parameters ?? []),
          { ...assignment, ...(flag !== '--set' && { forceString: true }) },
        ];
      break;
    case '--set-file':
      for (const { name, value: path } of assignments(flag, value))
        block.fileParameters = [...(block.fileParameters ?? []), { name, path: checkedPath(path) }];
      break;
    default:
      throw unsupported(`the flag ${flag} has no counterpart in Argo CD`);
  }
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
