// Renders an Application from a local checkout. No store, cluster or lasting state is touched.

import { pluginName } from '../../access/projects/project.ts';
import type { Options } from '../../argocd/options.ts';
import { Failures, failuresOf, PurserError } from '../../lib/errors/error.ts';
import { Scratch } from '../../lib/files/scratch.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import { collectFields } from '../../render/collect.ts';
import { RenderContext } from '../../render/context.ts';
import { isAboutSchema, templatesNamedIn } from '../../render/helm/errors.ts';
import { Chart } from '../../render/helm/program/chart.ts';
import { withDependencies } from '../../render/helm/program/dependencies.ts';
import { checkSchemas } from '../../render/helm/program/schemas.ts';
import { HelmTemplate } from '../../render/helm/program/template.ts';
import { renderChart } from '../../render/helm/render.ts';
import type { Pass } from '../../render/pass.ts';
import { readSource, render } from '../../render/pipeline.ts';
import { optionsIn, sourceOf } from '../../render/plugin-source.ts';
import type { HelmSource, Source } from '../../render/source.ts';
import { StoreReads } from '../../render/store-reads.ts';
import { substitute } from '../../render/substitute.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { readHelmOutput } from '../../syntax/manifests/read.ts';
import type { Checkout } from './checkout.ts';
import { withKustomizeBlock } from './kustomize-block.ts';
import { cannotRender, type PlanContext, planOf, refuseStoredInputs, withRefFiles } from './render-plan.ts';
import { buildVariablesOf, renderedSources } from './render-spec.ts';
import { StandInResolver } from './render-stand-ins.ts';

export interface Way extends Pick<PlanContext, 'avpDiscovers' | 'definitions' | 'helmNamespace'> {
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

/** `application` has `metadata` and `spec`, without template text. */
export async function renderApplication(application: ValueMap, checkout: Checkout, way: Way): Promise<Rendering> {
  const sources = renderedSources(application.spec);
  if (sources.length === 0) return { notChecked: [cannotRender('the Application has no source to render')] };
  const renderings: Rendering[] = [];
  for (const { source } of sources) renderings.push(await renderSource(application, source, checkout, way));
  const notChecked = renderings.flatMap((each) => ('notChecked' in each ? each.notChecked : []));
  if (notChecked.length > 0) return { notChecked };
  return { objects: renderings.flatMap((each) => ('objects' in each ? each.objects : [])) };
}

/** One of the sources of `application`. */
export async function renderSource(
  application: ValueMap,
  source: ValueMap,
  checkout: Checkout,
  way: Way,
): Promise<Rendering> {
  try {
    const manifests = await renderManifests(application, source, checkout, way);
    return { objects: manifests.flatMap(({ objects }) => objects) };
  } catch (error) {
    return { notChecked: failuresOf(error) };
  }
}

async function renderManifests(
  application: ValueMap,
  written: ValueMap,
  checkout: Checkout,
  way: Way,
): Promise<Manifest[]> {
  const { settings, env } = checkout;
  const variables = buildVariablesOf(application, written, settings.argocd?.namespace);
  const folder = await checkout.folderOf(written, application.spec);
  const plan = planOf(written, { ...way, folder, variables, plugin: pluginName(settings) });
  refuseStoredInputs(plan.parameters);
  const given =
    plan.renderer === 'argocd'
      ? await withRefFiles(plan.parameters, application.spec, checkout, variables)
      : plan.parameters;

  const { ARGOCD_APP_NAME: name, ARGOCD_APP_PROJECT_NAME: project, ARGOCD_APP_NAMESPACE: namespace } = variables;
  const options = { ...optionsIn(given), ...(way.as === 'native' && { onChange: 'none' as const }), ...way.options };
  const context = RenderContext.open(
    settings,
    { name, project, namespace: namespace || given.namespace, caller: 'person', options },
    env,
  );
  if (context.options.secretsAs === 'external-secret' && way.as === 'purser')
    throw cannotRender('ExternalSecrets depend on the stores, and no store is read here');

  using scratch = new Scratch();
  const repository = await withKustomizeBlock(folder, plan.kustomize ?? {}, variables, context, scratch);
  const source = await sourceOf(plan.type, given, variables, repository);
  const isForPlugin = plan.renderer === 'plugin' || (plan.renderer === 'argocd' && context.options.stable === true);
  const reads = new StoreReads(context, repository);
  const resolver = new StandInResolver(reads, () => Promise.reject(new Error('A stand-in reads no store.')));

  const produce = async (real: Pass): Promise<Manifest[]> => {
    const pass = { ...real, resolver };
    if (way.as === 'purser' && isForPlugin && source.type === 'helm')
      return renderChart(source, pass).catch(async (error) =>
        withoutComplaint(error, await Chart.load(repository, repository.directory)),
      );
    const manifests = await renderPlainly(plan.renderer === 'avp' ? asAvpReads(source) : source, pass, scratch);
    const failures = new Failures();
    if (way.as === 'purser') await substitute(collectFields(manifests, pass.dialect, failures), pass, failures);
    return manifests;
  };
  const dialect = { isAvp: plan.renderer === 'avp' };
  return (await render({ source: { type: 'external', produce }, context, repository, reads, dialect })).manifests;
}

function asAvpReads(source: Source): Source {
  return source.type === 'files' ? { ...source, otherFiles: 'refuse' } : source;
}

function renderPlainly(source: Source, pass: Pass, scratch: Scratch): Promise<Manifest[]> {
  return source.type === 'helm' ? templateChart(source, pass, scratch) : readSource(source, pass);
}

async function templateChart(source: HelmSource, { repository, context }: Pass, scratch: Scratch): Promise<Manifest[]> {
  const chart = await withDependencies(
    await Chart.load(repository, repository.directory),
    repository,
    context,
    scratch,
  );
  if (!source.skipSchemaValidation) checkSchemas(chart, context.settings);
  const files = source.valueFiles.flatMap((file) => ('content' in file ? decodeFile(file.content) : []));
  const values = { ...source, defaults: new Map(), files: source.values ? [...files, source.values] : files };
  const outcome = await (await new HelmTemplate(chart, source, context, scratch).prepare(values))();
  if ('output' in outcome) return readHelmOutput(outcome.output);
  throw helmFails(outcome.stderr, chart);
}

function withoutComplaint(error: unknown, chart: Chart): never {
  const mask = (failure: PurserError): PurserError =>
    failure.message.startsWith('Helm failed') ? helmFails(failure.message, chart) : failure;
  throw new AggregateError(failuresOf(error).map(mask));
}

/** Helm quotes values, and those of an Application may be credentials in the clear. So only the place is told. */
function helmFails(stderr: string, chart: Chart): PurserError {
  const [place] = templatesNamedIn(stderr, chart);
  const fails = (how: string, next: string) => new PurserError('input', `helm template fails${how}`, next);
  if (stderr.includes('chart requires kubeVersion'))
    return fails(': the chart requires another Kubernetes version', "Set kubeVersion to the destination's.");
  const next = "Correct the values or the chart. `helm template` with the Application's values shows Helm's own words.";
  if (isAboutSchema(stderr)) return fails(": the values do not meet the chart's schema", next);
  return fails(place ? ` at ${place}` : '', next);
}
