// Helm's messages quote values, whole, in part or transformed, so no search for the secret can clean one.
// A message is shown only if it comes from a run that had no secret, or is the chart's own text.
import { PurserError } from '../../lib/errors/error.ts';
import { type ChartInput, maskInputs } from '../exposure.ts';
import { helmName, isTemplate } from '../stable/chart.ts';
import type { Chart } from './program/chart.ts';
import type { HelmOutcome } from './program/template.ts';

const PLACE = /(?<![\w.-])[\w.-]+\/(?:charts\/[\w.-]+\/){0,20}templates\/[\w./-]+(?::\d+)?/g;

export function helmFailed(stderr: string): PurserError {
  const message = stderr.replace(/^Error: /, '').replace(/(?<!\s)\s*Use --debug flag.*/, '');
  return new PurserError('program', `Helm failed: ${message}`, 'Correct the chart or its values.').tagged(
    'helm-failed',
  );
}

/** For doctor and migrate. An Application's own values may be credentials in the clear, so only the place is told. */
export function helmFailedWithoutValues(stderr: string, chart: Chart): PurserError {
  const fails = (how: string, next: string) => new PurserError('input', `helm template fails${how}`, next);
  if (stderr.includes('chart requires kubeVersion'))
    return fails(': the chart requires another Kubernetes version', "Set kubeVersion to the destination's.");
  const [place] = templatesNamedIn(stderr, chart);
  const how = isAboutSchema(stderr) ? ": the values do not meet the chart's schema" : place ? ` at ${place}` : '';
  const next = "Correct the values or the chart. `helm template` with the Application's values shows Helm's own words.";
  return fails(how, next).tagged('chart-fails-locally');
}

export function isAboutSchema(stderr: string): boolean {
  return stderr.includes('specifications of the schema');
}

/**
 * The error for a run with secrets, or of a rewritten chart. If the unchanged chart fails in the same place with
 * stand-ins, that message is shown. Otherwise only the place is, or the chart's own words from `fail` or `required`.
 */
export function explainHelmError(
  stderr: string,
  withStandIns: HelmOutcome,
  chart: Chart,
  inputs: readonly ChartInput[],
): Error {
  const places = templatesNamedIn(stderr, chart);
  const safe = 'stderr' in withStandIns ? withStandIns.stderr : '';
  if (isAboutSchema(stderr)) return schemaFailed(stderr, safe, chart);
  if (safe === stderr || (places.length > 0 && templatesNamedIn(safe, chart)[0] === places[0])) return helmFailed(safe);

  if (/YAML parse error/.test(stderr)) {
    return withheld(`the template ${places[0] ?? ''} does not give valid YAML with the real values`, QUOTE_ADVICE);
  }
  const reason = /^Error: execution error at \([^)]*\): (.+)/.exec(stderr)?.[1];
  if (
    reason &&
    maskInputs(reason, inputs) === reason &&
    chart.files.some(({ content }) => content.includes(`"${reason}"`))
  )
    return helmFailed(`execution error at (${places[0]}): ${reason}`);
  return withheld(
    `Helm failed with the real values${places[0] ? ` at ${places[0]}` : ''}`,
    'Check that the stored values are what the chart expects there.',
  ).tagged('helm-failed');
}

/** Shows the lines that are the same with stand-ins. Of the others it shows only the field, if the chart names it. */
function schemaFailed(stderr: string, safe: string, chart: Chart): Error {
  const safeLines = new Set(safe.split('\n'));
  const lines = stderr.split('\n');
  const shown = lines.filter((line) => safeLines.has(line));
  if (shown.length === lines.length) return helmFailed(stderr);

  const written = chart.files.filter(({ name }) => name.startsWith('values.'));
  const isKnown = (step: string): boolean =>
    /^\d{0,2}$/.test(step) || written.some(({ content }) => content.includes(step));
  const fields = lines
    .filter((line) => !safeLines.has(line))
    .flatMap((line) => /^\s*- at '([\w/.-]+)':/.exec(line)?.[1] ?? /^\s*- ([\w.-]+):/.exec(line)?.[1] ?? [])
    .filter((field) => field.split(/[/.]/).every(isKnown));
  const hidden = withheld(
    `the values do not meet the chart's schema at ${[...new Set(fields)].join(', ') || 'some field'}`,
    'Compare the stored values with values.schema.json.',
  );
  return shown.some((line) => /^\s*- /.test(line))
    ? new AggregateError([helmFailed(shown.join('\n')), hidden])
    : hidden;
}

export const QUOTE_ADVICE =
  'Have the chart quote the value, or resolve after Helm: --resolve after, or the parameter `resolve`.';

function withheld(message: string, next: string): PurserError {
  return new PurserError('program', `${message} (Helm's own message may hold a secret, and is withheld)`, next);
}

/** The templates that `stderr` names. Only those that the chart has count, so that no value passes as one. */
function templatesNamedIn(stderr: string, chart: Chart): string[] {
  const templates = chart.files.filter(isTemplate);
  return (stderr.match(PLACE) ?? []).flatMap((place) => {
    const [path = '', line] = place.split(':');
    const file =
      templates.find((each) => helmName(each) === path) ?? templates.find(({ name }) => path.endsWith(`/${name}`));
    return file ? [line ? `${helmName(file)}:${line}` : helmName(file)] : [];
  });
}
