// Renders an Application from a local checkout, through the pipeline. No store, cluster or lasting state is touched.

import { createHash } from 'node:crypto';
import { pluginName } from '../../access/projects/project.ts';
import {
  type Application,
  type ApplicationSource,
  readApplicationSource,
  renderedSources,
} from '../../argocd/application.ts';
import { buildVariablesOf, expandBuildVariables, refOf } from '../../argocd/build-variables.ts';
import { pluginParametersOf, readHelmBlock } from '../../argocd/helm-block.ts';
import { applicationFromArgoCd } from '../../argocd/identity.ts';
import type { Options } from '../../argocd/options.ts';
import { type PluginParameters, parseParameters } from '../../argocd/plugin-parameters.ts';
import { blocksOf, chooseRenderer, detectType, type SourceType } from '../../argocd/renderer.ts';
import { failuresOf, PurserError } from '../../lib/errors/error.ts';
import { readInput } from '../../lib/files/read.ts';
import type { Repository } from '../../lib/files/repository.ts';
import { Scratch } from '../../lib/files/scratch.ts';
import type { Environment } from '../../lib/process/run.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { mapAt, mergeMaps, type ValueMap } from '../../lib/yaml/value.ts';
import { RenderContext } from '../../render/context.ts';
import { helmFailedWithoutValues } from '../../render/helm/errors.ts';
import { Chart } from '../../render/helm/program/chart.ts';
import { readValueFiles } from '../../render/helm/program/value-files.ts';
import { readSource, render } from '../../render/pipeline.ts';
import type { SourceFile } from '../../render/plugin-source.ts';
import { optionsIn, sourceOf } from '../../render/plugin-source.ts';
import type { Resolved } from '../../render/resolver.ts';
import { valueFileIsReference } from '../../syntax/references/markers.ts';
import type { Reference } from '../../syntax/references/reference.ts';
import { type AvpClues, recogniseAvp } from './avp.ts';
import { checkScript } from './avp-command.ts';
import { readAvpHelm } from './avp-helm.ts';
import type { Checkout } from './checkout.ts';
import { withKustomizeBlock } from './kustomize-block.ts';

export interface RenderOptions extends Omit<AvpClues, 'folder'> {
  /**
   * `native`: plain Helm, Kustomize or files, whatever plugin or option the source names. References stay as written.
   * `purser`: as the source asks, with the gateway and the plugin installed. Each reference gives a stand-in, and
   * generated values last as long as the checkout object.
   */
  as: 'native' | 'purser';
  /** In the place of the source's own. */
  options?: Options;
}

/** What could not be rendered is never to be taken for empty, or for equal. */
export type Rendering = { objects: ValueMap[] } | { notChecked: PurserError[] };

/** `application` has no template text. */
export async function renderApplication(
  application: Application,
  checkout: Checkout,
  how: RenderOptions,
): Promise<Rendering> {
  const sources = renderedSources(application);
  const objects: ValueMap[] = [];
  const notChecked = sources.length > 0 ? [] : [needsArgoCd('the Application has no source to render')];
  for (const source of sources) {
    await renderSource(application, source, checkout, how).then(
      (rendered) => objects.push(...rendered.objects),
      (error) => notChecked.push(...failuresOf(error)),
    );
  }
  return notChecked.length > 0 ? { notChecked } : { objects };
}

/** The objects of one of the sources of `application`, and what it was rendered as. */
export async function renderSource(
  application: Application,
  written: ApplicationSource,
  checkout: Checkout,
  how: RenderOptions,
): Promise<{ objects: ValueMap[]; type: SourceType }> {
  const { settings, env } = checkout;
  const variables = buildVariablesOf(application, written, settings.argocd?.namespace);
  const folder = await checkout.folderOf(written, application);
  const plan = planRender(written, { ...how, folder, variables, plugin: pluginName(settings) });
  if (plan.parameters.valueFiles?.some(valueFileIsReference))
    throw needsArgoCd('a value file is a reference, and no store is read here');
  const parameters =
    plan.by === 'argocd' ? await withRefFiles(plan.parameters, application, checkout, variables) : plan.parameters;

  const isNative = how.as === 'native';
  const identity = applicationFromArgoCd(variables);
  const namespace = identity.namespace ?? parameters.namespace;
  const options = { ...optionsIn(parameters), ...(isNative && { onChange: 'none' as const }), ...how.options };
  const context = RenderContext.open(settings, { ...identity, namespace, caller: 'person', options }, env);
  if (context.options.secretsAs === 'external-secret' && !isNative)
    throw needsArgoCd('ExternalSecrets depend on the stores, and no store is read here');

  using scratch = new Scratch();
  const repository = await withKustomizeBlock(folder, plan.kustomize ?? {}, variables, context, scratch);
  const source = await sourceOf(plan.type, parameters, variables, repository);
  // The gateway hands the plugin only a chart that is to be stable. It resolves any other after Helm, as AVP does.
  if (source.type === 'helm') source.isNative = plan.by === 'argocd' ? !context.options.stable : plan.by === 'avp';
  if (source.type === 'files' && plan.by === 'avp') source.otherFiles = 'refuse';

  const { manifests } = await render({
    source: isNative ? { type: 'external', produce: (pass) => readSource(source, pass) } : source,
    context,
    repository,
    dialect: { isAvp: plan.by === 'avp' },
    standIn,
  }).catch((error) => withholdValues(error, repository));
  return { objects: manifests.flatMap(({ objects }) => objects), type: plan.type };
}

