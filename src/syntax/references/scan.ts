import { blankEscapes, parseJson } from '../../lib/yaml/json.ts';
import { decodeBase64Text } from '../../lib/yaml/text.ts';
import { BASE64_RUN, cutMangled, holdsMarker, MAX_LAYERS, mangled } from './markers.ts';
import { cut, foundIn, invalidReference, type Part } from './reference.ts';
import { type AvpScope, cutAvp, cutKapitan, cutVals } from './syntaxes.ts';

export interface ScanOptions {
  avp: AvpScope;
  /** In a Secret, placeholders under the path annotation are also looked for inside base64. */
  isSecret?: boolean;
  /** AVP puts a value into JSON text as it is, and its users have stored theirs already escaped. */
  rawInJson?: boolean;
  /** As Kapitan reads text: its own tags, where they stand in the clear, and no other syntax. */
  isKapitanOnly?: boolean;
}

const JSON_STRING = /"[^"\n]*"?/g;

/** Cuts `text` at its references, also those inside base64 and JSON strings. Undefined if it has none. */
export function scan(text: string, options: ScanOptions): Part[] | undefined {
  if (!options.isKapitanOnly && options.avp.path === undefined && !holdsMarker(text)) return undefined;
  const parts = options.isKapitanOnly ? scanKapitan(text) : scanLayer(text, options, MAX_LAYERS);
  return foundIn(parts).length > 0 ? parts : undefined;
}

/** Kapitan deploys a broken or an encoded tag as it is. To resolve it now could change a password that is in use. */
function scanKapitan(text: string): Part[] {
  return cutKapitan(text, true).flatMap((part) => {
    if (typeof part !== 'string') return part;
    const missed = foundIn(scan(part, { avp: {} }) ?? []).find((found) => found.text.startsWith('?{'));
    if (!missed) return part;
    const next =
      'Write it in the clear, as ?{vaultkv:PATH:HASH}, or list its key in the annotation purser/ignore-keys.';
    return { ...missed, reference: invalidReference('this Kapitan reference is mistyped or encoded', next) };
  });
}

function scanLayer(text: string, options: ScanOptions, layers: number): Part[] {
  const inlineOnly = { ...options, avp: { ...options.avp, path: undefined } };
  const whole = unwrap(text, 'base64', options.isSecret ? options : inlineOnly, layers);
  if (whole) return whole;

  const isJson = !options.rawInJson && /^\s*[{["]/.test(text) && parseJson(text) !== undefined;
  const steps: ((rest: string) => Part[])[] = [
    (rest) =>
      cutJsonStrings(rest, (literal) =>
        isJson || /\\u003c/i.test(literal) ? unwrap(literal, 'json', isJson ? options : inlineOnly, layers) : undefined,
      ),
    (rest) => cutAvp(rest, options.avp),
    cutKapitan,
    cutVals,
    cutMangled,
    (rest) => cut(rest, BASE64_RUN, ([run]) => unwrap(run, 'base64', inlineOnly, layers) ?? refuseHidden(run)),
  ];
  return steps.reduce<Part[]>(
    (parts, step) => parts.flatMap((part) => (typeof part === 'string' ? step(part) : part)),
    [text],
  );
}

function cutJsonStrings(text: string, convert: (literal: string) => Part[] | undefined): Part[] {
  return cut(
    text,
    JSON_STRING,
    ({ 0: { length }, index }) => convert(text.slice(index, index + length)),
    blankEscapes(text),
  );
}

/** `text` as one encoded part, if it decodes and then holds a reference. */
function unwrap(text: string, encoding: 'base64' | 'json', options: ScanOptions, layers: number): Part[] | undefined {
  const decoded = layers > 0 && (encoding === 'base64' ? decodeBase64Text(text) : parseJson(text));
  if (!decoded || typeof decoded !== 'string') return undefined;
  const parts = scanLayer(decoded, { ...options, isSecret: options.isSecret && encoding === 'json' }, layers - 1);
  return foundIn(parts).length > 0 ? [{ text, encoding, parts }] : undefined;
}

/** Base64 that is cut short, unpadded or glued to other text cannot be encoded again with any certainty. */
function refuseHidden(run: string): Part[] | undefined {
  return holdsMarker(run) ? [{ text: run, reference: mangled(run), isHidden: true }] : undefined;
}
