// Helm's messages quote values, whole, in part or transformed, so no search for the secret can clean one.
// A message is shown only if it comes from a run that had no secret, or is the chart's own text.
import { PurserError } from '../../errors/error.ts';
import type { Chart } from '../../sources/helm/chart.ts';
import type { HelmOutcome } from '../../sources/helm/template.ts';
import { helmName, isTemplate } from '../../stable/chart.ts';

const PLACE = /[\w.-]+\/(?:charts\/[\w.-]+\/)*templates\/[\w./-]+(?::\d+)?/g;

export function helmFailed(complaint: string): PurserError {
  const message = complaint.replace(/^Error: /, '').replace(/\s*Use --debug flag.*/, '');
  return new PurserError('program', `Helm failed: ${message}`, 'Correct the chart or its values.');
}

/** The error for `complaint`, from a run that had secrets. `twin` is the outcome with stand-ins in their place. */
export function explain(complaint: string, twin: HelmOutcome, chart: Chart, written: string): PurserError {
  const places = placesIn(complaint, chart);
  if (
    'complaint' in twin &&
    (twin.complaint === complaint || (places.length > 0 && placesIn(twin.complaint, chart)[0] === places[0]))
  ) {
    return helmFailed(twin.complaint);
  }

  if (/specifications of the schema/.test(complaint)) {
    const fields = [...complaint.matchAll(/^\s*- (?:at '([\w/.-]*)'|([\w.-]+)):/gm)].map(
      ([, pointer, dotted]) => pointer ?? dotted ?? '',
    );
    const known = fields.filter((field) =>
      field.split(/[/.]/).every((step) => /^\d*$/.test(step) || written.includes(step)),
    );
    return withheld(
      `the values do not meet the chart's schema at ${[...new Set(known)].join(', ') || 'some field'}`,
      'Compare the stored values with values.schema.json.',
    );
  }
  if (/YAML parse error/.test(complaint)) {
    return withheld(`the template ${places[0] ?? ''} does not give valid YAML with the real values`, QUOTE_ADVICE);
  }
  const reason = /^Error: execution error at \([^)]*\): (.+)/.exec(complaint)?.[1];
  if (reason && chart.files.some(({ content }) => content.includes(`"${reason}"`)))
    return helmFailed(`execution error at (${places[0]}): ${reason}`);
  return withheld(
    `Helm failed with the real values${places[0] ? ` at ${places[0]}` : ''}`,
    'Check that the stored values are what the chart expects there.',
  );
}

export const QUOTE_ADVICE =
  'Have the chart quote the value, or resolve after Helm: --resolve after, or the parameter `resolve`.';

function withheld(message: string, next: string): PurserError {
  return new PurserError('program', `${message} (Helm's own message may hold a secret, and is withheld)`, next);
}

/** The templates that `complaint` names. Only those that the chart has count, so that no value passes as one. */
function placesIn(complaint: string, chart: Chart): string[] {
  const templates = chart.files.filter(isTemplate);
  return (complaint.match(PLACE) ?? []).flatMap((place) => {
    const [path = '', line] = place.split(':');
    const file =
      templates.find((each) => helmName(each) === path) ?? templates.find(({ name }) => path.endsWith(`/${name}`));
    return file ? [line ? `${helmName(file)}:${line}` : helmName(file)] : [];
  });
}
