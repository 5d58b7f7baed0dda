// <path:PATH#KEY[#VERSION] | MODIFIER ...>, and <KEY | MODIFIER ...> under the path annotation.
import { parseModifier } from './modifiers.ts';
import { cut, invalidReference, type Part, type Reference, tryParse } from './reference.ts';

/** What an object's annotations say about its placeholders. */
export interface AvpScope {
  /** Its presence, even empty, makes every `<...>` on one line a placeholder. */
  path?: string;
  version?: string;
  kvVersion?: string;
}

// Both also match an unclosed bracket, so that no stretch of text is searched twice.
const INLINE = /<path:[^#<>\n]+#[^<>|\n]*\s*(?:\|[^>]*)?>?/g;
const GENERIC = /<[^>\n]*>?/g;
/** Each modifier can enlarge the value, so a long pipeline could fill the memory. */
const MAX_MODIFIERS = 12;

export function cutAvp(text: string, scope: AvpScope): Part[] {
  return cut(text, scope.path === undefined ? INLINE : GENERIC, ([match]) => {
    if (!match.endsWith('>')) return undefined;
    return [tryParse(match, () => parseAvp(match, scope))];
  });
}

function parseAvp(text: string, scope: AvpScope): Reference {
  const [head = '', ...pipeline] = text.replace(/^<+|>$/g, '').split('|');
  if (pipeline.length > MAX_MODIFIERS) {
    throw invalidReference(`the placeholder has more than ${MAX_MODIFIERS} modifiers`, 'Use fewer.');
  }
  const common = {
    text,
    syntax: 'avp',
    parameters: scope.kvVersion ? { kvVersion: scope.kvVersion } : ({} as Record<string, string>),
    modifiers: pipeline.map(parseModifier),
  } as const;

  const start = head.indexOf('path:');
  if (start < 0 || !head.includes('#', start)) {
    return { ...common, path: scope.path ?? '', version: scope.version, key: [head.trim()] };
  }
  const [path = '', key = '', version, ...extra] = head.slice(start + 'path:'.length).split('#');
  if (path === '' || key.trim() === '' || version?.trim() === '' || extra.length > 0) {
    throw invalidReference('the placeholder is incomplete', 'Write <path:PATH#KEY> or <path:PATH#KEY#VERSION>.');
  }
  return { ...common, path, version: version?.trim(), key: [key.trim()] };
}
