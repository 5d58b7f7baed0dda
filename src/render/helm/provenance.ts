// Two questions about Helm's output that only a second run, with stand-ins for the data, can answer.
// It is made only when the first gives cause.
import { type Failures, PurserError } from '../../errors/error.ts';
import { describeObject, type Manifest } from '../../manifests/manifest.ts';
import { foundIn, keepOnly, type Part } from '../../references/reference.ts';
import { scan } from '../../references/scan.ts';
import { typePlainScalar } from '../../yaml/scalars.ts';
import { encodeBase64 } from '../../yaml/text.ts';
import { formatPath, scalars, valueAt } from '../../yaml/value.ts';
import type { ManifestField } from '../collect.ts';
import type { Datum } from '../exposure.ts';
import { QUOTE_ADVICE } from './complaint.ts';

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
    scan(bytes.toString(), { avp: { path: '' }, isSecret: true }) !== undefined || bytes.includes('<');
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
        if (typeof part === 'string') return part.replaceAll('<', '(');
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

/** Notes each value that the chart wrote out unquoted, and that YAML then read as something else. */
export async function checkQuoting(
  manifests: readonly Manifest[],
  data: readonly Datum[],
  renderTwin: RenderTwin,
  failures: Failures,
): Promise<void> {
  const texts = new Set(data.map(({ bytes }) => bytes.toString()).filter(isFragile));
  const suspects = [...texts].filter((text) => manifests.some((manifest) => seemsAltered(manifest, text)));
  if (suspects.length === 0) return;

  const tokenOf = (text: string): string => `purser${suspects.indexOf(text)}standin`;
  const twin =
    (await renderTwin(({ bytes }) => (suspects.includes(bytes.toString()) ? tokenOf(bytes.toString()) : undefined))) ??
    [];
  for (const text of suspects) {
    const token = tokenOf(text);
    const source = data.find(({ bytes }) => bytes.toString() === text)?.source ?? '';
    for (const [index, stand] of twin.entries()) {
      const lines = (stand.text ?? '').split('\n').filter((line) => line.includes(token));
      const wasPasted = (line: string): boolean =>
        manifests.some(
          (real) => real.origin === stand.origin && `${real.text}\n`.includes(`${line.split(token).join(text)}\n`),
        );
      if (!lines.some(wasPasted)) continue;

      const real = twin.length === manifests.length ? manifests[index]?.root : undefined;
      for (const [path, expected] of scalars(stand.root)) {
        if (
          typeof expected !== 'string' ||
          !expected.includes(token) ||
          String(valueAt(real, ...path) ?? '').includes(text)
        )
          continue;
        const error = new PurserError(
          'value',
          'the chart does not quote this value, and YAML reads it as something else',
          QUOTE_ADVICE,
        );
        failures.add(error, stand.origin, describeObject(stand.root), formatPath(path), source);
      }
    }
  }
}

function isFragile(text: string): boolean {
  if (text === '') return false;
  const typed = typePlainScalar(text);
  return !/^[\w/][\w./+=@-]*$/.test(text) || typed === null || String(typed) !== text;
}

/** Whether `text` stands in the document more often than in what YAML makes of it. */
function seemsAltered(manifest: Manifest, text: string): boolean {
  const count = (haystack: string): number => haystack.split(text).length - 1;
  const written = manifest.kind === 'CustomResourceDefinition' ? 0 : count(manifest.text ?? '');
  if (written === 0) return false;
  return (
    written >
    [...scalars(manifest.root)].reduce((sum, [, value]) => sum + (typeof value === 'string' ? count(value) : 0), 0)
  );
}
