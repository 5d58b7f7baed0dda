// ?{vaultkv:PATH[:HASH]}, where PATH names a ref file that points into Vault.
import { cut, invalidReference, type Part, type Reference, tryParse } from './reference.ts';

/** Kapitan's own types. Text that names one is meant as a reference wherever it stands. */
export const KAPITAN_TYPES = 'vaultkv|vaulttransit|base64|plain|env|gpg|awskms|gkms|azkms';

const WORD = String.raw`\p{L}\p{N}_`;
/** With Unicode classes, a longer run overflows the stack of a regular expression. */
const RUN = '{1,100000}';
const tagOf = (type: string): RegExp =>
  new RegExp(String.raw`\?\{(${type}):([${WORD}.@=/:-]${RUN})(\|(?:[^\s{}]${RUN})?)?\}`, 'gu');
let tags: { known: RegExp; any: RegExp } | undefined;

/** With `anyType`, a tag of a type that Kapitan lacks is an error, as it is there, and not ordinary text. */
export function cutKapitan(text: string, anyType = false): Part[] {
  if (!text.includes('?{')) return [text];
  tags ??= { known: tagOf(KAPITAN_TYPES), any: tagOf(`[${WORD}]${RUN}`) };
  return cut(text, anyType ? tags.any : tags.known, ([tag, type = '', body = '', functions]) => [
    // An embedded tag carries the value itself.
    { ...tryParse(tag, () => parseKapitan(tag, type, body, functions)), isHidden: body.includes(':embedded') },
  ]);
}

function parseKapitan(text: string, type: string, body: string, functions: string | undefined): Reference {
  const [path = '', hash, ...extra] = body.split(':');
  if (type !== 'vaultkv') unsupported(`of the type "${type}"`, 'Move the value to Vault, and use the type vaultkv.');
  if (functions) unsupported('with functions', 'Compile the catalog first: functions run only then.');
  if (hash === 'embedded') unsupported('that are embedded', 'Compile without --embed-refs.');
  if (path.includes('@')) unsupported('with a sub-variable', 'Give the value a key of its own in Vault.');
  if (extra.length > 0 || (hash !== undefined && !/^[0-9a-f]{8}$/.test(hash))) {
    unsupported('of this form', 'Write ?{vaultkv:PATH} or ?{vaultkv:PATH:HASH}.');
  }
  if (path === '' || path.startsWith('/') || path.split('/').includes('..')) {
    throw invalidReference('the path does not stay inside the refs folder', 'Write it without ".." or a leading "/".');
  }
  return { text, syntax: 'kapitan', path, parameters: hash ? { hash } : {}, key: [], modifiers: [] };
}

function unsupported(which: string, next: string): never {
  throw invalidReference(`Kapitan references ${which} are not supported`, next);
}
