import { Failures, failuresOf, PurserError } from '../../errors/error.ts';
import { Scratch } from '../../files/private.ts';
import { isIgnored } from '../../manifests/exempt.ts';
import { describeObject, type Manifest } from '../../manifests/manifest.ts';
import { readManifests } from '../../manifests/read.ts';
import { normalizeSecret, secretsOf } from '../../manifests/secret.ts';
import { Chart } from '../../sources/helm/chart.ts';
import { withDependencies } from '../../sources/helm/dependencies.ts';
import { checkSchemas } from '../../sources/helm/schemas.ts';
import { HelmTemplate } from '../../sources/helm/template.ts';
import type { HelmSource } from '../../sources/source.ts';
import { collectFields } from '../collect.ts';
import { checkExposure, conceal, type Datum } from '../exposure.ts';
import type { Pass } from '../pass.ts';
import { substitute } from '../substitute.ts';
import { childReferences, mayHaveChildren } from './children.ts';
import { explain, helmFailed, isAboutSchema } from './complaint.ts';
import { type Engine, openEngine } from './engine.ts';
import { checkSyntax, loadLayers } from './layers.ts';
import type { ValueSources } from './overrides.ts';
import { normalizeParameters } from './parameters.ts';
import { authoredFields, type RenderTwin } from './provenance.ts';
import { checkNumbers, checkQuoting } from './quoting.ts';
import { findSlots, type ReadSlot, readSlots } from './slots.ts';
import { buildValues, type Inspector } from './values.ts';

const OUTPUT = 'the output of Helm';

/** Resolves the values, runs Helm, and resolves the references that the chart itself wrote. */
export async function renderChart(source: HelmSource, pass: Pass): Promise<Manifest[]> {
  const { repository, tenant } = pass;
  using scratch = new Scratch();
  const chart = await withDependencies(await Chart.load(repository, repository.directory), repository, tenant, scratch);
  if (!source.skipSchemaValidation) checkSchemas(chart, tenant.settings);
  const helm = new HelmTemplate(chart, source, tenant, scratch);
  const { sources, slots } = await resolveValues(helm, pass);

  const data: Datum[] = [];
  const values = buildValues(sources, slots, source, (datum) => void data.push(datum));
  await using engine = await openEngine(helm, values, pass);
  const runTwin = (standIn: Inspector, skipSchemaValidation = true): ReturnType<Engine['runTwin']> =>
    engine.runTwin(buildValues(sources, slots, source, standIn), standIn, skipSchemaValidation);

  const outcome = await engine.run();
  data.push(...engine.lookedUp());
  if ('complaint' in outcome) {
    // Helm would name a scratch file.
    if (/failed to parse|cannot load values/.test(outcome.complaint)) checkSyntax(sources.layers);
    if (!engine.isRewritten && !data.some(({ isSecret }) => isSecret)) throw helmFailed(outcome.complaint);
    const hideSecret: Inspector = ({ isSecret }) => (isSecret ? 'TheSecretValueIsNotShown' : undefined);
    const twin = await runTwin(hideSecret, !isAboutSchema(outcome.complaint));
    throw explain(outcome.complaint, twin, chart, data);
  }

  const isExternal = tenant.options.secretsAs === 'external-secret';
  if (isExternal) (await import('../external/unused.ts')).noteUnusedReferences(outcome.manifests, sources, pass);
  try {
    await finish(outcome.manifests, data, pass, async (standIn) => {
      const twin = await runTwin(standIn);
      return 'output' in twin ? new Failures().attempt(() => readManifests(twin.output, OUTPUT)) : undefined;
    });
    if (engine.isRewritten && isExternal) {
      await (await import('../external/chart-secrets.ts')).refuseChartSecrets(outcome.manifests, data, pass);
    }
    return outcome.manifests;
  } catch (error) {
    const hide = (text: string): string => conceal(text, data);
    throw new AggregateError(
      failuresOf(error).map(
        ({ code, message, next, location }) => new PurserError(code, hide(message), hide(next), location.map(hide)),
      ),
    );
  }
}

async function resolveValues(
  helm: HelmTemplate,
  { resolver, tenant }: Pass,
): Promise<{ sources: ValueSources; slots: ReadSlot[] }> {
  const { chart, source } = helm;
  const failures = new Failures();
  const { parameters, listLayers } = normalizeParameters(source);
  const layers = [...(await loadLayers(chart, source, resolver, failures)), ...listLayers];
  const sources = { layers, parameters, fileParameters: source.fileParameters };
  const { secretsAs, resolve = secretsAs === 'external-secret' ? 'after' : 'before' } = tenant.options;
  const found = resolve === 'after' ? [] : findSlots(sources, failures);

  let forChildren: Set<string> | undefined = new Set();
  if (found.length > 0 && mayHaveChildren(helm, sources)) {
    failures.throwIfAny();
    forChildren = await childReferences(
      helm,
      buildValues(sources, [], source, () => undefined),
    );
  }
  // Where it is not known which references are the children's, all are resolved after Helm, where that is plain.
  const slots = await readSlots(found, sources, ({ text }) => forChildren?.has(text) === false, resolver, failures);
  return { sources, slots };
}

async function finish(manifests: Manifest[], data: Datum[], pass: Pass, renderTwin: RenderTwin): Promise<void> {
  const failures = new Failures();
  const stored = data.filter(({ isLookedUp }) => !isLookedUp);
  await checkQuoting(manifests, stored, renderTwin, failures);
  checkNumbers(manifests, stored, failures);
  failures.throwIfAny();
  checkExposure(manifests, data, { ...pass, notify: (text) => pass.notify(conceal(text, data)) }, failures);

  const collectTwin = (twin: Manifest[]): ReturnType<typeof collectFields> =>
    collectFields(twin, pass.dialect, new Failures());
  const fields = await authoredFields(
    collectFields(manifests, pass.dialect, failures),
    manifests,
    data,
    renderTwin,
    collectTwin,
  );
  await substitute(fields, pass, failures);

  if (stored.length === 0) return;
  for (const { manifest, secret } of secretsOf(manifests).filter(({ secret }) => !isIgnored(secret))) {
    if (secret.stringData !== undefined) manifest.markEdited();
    failures.attempt(() => normalizeSecret(secret), manifest.origin, describeObject(secret));
  }
  failures.throwIfAny();
}
