// Recognises text that was meant as a reference, however it has been cut, cased or encoded.
import { PurserError } from '../../lib/errors/error.ts';
import { cut, type Part } from './reference.ts';
import { KAPITAN_TYPES } from './syntaxes.ts';

const PLUS = String.raw`(?:\+|%(?:25)*2b|&#(?:43|x2b);|\\{1,16}u002b)`;
const BRACKET = String.raw`(?:<|%(?:25)*3c|&(?:amp;)*(?:lt|#60|#x3c);|\\{1,16}(?:u003c|x3c))`;
const COLON = '(?::|%(?:25)*3a)';
const TAIL = String.raw`[^\s"'<>]{0,200}`;
/** `<path:name>` without a slash or a key is a route in Flask and Django, so it is no marker. */
const MARKER = new RegExp(
  [
    String.raw`ref${PLUS}[a-z][\w-]{0,40}(?:${COLON}(?:\\*/|%(?:25)*2f|&#)|//)${TAIL}`,
    String.raw`ref ?\+ {0,4}[\w.-]{0,40} ?: ?//${TAIL}`,
    // Without the two slashes, only a whole word counts: `href+path:x` is a script's.
    String.raw`(?<![\w$.])(?:secret)?ref${PLUS}[a-z][\w-]{2,40}(?:${COLON}[\w.]|(?:: |;?/{1,2})[\w.-]{1,200}[/#][\w/])${TAIL}`,
    String.raw`${BRACKET} *path *${COLON} *[^\s<>/#]{0,200}(?:[/#]|%(?:25)*2[3f])${TAIL}>?`,
    String.raw`\?\{vaultkv:[\w./-]{0,200}`,
    String.raw`\?\{(?:${KAPITAN_TYPES}):(?=[\w./-])`,
  ].join('|'),
  'gi',
);
const QUICK_MARKER = /ref(?: ?\+|[%&\\])|path *[:%]|\?\{\w{3,12}:/i;

/** Shorter runs cannot hold a reference. Lines that were wrapped count as one run. */
export const BASE64_RUN =
  /(?<![\w+/-])(?:(?:[A-Za-z0-9+/]{60,76}\r?\n *(?=[A-Za-z0-9+/]+={0,2}\r?(?:\n|$))){1,50000}|[\w+/-]{14})[\w+/-]*={0,2}/g;
export const MAX_LAYERS = 4;

/** False only if `text` holds nothing like a reference, plain or inside base64. */
export function holdsMarker(text: string, layers = MAX_LAYERS): boolean {
  if (QUICK_MARKER.test(text) && text.search(MARKER) >= 0) return true;
  if (layers === 0) return false;
  const runs = (looksEncoded(text) && text.match(BASE64_RUN)?.filter(looksEncoded)) || [];
  return runs.some((run) => [0, 1, 2, 3].some((skip) => holdsMarker(decodeLoosely(run.slice(skip)), layers - 1)));
}

/** Base64 of text mixes the cases closely, which `imagePullPolicy` and `LOG_LEVEL` do not. */
function looksEncoded(text: string): boolean {
  return /[A-Z](?:[a-z][A-Z\d]|[A-Z\d][a-z])/.test(text);
}

function decodeLoosely(run: string): string {
  return Buffer.from(run, 'base64').toString('latin1');
}

/** Cuts out the markers in text that no parser accepted. */
export function cutMangled(text: string): Part[] {
  if (!QUICK_MARKER.test(text)) return [text];
  return cut(text, MARKER, ([match]) => [{ text: match, reference: mangled(match) }]);
}

export function mangled(text: string): PurserError {
  if (text.startsWith('?{')) {
    return new PurserError(
      'reference',
      'this looks like a Kapitan reference that was mistyped or cut short',
      'Write ?{vaultkv:PATH:HASH}. If it is ordinary text, list its key in the annotation purser/ignore-keys.',
    );
  }
  return new PurserError(
    'reference',
    'this looks like a reference that was mistyped, cut short or encoded',
    'Write ref+STORE://PATH#/KEY or <path:PATH#KEY>. If a chart changed it, put it in the values and resolve before ' +
      'Helm. If it is ordinary text, list its key in the annotation purser/ignore-keys.',
  );
}
