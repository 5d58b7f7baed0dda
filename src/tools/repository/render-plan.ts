// What renders a source, and from which inputs.

import { expandBuildVariables, refOf } from '../../argocd/build-variables.ts';
import { pluginParametersOf, readHelmBlock } from '../../argocd/helm-block.ts';
import type { ParcelFile } from '../../argocd/parcel.ts';
import { type PluginParameters, parseParameters } from '../../argocd/plugin-parameters.ts';
import { blocksOf, detectType, type SourceType } from '../../argocd/renderer.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { readInput } from '../../lib/files/read.ts';
import type { Repository } from '../../lib/files/repository.ts';
import type { Environment } from '../../lib/process/run.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { listAt, mapAt, mergeMaps, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { readValueFiles } from '../../render/helm/program/value-files.ts';
import { valueFileIsReference } from '../../syntax/references/markers.ts';
import { type AvpClues, recogniseAvp } from './avp.ts';
import { checkScript } from './avp-command.ts';
import { readAvpHelm } from './avp-helm.ts';
import type { Checkout } from './checkout.ts';

export interface Plan {
  renderer: 'argocd' | 'plugin' | 'avp';
  type: SourceType;
  parameters: PluginParameters;
  /** A native source's `kustomize:` block. */
  kustomize?: ValueMap;
}

export interface PlanContext extends AvpClues {
  folder: Repository;
  variables: Environment;
  /** The name of Purser's plugin. */
  plugin: string;
  /** Whether AVP's sidecar is installed, and discovers a source without a block. */
  avpDiscovers?: boolean;
}

export function planOf(written: ValueMap, context: PlanContext): Plan {
  const { folder, variables } = context;
  const source = withOverrides(written, context);
  const blocks = blocksOf(source);
  if (blocks.length > 1 || (blocks[0] === 'helm' && isHandedOver(written) && overridesHelm(context))) {
    const message = 'Argo CD would answer "multiple application sources defined"';
    throw new PurserError('input', message, 'Keep one block, counting those of .argocd-source.yaml beside the chart.');
  }
  const detected = detectType(folder.directory);
  const name = textAt(source, 'plugin', 'name');
  if (name === context.plugin) {
    const parameters = parseParameters(formatJson(listAt(source, 'plugin', 'parameters')), detected);
    return { renderer: 'plugin', type: detected, parameters };
  }

  const avp = blocks[0] === 'plugin' || context.avpDiscovers ? recogniseAvp(source, context) : undefined;
  if (avp) {
    checkScript(avp);
    const parameters: PluginParameters =
      avp.type === 'helm' ? pluginParametersOf(readAvpHelm(avp, variables).block) : {};
    if (parameters.valueFiles?.some(refOf))
      throw cannotRender("Argo CD hands argocd-vault-plugin no file of another source, so today's render is not known");
    return { renderer: 'avp', type: avp.type ?? detected, parameters };
  }
  if (blocks[0] === 'plugin')
    throw cannotRender(`the source is rendered by ${name ? `the plugin ${name}` : 'another plugin'}`);

  const type = blocks[0] === 'directory' ? 'files' : ((blocks[0] as SourceType | undefined) ?? detected);
  if (type === 'helm') return { renderer: 'argocd', type, parameters: pluginParametersOf(readHelmBlock(source.helm)) };
  const [include, exclude] = ['include', 'exclude'].map((key) => textAt(source, 'directory', key));
  const recurse = valueAt(source, 'directory', 'recurse') === true;
  return { renderer: 'argocd', type, parameters: { recurse, include, exclude }, kustomize: mapAt(source, 'kustomize') };
}

/** `parameters`, with the files that lie in other sources read. */
export async function withRefFiles(
  { valueFiles = [], fileParameters = {}, ...rest }: PluginParameters,
  spec: Value | undefined,
  checkout: Checkout,
  variables: Environment,
): Promise<PluginParameters<ParcelFile>> {
  const read = async (entry: string, ignoreMissing = false): Promise<ParcelFile[]> => {
    const ref = refOf(entry);
    if (ref === undefined) return [entry];
    const source = listAt(spec, 'sources').find((each) => textAt(each, 'ref') === ref);
    if (!source) throw unknownRef(entry);
    const folder = await checkout.folderOf({ ...mapAt(source), path: '' }, spec);
    const path = expandBuildVariables(entry.slice(entry.indexOf('/')), variables);
    return (await readValueFiles([path], folder, ignoreMissing)).flatMap((file) =>
      'name' in file ? { name: `$${ref}${file.name}`, content: file.content.toString('base64') } : [],
    );
  };
  const files = await Promise.all(valueFiles.map((entry) => read(entry, rest.ignoreMissingValueFiles)));
  const named = await Promise.all(
    Object.entries(fileParameters).map(async ([name, path]) => [name, ...(await read(path))]),
  );
  return { ...rest, valueFiles: files.flat(), fileParameters: Object.fromEntries(named) };
}

export function refuseStoredInputs({ valueFiles = [] }: PluginParameters): void {
  if (valueFiles.some(valueFileIsReference))
    throw cannotRender('a value file is a reference, and no store is read here');
}

/** The next step where the source may be sound, and only Argo CD can render it. */
export const ASK_ARGO_CD = 'Look at `argocd app diff` before you sync.';

export function cannotRender(message: string): PurserError {
  return new PurserError('input', message, ASK_ARGO_CD);
}

export function unknownRef(path: string): PurserError {
  const message = `${path} names a source that the Application does not have`;
  return new PurserError('input', message, 'Correct the path, or give that source its `ref`.');
}

function isHandedOver(source: ValueMap): boolean {
  return pluginParametersOf(readHelmBlock(source.helm)).stable === true;
}

function overridesHelm(context: PlanContext): boolean {
  return Boolean(withOverrides({}, context).helm);
}

/** Argo CD lays two files of the source's folder over the source. */
function withOverrides(source: ValueMap, { folder, variables }: PlanContext): ValueMap {
  return ['.argocd-source.yaml', `.argocd-source-${variables.ARGOCD_APP_NAME}.yaml`]
    .flatMap((name) => readInput(folder.locate(name)) ?? [])
    .map((bytes) => mapAt(parseYaml(decodeFile(bytes))[0]))
    .reduce(mergeMaps, source);
}
