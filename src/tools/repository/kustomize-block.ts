// Argo CD's `kustomize:` block, which edits the kustomization before it is built.
import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { expandBuildVariables } from '../../argocd/build-variables.ts';
import { KUSTOMIZATION_FILES } from '../../argocd/renderer.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { readInput } from '../../lib/files/read.ts';
import { Repository } from '../../lib/files/repository.ts';
import type { Scratch } from '../../lib/files/scratch.ts';
import { bareEnvironment, type Environment, run } from '../../lib/process/run.ts';
import { formatYaml } from '../../lib/yaml/format.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { listAt, mapAt, textAt, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import type { RenderContext } from '../../render/context.ts';

/** `folder` if `block` changes nothing; else an edited copy of the checkout in `scratch`. */
export async function withKustomizeBlock(
  folder: Repository,
  block: ValueMap,
  variables: Environment,
  context: RenderContext,
  scratch: Scratch,
): Promise<Repository> {
  const edits = editsOf(block, variables, folder);
  const patches = listAt(block, 'patches');
  if (edits.length + patches.length === 0) return folder;

  const root = scratch.newPath('checkout');
  cpSync(folder.root, root, { recursive: true, verbatimSymlinks: true, filter: (path) => basename(path) !== '.git' });
  const copy = new Repository(root, join(root, relative(folder.root, folder.directory)));
  const name = KUSTOMIZATION_FILES.find((each) => existsSync(join(copy.directory, each))) ?? 'kustomization.yaml';
  const kustomization = mapAt(parseYaml(decodeFile(readInput(folder.locate(name)) ?? Buffer.alloc(0)))[0]);
  // It may be a link, which must not be written through.
  rmSync(join(copy.directory, name), { force: true });
  const patched = { ...kustomization, patches: [...listAt(kustomization, 'patches'), ...patches] };
  writeFileSync(join(copy.directory, name), formatYaml(patched));

  const program = context.settings.kustomize?.program ?? 'kustomize';
  const options = { cwd: copy.directory, env: bareEnvironment(context.env), signal: context.signal };
  for (const edit of edits) {
    const { ok, stderr } = await run(program, ['edit', ...edit], options);
    if (!ok) throw new PurserError('program', `Kustomize failed: ${stderr.trim()}`, 'Correct the kustomize block.');
  }
  return copy;
}

function editsOf(block: ValueMap, variables: Environment, folder: Repository): string[][] {
  const expand = (text: string): string => expandBuildVariables(text, variables);
  const one = (key: string): string[] => [textAt(block, key) ?? ''].filter(Boolean);
  const pairs = (key: string, convert: (text: string) => string): string[] =>
    Object.entries(mapAt(block, key)).map(([name, value]) => `${name}:${convert(`${value}`)}`);
  const flag = (key: string, name: string): string[] => (block[key] === true ? [name] : []);
  const labelFlags = [
    ...flag('forceCommonLabels', '--force'),
    ...flag('labelWithoutSelector', '--without-selector'),
    ...flag('labelIncludeTemplates', '--include-templates'),
  ];
  const components = listAt(block, 'components')
    .map(String)
    .filter((path) => block.ignoreMissingComponents !== true || existsSync(folder.locate(path)));

  const edits: [command: string[], operands: string[]][] = [
    [['set', 'nameprefix'], one('namePrefix')],
    [['set', 'namesuffix'], one('nameSuffix')],
    [['set', 'image'], listAt(block, 'images').map(String).map(expand)],
    [
      ['set', 'replicas'],
      listAt(block, 'replicas').map((each) => `${valueAt(each, 'name')}=${valueAt(each, 'count')}`),
    ],
    [['add', 'label', ...labelFlags], pairs('commonLabels', expand)],
    [
      ['add', 'annotation', ...flag('forceCommonAnnotations', '--force')],
      pairs('commonAnnotations', block.commonAnnotationsEnvsubst === true ? expand : String),
    ],
    [['set', 'namespace'], one('namespace')],
    [['add', 'component'], components],
  ];
  return edits
    .filter(([, operands]) => operands.length > 0)
    .map(([command, operands]) => [...command, '--', ...operands]);
}
