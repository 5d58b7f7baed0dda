import { Failures, failuresOf, PurserError } from '../../lib/errors/error.ts';
import { Scratch } from '../../lib/files/scratch.ts';
import { checkCiphertext, holdsCiphertext } from '../../syntax/manifests/ciphertext.ts';
import { isIgnored } from '../../syntax/manifests/exempt.ts';
import { describeObject, type Manifest } from '../../syntax/manifests/manifest.ts';
import { readHelmOutput } from '../../syntax/manifests/read.ts';
import { normalizeSecret, secretsOf } from '../../syntax/manifests/secret.ts';
import { collectFields } from '../collect.ts';
import { checkExposure, conceal } from '../exposure.ts';
import type { Pass } from '../pass.ts';
import type { HelmSource } from '../source.ts';
import { substitute } from '../substitute.ts';
import { checkCharacters, checkEmptyLines } from './characters.ts';
import { ChartValues } from './chart-values.ts';
import { refuseSecretsInChildren } from './children.ts';
import { explain, helmFailed, isAboutSchema } from './complaint.ts';
import { type Engine, openEngine } from './engine.ts';
import { checkSyntax } from './layers.ts';
import { authoredFields, type RenderTwin } from './provenance.ts';
import { checkNumbers, checkQuoting } from './quoting.ts';
import { Chart } from './run/chart.ts';
import { withDependencies } from './run/dependencies.ts';
import { checkSchemas } from './run/schemas.ts';
import { HelmTemplate } from './run/template.ts';
import { buildValues, type Inspector, type ValueDatum } from './values.ts';

/** Resolves the values, runs Helm, and resolves the references that the chart itself wrote. */
export async function renderChart(source: HelmSource, pass: Pass): Promise<Manifest[]> {
  const { repository, context } = pass;
  using scratch = new Scratch();
  const chart = await withDependencies(
    await Chart.load(repository, repository.directory),
    repository,
    context,
    scratch,
  );
  if (!source.skipSchemaValidation) checkSchemas(chart, context.settings);
  const helm = new HelmTemplate(chart, source, context, scratch);
  return await renderWith(await ChartValues.load(helm, pass), helm, pass);
}

async function renderWith(chartValues: ChartValues, helm: HelmTemplate, pass: Pass): Promise<Manifest[]> {
  const { chart, source, context } = helm;
  const { sources } = chartValues;
  const slots = await chartValues.read();
  const data: ValueDatum[] = [];
  const values = buildValues(sources, slots, source, (datum) => void data.push(datum));
  await using engine = await openEngine(helm, values, data, pass);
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

  const isExternal = context.options.secretsAs === 'external-secret';
  if (isExternal && !context.options.allowUnused) {
    (await import('../external-secrets/unused.ts')).refuseUnusedReferences(outcome.manifests, sources);
  }
  if (chartValues.discoversChildren(outcome.manifests)) return await renderWith(chartValues, helm, pass);
  try {
    if (chartValues.hasChildren && slots.length > 0)
      refuseSecretsInChildren(outcome.manifests, (await chartValues.unresolved()) ?? [], data.filter(isStored));
    await finish(outcome.manifests, data, pass, async (standIn) => {
      const twin = await runTwin(standIn);
      return 'output' in twin ? new Failures().attempt(() => readHelmOutput(twin.output)) : undefined;
    });
    if (engine.isRewritten && isExternal) {
      await (await import('../external-secrets/chart-secrets.ts')).refuseChartSecrets(outcome.manifests, data, pass);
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

/** Whether a store gave the value, and it must arrive as it is. */
function isStored({ isLookedUp, mayBeYaml }: ValueDatum): boolean {
  return !isLookedUp && !mayBeYaml;
}

async function finish(manifests: Manifest[], data: ValueDatum[], pass: Pass, renderTwin: RenderTwin): Promise<void> {
  const failures = new Failures();
  const stored = data.filter(isStored);
  await checkQuoting(manifests, stored, renderTwin, failures);
  checkNumbers(manifests, stored, failures);
  // Ciphertext that came from a store or a lookup is data.
  if (!data.some(({ bytes }) => holdsCiphertext(bytes.toString()))) checkCiphertext(manifests, failures);
  checkEmptyLines(manifests, stored, failures);
  failures.throwIfAny();
  await checkCharacters(manifests, stored, renderTwin, failures);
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
