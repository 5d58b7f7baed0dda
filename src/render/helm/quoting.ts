// A chart that pastes a value into YAML without quoting it may change it: `a #b` becomes `a`, and `0123` becomes 83.
import { Failures, PurserError } from '../../lib/errors/error.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { typePlainScalar } from '../../lib/yaml/scalars.ts';
import { formatPath, isMap, type Path, scalars, type Value, valueAt } from '../../lib/yaml/value.ts';
import { describeObject, type Manifest } from '../../syntax/manifests/manifest.ts';
import { secretContent, secretsOf } from '../../syntax/manifests/secret.ts';
import type { Datum } from '../exposure.ts';
import { QUOTE_ADVICE } from './complaint.ts';
import type { RenderTwin } from './provenance.ts';

const MARK = 'purserpasted';
const STAND_IN = /purser(\d+)standin/g;

/**
 * Notes each value that YAML reads as something else. The output alone gives the suspects, since the chart may have
 * written the same text itself; a run with stand-ins then shows where each was really pasted.
 */
export async function checkQuoting(
  manifests: readonly Manifest[],
  data: readonly Datum[],
  renderTwin: RenderTwin,
  failures: Failures,
): Promise<void> {
  const sources = new Map(data.map(({ bytes, source }) => [bytes.toString(), source]));
  const documents = manifests.filter(({ kind }) => kind !== 'CustomResourceDefinition');
  const suspects = [...sources.keys()].filter(
    (text) => isFragile(text) && documents.some((manifest) => seemsMisread(manifest, text)?.length !== 0),
  );
  if (suspects.length === 0) return;

  const standIns = new Map(suspects.map((text, index) => [text, `purser${index}standin`]));
  const twin = await renderTwin(({ bytes }) => standIns.get(bytes.toString()));
  const restore = (line: string): string => line.replace(STAND_IN, (_match, index) => suspects[index] ?? '');

  for (const [text, standIn] of standIns) {
    for (const manifest of twin ?? documents) {
      const wasPasted = (line: string): boolean =>
        documents.some((real) => real.origin === manifest.origin && holdsLine(real, restore(line)));
      const paths = twin ? misreadWherePasted(manifest, standIn, text, wasPasted) : seemsMisread(manifest, text);
      for (const path of paths ?? []) {
        // In the real output, the names on the way may be pieces of the value.
        const place = twin ? [describeObject(manifest.root), formatPath(path)] : [];
        failures.add(unquoted(), manifest.origin, ...place, sources.get(text) ?? '');
      }
    }
  }
}

/** Helm holds numbers as floats, and prints those from a million up or below 0.0001 like `1.2345678e+07`. */
export function checkNumbers(manifests: readonly Manifest[], data: readonly Datum[], failures: Failures): void {
  for (const { bytes, source } of data) {
    const printed = bytes.length < 32 && withExponent(bytes.toString());
    if (!printed) continue;
    const isPrinted = (manifest: Manifest): boolean =>
      secretsOf([manifest]).some(({ secret }) =>
        Object.values(secretContent(secret)).some((each) => each.includes(printed)),
      ) ||
      (manifest.text?.includes(printed) !== false &&
        [...scalars(manifest.root)].some(([, value]) => typeof value === 'string' && value.includes(printed)));
    for (const { origin } of manifests.filter(isPrinted)) {
      const message = 'the stored value is a number, and Helm prints it with an exponent';
      failures.add(
        new PurserError('value', message, 'Store it as text, or set it as a string parameter.'),
        origin,
        source,
      );
    }
  }
}

/** How Go prints the number that `text` spells, if that is not `text`. */
function withExponent(text: string): string | undefined {
  const size = Math.abs(Number(text));
  if (String(Number(text)) !== text || !(size >= 1e6 || (size > 0 && size < 1e-4))) return undefined;
  const printed = Number(text)
    .toExponential()
    .replace(/(?<=e[+-])\d$/, '0$&');
  return printed === text ? undefined : printed;
}

function isFragile(text: string): boolean {
  if (text === '') return false;
  const typed = typePlainScalar(text);
  return !/^[\w/][\w./+=@-]*$/.test(text) || typed === null || String(typed) !== text;
}

/** Helm starts a new document at `---`, and drops the white space at the end of each. */
function upToDocumentEnd(text: string): string {
  return (text.split('\n---', 1)[0] ?? '').trimEnd();
}

function holdsLine({ text = '' }: Manifest, line: string): boolean {
  return `\n${text}\n`.includes(`\n${line}\n`) || text.trimEnd().endsWith(`\n${upToDocumentEnd(line)}`);
}

/** The fields in which `text` is written but not read. Undefined if the document alone cannot show that. */
function seemsMisread(manifest: Manifest, text: string): Path[] | undefined {
  const written = manifest.text ?? '';
  const kept = upToDocumentEnd(text);
  if (kept !== text && written.trimEnd().endsWith(kept)) return undefined;
  if (!written.includes(text)) return [];
  const marked = tryParse(written.replaceAll(text, MARK));
  const paths = isMap(marked) ? markedPaths(marked) : [];
  return paths.length > 0 ? paths.filter((path) => !isRead(manifest.root, path, text)) : undefined;
}

function misreadWherePasted(
  twin: Manifest,
  standIn: string,
  text: string,
  wasPasted: (line: string) => boolean,
): Path[] {
  if (!twin.text?.includes(standIn)) return [];
  const lines = twin.text.split('\n');
  return lines.flatMap((line, index) => {
    if (!line.includes(standIn) || !wasPasted(line)) return [];
    const parseWith = (filling: string): Value | undefined =>
      tryParse(lines.with(index, line.split(standIn).join(filling)).join('\n'));
    // On a line of its own the value is in a block, and the chart has chosen how that ends.
    const expected = line.trim() === standIn ? text.trimEnd() : text;
    const actual = parseWith(text);
    return markedPaths(parseWith(MARK) ?? null).filter((path) => !isRead(actual, path, expected));
  });
}

function markedPaths(root: Value): Path[] {
  return [...scalars(root)]
    .filter(([, value]) => typeof value === 'string' && value.includes(MARK))
    .map(([path]) => path);
}

function isRead(root: Value | undefined, path: Path, text: string): boolean {
  const value = valueAt(root, ...path);
  return typeof value === 'string' ? value.includes(text) : typeof value !== 'object' && String(value) === text;
}

function tryParse(text: string): Value | undefined {
  return new Failures().attempt(() => parseYaml(text)[0]);
}

function unquoted(): PurserError {
  return new PurserError(
    'value',
    'the chart does not quote this value, and YAML reads it as something else',
    QUOTE_ADVICE,
  );
}
