// Which references in Helm's output are the chart's own? Only a second run, with stand-ins for the data, can tell.
// It is made only when the first gives cause.
import { PurserError } from '../../errors/error.ts';
import type { Manifest } from '../../manifests/manifest.ts';
import { foundIn, keepOnly, type Part } from '../../references/reference.ts';
import { scan } from '../../references/scan.ts';
import { encodeBase64 } from '../../yaml/text.ts';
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
  const isSuspect = ({ bytes }: Datum): boolean =>
    scan(bytes.toString(), { avp: { path: '' }, isSecret: true }) !== undefined ||
    bytes.includes('<') ||
    bytes.includes('ref+');
  if (fields.length === 0 || !data.some(isSuspect)) return fields;

  const twin = await renderTwin((datum) => (isSuspect(datum) ? defuse(datum.bytes.toString()) : undefined));
  if (twin?.length !== manifests.length) throw cannotTell();
  const placeOf = ({ manifest, object, path }: ManifestField, all: readonly Manifest[]): string =>
    JSON.stringify([all.indexOf(manifest), manifest.objects.indexOf(object), path]);
  const authored = new Map(
    collect(twin).map((field) => [placeOf(field, twin), foundIn(field.parts).map(({ text }) => text)]),
  );

  return fields.flatMap((field) => {
    const texts = authored.get(placeOf(field, manifests)) ?? [];
    const parts = keepOnly(field.parts, ({ text }) => texts.includes(text));
    // The chart's own reference has been run together with data, or stands beside an equal one that is data.
    if (foundIn(parts).length !== texts.length) throw cannotTell().at(...field.location);
    return texts.length > 0 ? [{ ...field, parts }] : [];
  });
}

/** `text` without its references, and otherwise the same, so that a chart that parses it still can. */
function defuse(text: string): string {
  const write = (parts: Part[]): string =>
    parts
      .map((part) => {
        if (typeof part === 'string') return part.replaceAll('<', '(').replaceAll('ref+', 'ref-');
        if ('reference' in part) return 'data';
        return part.encoding === 'base64' ? encodeBase64(write(part.parts)) : JSON.stringify(write(part.parts));
      })
      .join('');
  return write(scan(text, { avp: { path: '' }, isSecret: true }) ?? [text]);
}

function cannotTell(): PurserError {
  const message = "a stored value looks like a reference, and cannot be told apart from the chart's own references";
  return new PurserError('reference', message, "Move the chart's references into its values, or resolve after Helm.");
}
