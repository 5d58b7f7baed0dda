import { belongsToChild } from '../../manifests/exempt.ts';
import { readManifests } from '../../manifests/read.ts';
import { findFields } from '../../references/fields.ts';
import { foundIn } from '../../references/reference.ts';
import type { HelmTemplate, HelmValues } from '../../sources/helm/template.ts';
import { isTemplate } from '../../stable/chart.ts';
import type { ValueSources } from './overrides.ts';

const CHILD_KIND = /kind["']?: *["']?Application(Set)?\b/;

export function mayHaveChildren({ chart }: HelmTemplate, { layers, parameters }: ValueSources): boolean {
  return (
    chart.files.some(
      (file) => isTemplate(file) && file.content.includes('argoproj.io/') && CHILD_KIND.test(file.content.toString()),
    ) ||
    layers.some(({ text = '' }) => CHILD_KIND.test(text)) ||
    parameters.some(({ value }) => /^Application(Set)?$/.test(value))
  );
}

/**
 * The references that the chart hands on to child Applications, found by a run in which none is resolved. Undefined
 * if the chart needs real values to render at all.
 */
export async function childReferences(helm: HelmTemplate, unresolved: HelmValues): Promise<Set<string> | undefined> {
  const outcome = await (await helm.prepare(unresolved, { skipSchemaValidation: true }))();
  if ('complaint' in outcome) return undefined;
  const objects = readManifests(outcome.output, 'the output of Helm').flatMap((manifest) =>
    manifest.mayHold('Application') || manifest.mayHold('ApplicationSet') ? manifest.objects : [],
  );
  const fields = objects.flatMap((object) =>
    findFields(object, { avp: {} }).filter(({ path }) => belongsToChild(object, path)),
  );
  return new Set(fields.flatMap(({ parts }) => foundIn(parts).map(({ text }) => text)));
}
