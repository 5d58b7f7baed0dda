import { Failures, failuresOf, PurserError } from '../../lib/errors/error.ts';
import { Scratch } from '../../lib/files/scratch.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { checkCiphertext, holdsCiphertext } from '../../syntax/manifests/ciphertext.ts';
import { isIgnored } from '../../syntax/manifests/exempt.ts';
import { describeObject, type Manifest } from '../../syntax/manifests/manifest.ts';
import { readHelmOutput } from '../../syntax/manifests/read.ts';
import { normalizeSecret, secretsOf } from '../../syntax/manifests/secret.ts';
import type { FoundReference } from '../../syntax/references/reference.ts';
import { foundIn, keepOnly } from '../../syntax/references/reference.ts';
import { collectFields } from '../collect.ts';
import { type ChartInput, checkExposure, maskInputs } from '../exposure.ts';
import { refuseChartSecrets, refuseUnusedReferences } from '../external-secrets/chart-checks.ts';
import type { Pass } from '../pass.ts';
import { readFields } from '../read-fields.ts';
import type { HelmSource } from '../source.ts';
import { isTemplate } from '../stable/chart.ts';
import { substitute } from '../substitute.ts';
import { checkCharacters, checkEmptyLines, checkNumbers, checkQuoting } from './altered-values.ts';
import { openChartRunner } from './chart-runner.ts';
import { ChartValues, type ResolvedField } from './chart-values.ts';
import { ChildApplications } from './children.ts';
import { explainHelmError, helmFailed, helmFailedWithoutValues, isAboutSchema } from './errors.ts';
import { checkLayersParse } from './layers.ts';
import { loadChart } from './program/dependencies.ts';
import { checkSchemas } from './program/schemas.ts';
import { HelmTemplate } from './program/template.ts';
import { authoredFields } from './provenance.ts';
import { hideSecrets, type RenderedChart } from './stand-ins.ts';

/** Resolves the values, runs Helm, and resolves the references that the chart itself wrote. */
export async function renderChart(source: HelmSource, pass: Pass): Promise<Manifest[]> {
  using scratch = new Scratch();
  const values = await ChartValues.load(await openTemplate(source, pass, scratch), pass);
  return await renderWith(values, new ChildApplications(values), pass);
}

/** Runs Helm as the repo-server does, with the values as they were written. */
export async function renderChartNatively(source: HelmSource, pass: Pass): Promise<Manifest[]> {
  using scratch = new Scratch();
  const helm = await openTemplate(source, pass, scratch);
  const files = source.valueFiles.flatMap((file) => ('content' in file ? decodeFile(file.content) : []));
  const values = { ...source, defaults: new Map(), files: source.values ? [...files, source.values] : files };
  const outcome = await (await helm.prepare(values))();
  if ('output' in outcome) return readHelmOutput(outcome.output);
  throw helmFailedWithoutValues(outcome.stderr, helm.chart);
}

async function openTemplate(
  source: HelmSource,
  { repository, context }: Pass,
  scratch: Scratch,
): Promise<HelmTemplate> {
  const chart = await loadChart(repository, context, scratch, source.argoCd);
  if (!source.skipSchemaValidation) checkSchemas(chart, source.argoCd ? { allowRemote: true } : context.settings);
  return new HelmTemplate(chart, source, context, scratch);
}

