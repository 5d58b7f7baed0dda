// Keeps secrets out of text that Purser did not write itself, before that text goes into a message.

import { escapeAsGo } from './yaml/json.ts';
import { encodeBase64 } from './yaml/text.ts';

/** Shorter text turns up by chance, so finding it says nothing. */
export const SHORTEST_MATCH = 8;
const SHORTEST_LINE = 16;
const SHORTEST_MASKED = 4;

/** `text` with `(secret)` in place of each of `secrets`, also where one is quoted, escaped or in base64. */
export function mask(text: string, secrets: readonly (Buffer | string)[]): string {
  const forms = secrets.flatMap((secret) => formsOf(Buffer.from(secret)));
  const longestFirst = forms.filter((form) => form.length >= SHORTEST_MASKED).sort((a, b) => b.length - a.length);
  return longestFirst.reduce((rest, form) => rest.replaceAll(form, '(secret)'), text);
}

/** The texts by which a secret can be recognised in what another program prints. */
export function formsOf(bytes: Buffer): string[] {
  const text = bytes.toString().trim() || bytes.toString();
  const json = JSON.stringify(text).slice(1, -1);
  // An indented value is found by its lines.
  const lines = text.includes('\n') ? text.split('\n').map((line) => line.trim()) : [];
  const telling = lines.filter((line) => line.length >= SHORTEST_LINE && !line.startsWith('-----'));
  // Inside longer base64, a value is written in one of three ways, and its first and last letters vary.
  const encoded = [0, 1, 2].map((skip) =>
    encodeBase64(bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3))),
  );
  const forms = [
    text,
    json,
    escapeAsGo(json),
    encodeURIComponent(text),
    ...telling,
    ...encoded.filter((form) => form.length >= SHORTEST_MATCH),
  ];
  return [...new Set(forms)].filter((form) => form.length >= Math.min(SHORTEST_MATCH, bytes.length / 2));
}

/** A URL for a message, without its login and its query. A pasted password may hold a slash, and a query may hold a token. */
export function withoutLogin(url: string): string {
  return url
    .replace(/^([^/]*\/\/)(?:(?!(?:[\w-]+\.[\w.-]+|localhost):\d+\/)[^/:]*:.*|[^/]*)@/s, '$1')
    .replace(/\?.*/s, '');
}

/** What another program printed, without the login of any URL in it. */
export function dropLoginsIn(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, '//');
}
