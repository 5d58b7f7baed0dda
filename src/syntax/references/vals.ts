// ref+STORE://PATH[?PARAMETERS][#/KEY][+]
import { parseModifier } from './modifiers.ts';
import { cut, invalidReference, type Part, type Reference, tryParse } from './reference.ts';

/** A reference in single quotes ends at the closing one. */
const REFERENCE =
  /(?:(?<=')(?:secret)?ref\+[a-z][a-z\d-]*:\/\/[^\s+"<>']*|(?:secret)?ref\+[a-z][a-z\d-]*:\/\/[^\s+"<>]*)\+?/g;

export function cutVals(text: string): Part[] {
  if (!text.includes('ref+')) return [text];
  return cut(text, REFERENCE, ({ 0: match, index }) => {
    const written = match.replace(/(?<!,),+$/, '');
    const isNested = match.endsWith('ref+') && /^[a-z][a-z\d-]*:\/\//.test(text.slice(index + match.length));
    const found = tryParse(written, () => {
      if (isNested) throw invalidReference('a reference cannot hold another reference', 'Write the path out.');
      return parseVals(written);
    });
    return [found, match.slice(written.length)];
  });
}

function parseVals(text: string): Reference {
  const [, store = '', location = ''] = /ref\+([^:]+):\/\/(.*?)\+?$/.exec(text) ?? [];
  const path = decode(location.split(/[?#]/, 1)[0] ?? '');
  if (path === '') throw invalidReference('the reference has no path', `Write ref+${store}://PATH#/KEY.`);
  const fragment = /#([^?]*)/.exec(location)?.[1] ?? '';
  const key = fragment.replace(/^\//, '').replace(/^\*$/, '');

  const queries = [...location.matchAll(/\?([^#]*)/g)].map(([, query]) => query).join('&');
  const {
    default: fallback,
    optional,
    public: isPublic,
    version,
    decode: from,
    encode: to,
    ...parameters
  } = parseQuery(queries);
  return {
    text,
    syntax: 'vals',
    store,
    path,
    version,
    parameters,
    key: key === '' ? [] : key.split('/').map(decode),
    modifiers: [...codec('decode', from), ...codec('encode', to)].map(parseModifier),
    fallback,
    isOptional: flag('optional', optional),
    isPublic: flag('public', isPublic),
  };
}

function parseQuery(query: string): Record<string, string> {
  const pairs = query.split('&').filter(Boolean);
  const entries = pairs.map((pair) => {
    const [name = '', ...value] = pair.split('=');
    return [decode(name), decode(value.join('='))];
  });
  const parameters = Object.fromEntries(entries);
  if (Object.keys(parameters).length < pairs.length) throw invalidReference('a parameter is given twice', 'Keep one.');
  return parameters;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalidReference('the reference holds a "%" that starts no escape', 'Write a percent sign as %25.');
  }
}

function flag(name: string, value = 'false'): boolean {
  if (value === 'true' || value === 'false') return value === 'true';
  throw invalidReference(`the parameter ${name} is neither true nor false`, `Write ${name}=true.`);
}

function codec(direction: 'decode' | 'encode', name = 'raw'): string[] {
  if (name === 'raw' || name === 'base64') return name === 'raw' ? [] : [`base64${direction}`];
  throw invalidReference(`the parameter ${direction} knows only base64`, `Write ${direction}=base64.`);
}
