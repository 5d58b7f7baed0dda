// Turns the stand-ins in the repo-server's output back into the references that they stand for.
import { PurserError } from '../../../lib/errors/error.ts';
import { showReference } from '../../../render/read-fields.ts';
import { asText } from '../../../syntax/references/content.ts';
import { fill } from '../../../syntax/references/fill.ts';
import { type FoundReference, keepOnly, type Modifier, type Part } from '../../../syntax/references/reference.ts';
import type { StandIn, StandIns } from '../stand-ins.ts';

/** The text before a stand-in may end in "secret", which vals' syntax takes for part of a reference. */
const INTACT = /^(secret)?ref\+stand-in:\/\/[0-9a-f]+\+$/;
/** `parts` with the original references, each of which now yields what its stand-in stood for. */
export function swapStandIns(parts: readonly Part[], standIns: StandIns): Part[] {
  return parts.flatMap((part): Part[] => {
    if (typeof part === 'string') return [part];
    if ('parts' in part) return [{ ...part, parts: swapStandIns(part.parts, standIns) }];
    const standIn = standIns.find(part.text);
    if (!standIn) return [/stand-in(:|%3a)/i.test(part.text) ? { ...part, reference: changed() } : part];

    const intact = !(part.reference instanceof PurserError) && INTACT.exec(part.text);
    if (intact) return [...(intact[1] ? [intact[1]] : []), referenceFor(standIn)];
    return [{ ...standIn.found, reference: changed() }];
  });
}

function referenceFor({ found, value, failures }: StandIn): FoundReference {
  const { reference } = found;
  if (reference instanceof PurserError) return found;
  const [failure] = failures ?? [];
  if (failure)
    return {
      ...found,
      reference: new PurserError(failure.code, failure.message, failure.next, failure.location.slice(1)),
    };
  // The pipeline reads the reference again, from this call's memory, and so applies its policy to the place.
  const pick: Modifier[] = value ? [{ apply: () => value.content }] : [];
  return { ...found, reference: { ...reference, modifiers: [...reference.modifiers, ...pick] } };
}

/** The text of a field, with each stand-in written as its reference. */
export function restoreReferences(parts: readonly Part[], standIns: StandIns): string {
  const restore = (list: readonly Part[], found: FoundReference): string => {
    const standIn = standIns.find(found.text) as StandIn;
    const intact = !(found.reference instanceof PurserError) && INTACT.exec(found.text);
    if (!intact) throw changed().at(showReference(standIn.found));
    if (standIn.path.length === 0) return (intact[1] ?? '') + closed(standIn.found.text, isLast(list, found));
    if (standIn.value?.isSecret === false) return (intact[1] ?? '') + asText(standIn.value.content);
    throw new PurserError(
      'policy',
      'a value from a secret document ends up where references are left alone, such as the source of a child Application',
      'Give that value a reference of its own.',
      [showReference(standIn.found)],
    );
  };
  const own = keepOnly(parts, ({ text }) => standIns.find(text) !== undefined);
  return asText(fill(own, (found) => restore(own, found)) ?? '');
}

function isLast(parts: readonly Part[], found: FoundReference): boolean {
  return (
    parts.at(-1) === found ||
    parts.some((part) => typeof part === 'object' && 'parts' in part && isLast(part.parts, found))
  );
}

/** In vals' syntax, a plus keeps the text that follows out of the reference. */
function closed(reference: string, isAtEnd: boolean): string {
  return isAtEnd || !/^(secret)?ref\+/.test(reference) || reference.endsWith('+') ? reference : `${reference}+`;
}

function changed(): PurserError {
  return new PurserError(
    'value',
    "Jsonnet changed this secret's stand-in in a way that the gateway cannot repeat on the real value",
    'Let Jsonnet pass the value on as it is, or in base64.',
  );
}
