import { quote } from '../../lib/yaml/json.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { isMap } from '../../lib/yaml/value.ts';
import { asBytes, asText, storedText } from './content.ts';
import { type FoundReference, invalidReference, type Part, type Reference, type StoredContent } from './reference.ts';

/** The value of each reference; undefined for an optional one that is absent. */
type ContentOf = (found: FoundReference) => StoredContent | undefined;

/** The reference that is all of `parts`, if there is one. */
export function soleReference(parts: readonly Part[]): FoundReference | undefined {
  const [part] = parts;
  return parts.length === 1 && typeof part === 'object' && 'reference' in part ? part : undefined;
}

/** Puts values in place of references. A reference that stands alone keeps its type. */
export function fill(parts: readonly Part[], contentOf: ContentOf): StoredContent | undefined {
  const sole = soleReference(parts);
  if (sole) return contentOf(sole);
  const [first] = parts;
  // An optional reference that a chart merely encoded is still the whole field.
  if (parts.length === 1 && typeof first === 'object' && 'parts' in first && first.encoding === 'base64') {
    const inner = soleReference(first.parts);
    if (inner && contentOf(inner) === undefined) return undefined;
  }
  return asText(join(parts, contentOf));
}

function join(parts: readonly Part[], contentOf: ContentOf): Buffer {
  const pieces = parts.map((part) => {
    if (typeof part === 'string') return part;
    if ('reference' in part) return embed(part.reference as Reference, contentOf(part) ?? '');
    const inner = join(part.parts, contentOf);
    return part.encoding === 'base64' ? encodeBase64(inner) : quote(asText(inner));
  });
  return Buffer.concat(pieces.map(asBytes));
}

function embed(reference: Reference, content: StoredContent): StoredContent {
  refuseWholeSecret(content, reference);
  return content;
}

/** A forgotten `#/KEY` must not spill every key into one field. */
export function refuseWholeSecret(content: StoredContent, reference: Reference | undefined): void {
  if (!isMap(content) || reference?.key.length !== 0 || storedText(content) !== undefined) return;
  throw invalidReference('the reference names a whole secret, and this field holds text', 'Add #/KEY to it.');
}
