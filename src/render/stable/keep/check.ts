// The last word on a render. It takes no part in the search for values, and trusts none of its conclusions about who
// is who: it only compares what each owner has with what the output gives it.
import { groupBy } from '../../../lib/memo.ts';

interface Holding {
  field: string;
  /** What the text calls the owner. Several values in a field may have the same. */
  owner: string;
  /** For a value that the text does not name, the entry of the list that it was made for. */
  entry?: string;
  text: string;
}

/** A value that is live, or that the ledger has as deployed. */
export interface HeldValue extends Holding {
  /** Someone has asked for a change, or it only follows another value. */
  mayChange: boolean;
}

export interface RenderedValue extends Holding {
  /** Equal for all places that the chart fills with one value. */
  draw: string;
}

export interface Breach {
  field: string;
  reason: 'changed' | 'moved';
}

/**
 * With `ann=A bob=B` held, rendering `ann=A bob=N` has `changed` bob's value, and `ann=A eve=A` has `moved` ann's.
 * Owners may come, go and be renamed. check.test.ts has a table of examples.
 */
export function breachesOf(held: readonly HeldValue[], rendered: readonly RenderedValue[]): Breach[] {
  const ownerOf = ({ field, owner, entry }: Holding): string => JSON.stringify([field, owner, entry]);
  const [heldBy, renderedFor] = [groupBy(held, ownerOf), groupBy(rendered, ownerOf)];
  const changed = held.filter((before) => {
    const after = renderedFor.get(ownerOf(before)) ?? [];
    const isOneToOne = after.length === 1 && heldBy.get(ownerOf(before))?.length === 1;
    return isOneToOne && !before.mayChange && after[0]?.text !== before.text;
  });

  const holders = groupBy(held, ({ text }) => text);
  /** An owner may be renamed, so a value has only moved if its holder is still there, or is another entry. */
  const isHolder = (after: RenderedValue, before: HeldValue): boolean =>
    after.field === before.field &&
    (ownerOf(after) === ownerOf(before) ||
      (!(before.entry && after.entry && before.entry !== after.entry) &&
        renderedFor.get(ownerOf(before))?.length !== 1));
  const moved = [...groupBy(rendered, ({ draw }) => draw).values()].flatMap((places) => {
    const taken = places.filter(({ text }) => holders.has(text));
    return taken.some((after) => holders.get(after.text)?.some((before) => isHolder(after, before))) ? [] : taken;
  });
  return [
    ...changed.map(({ field }): Breach => ({ field, reason: 'changed' })),
    ...moved.map(({ field }): Breach => ({ field, reason: 'moved' })),
  ];
}