/**
 * Text that depends on the reference alone. So no secret can be shown, and two renders agree where they use the same
 * reference. The text is valid as base64, as a name and as plain YAML.
 */
function standIn({ store, path, key, version, modifiers }: Reference): Resolved {
  const identity = JSON.stringify([store, path, key, version, modifiers.map(({ name, args }) => [name, args])]);
  return { content: `standin${createHash('sha256').update(identity).digest('hex').slice(0, 25)}`, isSecret: true };
}

/** The pipeline shows Helm's words if they can hold no stored secret, but they may still quote the Application's values. */
async function withholdValues(error: unknown, repository: Repository): Promise<never> {
  const withhold = async (failure: PurserError): Promise<PurserError> =>
    failure.tag === 'helm-failed'
      ? helmFailedWithoutValues(failure.message, await Chart.load(repository, repository.directory))
      : failure;
  throw new AggregateError(await Promise.all(failuresOf(error).map(withhold)));
}

interface RenderPlan {
  /** Argo CD itself, Purser's plugin, or argocd-vault-plugin. */
  by: 'argocd' | 'plugin' | 'avp';
  type: SourceType;
  parameters: PluginParameters;
  /** A native source's `kustomize:` block. */
  kustomize?: ValueMap;
}

/** What renders a source, and from which inputs. `plugin` is the name of Purser's plugin. */
export function planRender(
  written: ApplicationSource,
  clues: AvpClues & { folder: Repository; variables: Environment; plugin: string },
): RenderPlan {
  const { folder, variables } = clues;
  // Argo CD lays two files of the source's folder over the source.
  const overrides = ['.argocd-source.yaml', `.argocd-source-${variables.ARGOCD_APP_NAME}.yaml`]
    .flatMap((name) => readInput(folder.locate(name)) ?? [])
    .map((bytes) => mapAt(parseYaml(decodeFile(bytes))[0]));
  const source = readApplicationSource(overrides.reduce(mergeMaps, written));
  const inFolder = detectType(folder.directory);
  const renderer = chooseRenderer(blocksOf(source), inFolder);
  // The gateway replaces a stable chart's `helm:` by `plugin:`, and such a file would then put `helm:` back.
  const isHandedOver = renderer === 'helm' && pluginParametersOf(readHelmBlock(written.helm)).stable;
  if (renderer === 'conflict' || (isHandedOver && overrides.some(({ helm }) => helm))) {
    const message = 'Argo CD would answer "multiple application sources defined"';
    const next = 'Keep one block, counting those of .argocd-source.yaml beside the chart.';
    throw new PurserError('input', message, next).tagged('invalid-source');
  }

  const { name, parameters = [] } = source.plugin ?? {};
  if (name === clues.plugin)
    return { by: 'plugin', type: inFolder, parameters: parseParameters(formatJson(parameters), inFolder) };

  const avp = renderer === 'plugin' || clues.avpDiscovers ? recogniseAvp(source, clues) : undefined;
  if (avp) {
    checkScript(avp);
    const block = avp.type === 'helm' ? readAvpHelm(avp, variables).block : undefined;
    if (block?.valueFiles?.some(refOf))
      throw needsArgoCd("Argo CD hands argocd-vault-plugin no file of another source, so today's render is not known");
    return { by: 'avp', type: avp.type ?? inFolder, parameters: block ? pluginParametersOf(block) : {} };
  }
  if (renderer === 'plugin')
    throw needsArgoCd(`the source is rendered by ${name ? `the plugin ${name}` : 'another plugin'}`);

  if (renderer === 'helm')
    return { by: 'argocd', type: renderer, parameters: pluginParametersOf(readHelmBlock(source.helm)) };
  const { recurse = false, include, exclude } = source.directory ?? {};
  return { by: 'argocd', type: renderer, parameters: { recurse, include, exclude }, kustomize: source.kustomize };
}

/** `parameters`, with the files that lie in other sources read. */
async function withRefFiles(
  { valueFiles = [], fileParameters = {}, ...rest }: PluginParameters,
  application: Application,
  checkout: Checkout,
  variables: Environment,
): Promise<PluginParameters<SourceFile>> {
  const read = async (entry: string, ignoreMissing = false): Promise<SourceFile[]> => {
    const ref = refOf(entry);
    if (ref === undefined) return [entry];
    const source = application.spec?.sources?.find((each) => each.ref === ref);
    if (!source) throw unknownRef(entry);
    const folder = await checkout.folderOf({ ...source, path: '' }, application);
    const path = expandBuildVariables(entry.slice(entry.indexOf('/')), variables);
    return (await readValueFiles([path], folder, ignoreMissing)).flatMap((file) =>
      'name' in file ? { name: `$${ref}${file.name}`, content: file.content } : [],
    );
  };
  const files = await Promise.all(valueFiles.map((entry) => read(entry, rest.ignoreMissingValueFiles)));
  const named = await Promise.all(
    Object.entries(fileParameters).map(async ([name, path]) => [name, ...(await read(path))]),
  );
  return { ...rest, valueFiles: files.flat(), fileParameters: Object.fromEntries(named) };
}

/** For a source that may be sound, and that only Argo CD can render. */
export function needsArgoCd(message: string): PurserError {
  return new PurserError('input', message, 'Look at `argocd app diff` before you sync.').tagged('needs-argocd');
}

export function unknownRef(path: string): PurserError {
  const message = `${path} names a source that the Application does not have`;
  return new PurserError('input', message, 'Correct the path, or give that source its `ref`.').tagged('invalid-source');
}
