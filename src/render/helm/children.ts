// References in the source of a child Application are the child's, and pass through the chart as text.
import { PurserError } from '../../lib/errors/error.ts';
import { scalars, type ValueMap } from '../../lib/yaml/value.ts';
import { belongsToChild, CHILD_KINDS, isChildApplication } from '../../syntax/manifests/exempt.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { findFields } from '../../syntax/references/fields.ts';
import { foundIn } from '../../syntax/references/reference.ts';
import { conceal, type Datum } from '../exposure.ts';
import { isTemplate } from '../stable/chart.ts';
import type { ValueSources } from './overrides.ts';
import type { HelmTemplate } from './run/template.ts';

const CHILD_KIND = /kind["']?: *["']?Application(Set)?\b/;
const SHORTEST_MATCH = 8;

/** A guess that saves a run of Helm and the reads for it. The output has the last word. */
export function seemsToHaveChildren({ chart }: HelmTemplate, { layers, parameters }: ValueSources): boolean {
  return (
    chart.files.some(
      (file) => isTemplate(file) && file.content.includes('argoproj.io/') && CHILD_KIND.test(file.content.toString()),
    ) ||
    layers.some(({ text = '' }) => CHILD_KIND.test(text)) ||
    parameters.some(({ value }) => CHILD_KINDS.includes(value))
  );
}

export function childrenIn(manifests: readonly Manifest[]): ValueMap[] {
  return manifests
    .filter((manifest) => CHILD_KINDS.some((kind) => manifest.mayHold(kind)))
    .flatMap(({ objects }) => objects)
    .filter(isChildApplication);
}

/** The references that the chart hands on, given its output with none resolved. */
export function childReferences(unresolved: readonly Manifest[]): Set<string> {
  const fields = childrenIn(unresolved).flatMap((child) =>
    findFields(child, { avp: {} }).filter(({ path }) => belongsToChild(child, path)),
  );
  return new Set(fields.flatMap(({ parts }) => foundIn(parts).map(({ text }) => text)));
}

/** A chart may hand a value on only once another is resolved, which the unresolved output cannot show. */
export function refuseSecretsInChildren(
  manifests: readonly Manifest[],
  unresolved: readonly Manifest[],
  data: readonly Datum[],
): void {
  const [actual, harmless] = [sourcesOfChildren(manifests), sourcesOfChildren(unresolved)];
  const shows = (text: string, datum: Datum): boolean => conceal(text, [datum]) !== text;
  const leaked = data.find(
    (datum) => datum.bytes.length >= SHORTEST_MATCH && shows(actual, datum) && !shows(harmless, datum),
  );
  if (!leaked) return;
  throw new PurserError(
    'reference',
    'a child Application would get the secret value in place of this reference',
    'Have the chart hand the reference on unchanged, whatever other references resolve to.',
    [leaked.source],
  );
}

function sourcesOfChildren(manifests: readonly Manifest[]): string {
  return childrenIn(manifests)
    .flatMap((child) => [...scalars(child)].filter(([path]) => belongsToChild(child, path)))
    .map(([, value]) => value)
    .join('\0');
}
