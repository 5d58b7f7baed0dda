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
import { explain, helmFailed } from './complaint.ts';
import { type Engine, openEngine } from './engine.ts';
import { loadLayers } from './layers.ts';
import { authoredFields, checkQuoting, type RenderTwin } from './provenance.ts';
import { findSlots, normalizeParameters, readSlots, type Slot, type ValueSources } from './slots.ts';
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
    if (!engine.isRewritten && !data.some(({ isSecret }) => isSecret)) throw helmFailed(outcome.complaint);
    const twin = await runTwin(
      ({ isSecret }) => (isSecret ? 'TheSecretValueIsNotShown' : undefined),
      !outcome.complaint.includes('schema'),
    );
    throw explain(
      outcome.complaint,
      twin,
      chart,
      chart.files
        .filter(({ name }) => name.startsWith('values.'))
        .map(({ content }) => content)
        .join(),
    );
  }

  try {
    await finish(outcome.manifests, data, pass, async (standIn) => {
      const twin = await runTwin(standIn);
      return 'output' in twin ? new Failures().attempt(() => readManifests(twin.output, OUTPUT)) : undefined;
    });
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
): Promise<{ sources: ValueSources; slots: Slot[] }> {
  const { chart, source } = helm;
  const failures = new Failures();
  const sources = {
    layers: await loadLayers(chart, source, resolver, failures),
    parameters: normalizeParameters(source.parameters),
  };
  const found = tenant.options.resolve === 'after' ? [] : findSlots(sources, failures);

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
  await checkQuoting(
    manifests,
    data.filter(({ isLookedUp }) => !isLookedUp),
    renderTwin,
    failures,
  );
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

  if (data.every(({ isLookedUp }) => isLookedUp)) return;
  for (const { manifest, secret } of secretsOf(manifests).filter(({ secret }) => !isIgnored(secret))) {
    if (secret.stringData !== undefined) manifest.markEdited();
    failures.attempt(() => normalizeSecret(secret), manifest.origin, describeObject(secret));
  }
  failures.throwIfAny();
}
