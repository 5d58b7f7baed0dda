// Some bytes do not survive Helm's YAML: `quote` reads binary as Latin-1, `toYaml` folds U+0085 into a space, and a
// block drops each carriage return. A run with stand-ins shows where the chart put them, and so where they are missing.
import { isUtf8 } from 'node:buffer';
import { type Failures, PurserError } from '../../lib/errors/error.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { scalars } from '../../lib/yaml/value.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import type { Datum } from '../exposure.ts';
import { bytesOf, fieldsOfManifest } from '../stable/fields.ts';
import { QUOTE_ADVICE } from './complaint.ts';
import type { RenderTwin } from './provenance.ts';

/** A line separator that has gained indentation no longer matches, and so counts as lost. */
const DELICATE = /[^\P{Cc}\t\n]|[\u2028\u2029](?! )|[\ufeff\ufffe\uffff]/gu;
/** YAML carries this space in every style, and a chart that trims a line break trims it too. */
const STURDY = '\u2003';
const WRITTEN = new RegExp(String.raw`${DELICATE.source}|${STURDY}|\\(?:[0abefrvLNP]|[xu][\da-fA-F]{2})`, 'gu');

/** Notes each value that loses or changes characters on its way through the chart. */
export async function checkCharacters(
  manifests: readonly Manifest[],
  data: readonly Datum[],
  renderTwin: RenderTwin,
  failures: Failures,
): Promise<void> {
  const suspects = data.filter(({ bytes }) => !isUtf8(bytes) || bytes.toString().search(DELICATE) >= 0);
  if (suspects.length === 0) return;
  const standInFor = ({ bytes }: Datum): string | undefined => {
    const index = suspects.findIndex((suspect) => suspect.bytes.equals(bytes));
    if (index < 0) return undefined;
    return isUtf8(bytes) ? bytes.toString().replace(DELICATE, STURDY) : `purser${index}binary`;
  };
  const twin = await renderTwin(standInFor);
  const real = contentsOf(manifests);

  if (!twin) {
    // A chart that refuses stand-ins has read the value, which must then be in the output as it is.
    const all = Buffer.concat([...real.values()].map(({ bytes }) => bytes));
    for (const { bytes, source } of suspects.filter(({ bytes }) => !isUtf8(bytes)))
      if (!all.includes(bytes) && !all.includes(encodeBase64(bytes))) failures.add(changed(), source);
    return;
  }
  for (const [place, { origin, bytes: expected }] of contentsOf(twin)) {
    const actual = real.get(place)?.bytes ?? Buffer.alloc(0);
    const isShort = expected.includes(STURDY) && count(actual) < count(expected);
    const isLost = (suspect: Datum): boolean =>
      isUtf8(suspect.bytes)
        ? isShort && !actual.includes(suspect.bytes) && showsLineOf(expected, standInFor(suspect) ?? '')
        : expected.includes(standInFor(suspect) ?? '') && !actual.includes(suspect.bytes);
    for (const { source } of suspects.filter(isLost)) failures.add(changed(), origin, source);
  }
}

/** Helm trims each document, and with it the empty lines of a `|+` block, as `toYaml` writes one, at its end. */
export function checkEmptyLines(manifests: readonly Manifest[], data: readonly Datum[], failures: Failures): void {
  for (const { bytes, source } of data) {
    const text = bytes.toString();
    if (text !== '\n' && !text.endsWith('\n\n')) continue;
    for (const { origin, root } of manifests.filter((manifest) => /: \|\d?\+$/m.test(manifest.text ?? ''))) {
      const alike = [...scalars(root)].filter(
        ([, each]) => typeof each === 'string' && each.trimEnd() === text.trimEnd(),
      );
      if (alike.length === 0 || alike.some(([, each]) => each === text)) continue;
      const message = 'the value ends in empty lines, and Helm drops them at the end of a document';
      failures.add(new PurserError('value', message, QUOTE_ADVICE), origin, source);
    }
  }
}

/** What each field holds, by template and key. The names of objects are left out, since they may be random. */
function contentsOf(manifests: readonly Manifest[]): Map<string, { origin: string; bytes: Buffer }> {
  const contents = new Map<string, { origin: string; bytes: Buffer }>();
  for (const manifest of manifests.filter(({ kind }) => kind !== 'CustomResourceDefinition')) {
    const { origin } = manifest;
    for (const { key, value } of fieldsOfManifest(manifest, '')) {
      const earlier = contents.get(`${origin}/${key}`)?.bytes ?? Buffer.alloc(0);
      contents.set(`${origin}/${key}`, { origin, bytes: Buffer.concat([earlier, bytesOf(value)]) });
    }
  }
  return contents;
}

/** The delicate characters in `bytes`, plain, escaped or stood in for. */
function count(bytes: Buffer): number {
  return bytes.toString().match(WRITTEN)?.length ?? 0;
}

/** Line by line, since the chart may have indented the text. */
function showsLineOf(field: Buffer, standIn: string): boolean {
  return standIn.split('\n').some((line) => line.includes(STURDY) && field.includes(line.trim() || STURDY));
}

function changed(): PurserError {
  return new PurserError(
    'value',
    'the value holds binary data, a carriage return or a control character, and the chart changes it',
    "Have the chart pass it through b64enc into a Secret's data, or resolve after Helm: --resolve after.",
  );
}
