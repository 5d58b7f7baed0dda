// Which references in Helm's output are the chart's own? Only a second run, with stand-ins for the data, can tell.
// It is made only when the first gives cause.

import { PurserError } from '../../lib/errors/error.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { dataMayPassForReference } from '../../syntax/references/markers.ts';
import { foundIn, keepOnly } from '../../syntax/references/reference.ts';
import type { ManifestField } from '../collect.ts';
import type { Datum } from '../exposure.ts';

/** Renders again with a stand-in for each of the chosen data. Undefined if the chart refuses them. */
export type RenderTwin = (standIn: (datum: Datum) => string | undefined) => Promise<Manifest[] | undefined>;

/** Keeps the references that the chart and its values wrote, and drops text that merely came back from a store. */
export async function authoredFields(
  fields: ManifestField[],
  manifests: readonly Manifest[],
  data: readonly Datum[],
  renderTwin: RenderTwin,
  collect: (twin: Manifest[]) => ManifestField[],
): Promise<ManifestField[]> {
  const isSuspect = ({ bytes }: Datum): boolean => dataMayPassForReference(bytes.toString());
  if (fields.length === 0 || !data.some(isSuspect)) return fields;

  const { defuse } = await import('./defuse.ts');
  const twin = await renderTwin((datum) => (isSuspect(datum) ? defuse(datum.bytes.toString()) : undefined));
  if (twin?.length !== manifests.length) throw cannotTell();
  const placeOf = ({ manifest, object, path }: ManifestField, all: readonly Manifest[]): string =>
    JSON.stringify([all.indexOf(manifest), manifest.objects.indexOf(object), path]);
  const authored = new Map(
    collect(twin).map((field) => [placeOf(field, twin), foundIn(field.parts).map(({ text }) => text)]),
  );

  // Under a key that is data, the chart's own reference stands at another place in the twin.
  const places = new Set(fields.map((field) => placeOf(field, manifests)));
  if ([...authored.keys()].some((place) => !places.has(place))) throw cannotTell();

  return fields.flatMap((field) => {
    const texts = authored.get(placeOf(field, manifests)) ?? [];
    const parts = keepOnly(field.parts, ({ text }) => texts.includes(text));
    // The chart's own reference has been run together with data, or stands beside an equal one that is data.
    if (foundIn(parts).length !== texts.length) throw cannotTell().at(...field.location);
    return texts.length > 0 ? [{ ...field, parts }] : [];
  });
}

function cannotTell(): PurserError {
  const message = "a stored value looks like a reference, and cannot be told apart from the chart's own references";
  return new PurserError('reference', message, "Move the chart's references into its values, or resolve after Helm.");
}
