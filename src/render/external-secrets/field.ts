// The template for one field of a Secret that holds references.
import { PurserError } from '../../lib/errors/error.ts';
import { inexpressible } from '../../stores/store.ts';
import { soleReference } from '../../syntax/references/fill.ts';
import { parseModifier } from '../../syntax/references/modifiers.ts';
import type { FoundReference, Part, Reference } from '../../syntax/references/reference.ts';
import type { Fetches } from './fetches.ts';
import { templateOf } from './template.ts';

export function referenceOf({ reference }: FoundReference): Reference {
  if (reference instanceof PurserError) throw reference;
  return reference;
}

export function textTemplate(parts: readonly Part[], fetches: Fetches): string {
  return templateOf(parts, (found) => fetches.value(referenceOf(found)));
}

/** Under `data` the text is base64, while a template gives the bytes themselves. */
export function dataTemplate(parts: readonly Part[], fetches: Fetches): string {
  const [first] = parts;
  if (parts.length === 1 && typeof first === 'object' && 'parts' in first && first.encoding === 'base64') {
    return textTemplate(first.parts, fetches);
  }
  const sole = soleReference(parts);
  if (!sole) throw inexpressible('base64 that is joined from several pieces', 'Put the text under stringData.');
  const reference = referenceOf(sole);
  const { modifiers, syntax, key } = reference;
  const withModifiers = (list: Reference['modifiers']): string =>
    textTemplate([{ ...sole, reference: { ...reference, modifiers: list } }], fetches);
  if (modifiers.at(-1)?.name === 'base64encode') return withModifiers(modifiers.slice(0, -1));

  const wholeKeys = syntax === 'vals' && modifiers.length === 0 && fetches.providerFor(reference).wholeKeys;
  if (wholeKeys) {
    if (key.join('/') === wholeKeys.bytes) return withModifiers([]);
    // Bytes would be encoded, and text would be taken for base64.
    if (key.length === 0) {
      throw inexpressible(
        'a secret under data that may be text or binary',
        `Add ?encode=base64, or #/${wholeKeys.text}.`,
      );
    }
  }
  if (modifiers.some(({ name }) => name !== 'text')) {
    throw inexpressible('modifiers under data that do not end in base64encode', 'Add it, or use stringData.');
  }
  return withModifiers([parseModifier('base64decode')]);
}