async function renderWith(values: ChartValues, children: ChildApplications, pass: Pass): Promise<Manifest[]> {
  const fields = await readValues(values, children, pass);
  const inputs: ChartInput[] = [];
  const realValues = values.build(fields, (input) => void inputs.push(input));
  await using runner = openChartRunner(values.helm, realValues, inputs, pass);
  const outcome = await runner.run();
  inputs.push(...(outcome.lookedUp ?? []));
  const rerun = values.rerun(fields, outcome.withLookups);

  if ('stderr' in outcome) {
    const stderr = outcome.stderr;
    // For a value file that does not parse, Helm would name a scratch file.
    if (/failed to parse|cannot load values/.test(stderr)) checkLayersParse(values.sources.layers);
    if (!runner.isRewritten && !inputs.some(({ isSecret }) => isSecret)) throw helmFailed(stderr);
    const withStandIns = await rerun.outcome(hideSecrets, { checksSchema: isAboutSchema(stderr) });
    throw explainHelmError(stderr, withStandIns, values.helm.chart, inputs);
  }

  const { manifests } = outcome;
  const { secretsAs, allowUnused } = pass.context.options;
  if (secretsAs === 'external-secret' && !allowUnused) refuseUnusedReferences(manifests, values.sources);
  if (children.discoverIn(manifests)) return await renderWith(values, children, pass);
  if (values.helm.source.leavesSecrets && secretsAs !== 'external-secret') {
    const isSecret = ({ reference }: FoundReference): boolean =>
      reference instanceof PurserError || !pass.resolver.isPublic(reference);
    // The hydrator commits this output, with whatever the chart has computed from a reference's text.
    if (pass.context.application.caller === 'hydrator' && !allowUnused)
      refuseUnusedReferences(manifests, values.sources, isSecret);
    return manifests;
  }
  try {
    if (fields.length > 0) await children.refuseSecrets(manifests, inputs.filter(isStored));
    await checkAndResolveOutput({ manifests, inputs, rerun }, pass);
    if (secretsAs === 'external-secret' && runner.isRewritten) await refuseChartSecrets(manifests, inputs, pass);
    return manifests;
  } catch (error) {
    const hide = (text: string): string => maskInputs(text, inputs);
    throw new AggregateError(
      failuresOf(error).map(
        ({ code, message, next, location, tag }) =>
          new PurserError(code, hide(message), hide(next), location.map(hide), tag),
      ),
    );
  }
}

/** Reads the chart's own references in its values. If that fails, the report covers those in its templates too. */
async function readValues(values: ChartValues, children: ChildApplications, pass: Pass): Promise<ResolvedField[]> {
  const isOwn = await children.ownReferences();
  const failures = new Failures();
  try {
    return await values.read(isOwn, pass.resolver, failures);
  } catch (error) {
    const unresolved = (await children.unresolved().catch(() => undefined)) ?? [];
    // The reference that could not be read may belong to a child that was not expected.
    if (children.discoverIn(unresolved)) return readValues(values, children, pass);

    const templates = values.helm.chart.files.filter(isTemplate);
    const inTemplates = collectFields(unresolved, pass.dialect, new Failures()).flatMap((field) => {
      const parts = keepOnly(field.parts, ({ text }) => templates.some(({ content }) => content.includes(text)));
      // Names in this output may come from a stored value file, so only the template is named.
      return foundIn(parts).length > 0 ? { ...field, parts, location: [field.manifest.origin] } : [];
    });
    await readFields(inTemplates, pass.resolver, failures);
    failures.throwIfAny();
    throw error;
  }
}

/** Whether a store gave the value, and it must arrive as it is. */
function isStored({ isLookedUp, mayBeYaml }: ChartInput): boolean {
  return !isLookedUp && !mayBeYaml;
}

/** Checks that the inputs arrived unchanged and only where they may, then resolves the chart's own references. */
async function checkAndResolveOutput(rendered: RenderedChart, pass: Pass): Promise<void> {
  const { manifests, inputs } = rendered;
  const failures = new Failures();
  const stored = { ...rendered, inputs: inputs.filter(isStored) };
  await checkQuoting(stored, failures);
  checkNumbers(stored, failures);
  // Ciphertext that came from a store or a lookup is data.
  if (!inputs.some(({ bytes }) => holdsCiphertext(bytes.toString()))) checkCiphertext(manifests, failures);
  checkEmptyLines(stored, failures);
  failures.throwIfAny();
  await checkCharacters(stored, failures);
  failures.throwIfAny();
  checkExposure(manifests, inputs, { ...pass, notify: (text) => pass.notify(maskInputs(text, inputs)) }, failures);

  await substitute(await authoredFields(rendered, pass.dialect, failures), pass, failures);

  if (stored.inputs.length === 0) return;
  for (const { manifest, secret } of secretsOf(manifests).filter(({ secret }) => !isIgnored(secret))) {
    if (secret.stringData !== undefined) manifest.markEdited();
    failures.attempt(() => normalizeSecret(secret), manifest.origin, describeObject(secret));
  }
  failures.throwIfAny();
}
