// One field may hold the passwords of many owners: the sections of a config file, or the users in a list. This tells
// which of the values that a render needs is which of those that are held, and says so where it cannot tell.
import { groupBy, memo } from '../../async/memo.ts';
import type { Owner } from '../ledger/format.ts';
import type { Origin } from './draws.ts';
import { type Place, wordsIn } from './places.ts';

/** Shortens a text to a fingerprint, since the text around a value may hold a supplied secret. */
export type Digest = (text: string) => string;

/** Words that say what a value is, and not whose. */
const GENERIC = /^(pass(word|wd|phrase)?|pwd?|secret|token|key|auth|credential|value|user|hash|salt|url|uri|dsn)s?$/;
const STEM_LENGTH = 4;

/** What the text says of a value's owner. */
export function ownerAt({ headings, label, name, isNameOwn, context }: Place, digest: Digest): Owner {
  const stemsOf = (texts: string[]): string[] => [
    ...new Set(
      wordsIn(texts.join(' ').replace(/(?<=[a-z])(?=[A-Z])|[_.@-]/g, ' '))
        .map((word) => word.toLowerCase())
        .filter((word) => !GENERIC.test(word))
        .map((word) => word.slice(0, STEM_LENGTH)),
    ),
  ];
  const place = [...headings, label].join('\n');
  const nearestName = !isNameOwn && stemsOf([label]).length > 0 ? label : name;
  return {
    place: place && digest(place),
    name: nearestName ? digest(nearestName) : undefined,
    words:
      stemsOf([...headings, label, name])
        .map(digest)
        .join(' ') || undefined,
    context: context.map(digest).join(' ') || undefined,
  };
}

/** What the call says of it. `template` is a fingerprint of the templates that the call is in. */
export function ownerOfCall(origin: Origin, template: string, digest: Digest): Owner {
  const { site, chain, scope, source, entry, entryContent, isInLoop } = origin;
  return {
    template,
    call: digest([scope, ...chain, site].join('\n')),
    source: digest(source),
    entry: entry ? digest(entry) : undefined,
    entryContent: entryContent ? digest(entryContent) : undefined,
    isInLoop: isInLoop || undefined,
  };
}

export interface Pairing {
  /** The index in `held` for each index in `wanted` that has one. */
  pairs: Map<number, number>;
  /** Values are left over on both sides, and nothing tells whether they have the same owners. */
  isUnclear: boolean;
}

/** A name that an owner has on both sides, if it has the clues for it. */
type Naming = (owner: Owner) => string | undefined;

const join = (...clues: (string | undefined)[]): string | undefined =>
  clues.includes(undefined) ? undefined : clues.join(' ');
const byText: Naming = ({ place, name = '' }) => join(place, name);

/** Each of these proves that two values have one owner, if no other value on either side has the same. */
const PROOFS: Naming[] = [
  byText,
  ({ source, entryContent }) => join(source, entryContent),
  ({ source, entry }) => join(source, entry),
  ({ entry }) => entry,
];

/** Each of these is enough for a value outside a loop whose text has changed, as when its user is renamed. */
const SIGNS: Naming[] = [
  ({ template, call, isInLoop }) => (isInLoop ? undefined : join(template, call)),
  ({ place }) => place,
];

/** Pairs only by proof. This is for values that are no longer deployed, where a miss loses nothing. */
export function pairByProof(wanted: readonly Owner[], held: readonly Owner[]): Map<number, number> {
  const pairer = new Pairer(wanted, held, () => false);
  for (const naming of PROOFS) pairer.byUniqueName(naming);
  pairer.byOrder((one, other) => one.position === other.position);
  return pairer.pairs;
}

/** `isSwitchedOff` says of a held value that the chart still has its place, and did not write it this time. */
export function pairOwners(
  wanted: readonly Owner[],
  held: readonly Owner[],
  isSwitchedOff: (index: number) => boolean = () => false,
): Pairing {
  const pairer = new Pairer(wanted, held, isSwitchedOff);
  for (const naming of [...PROOFS, ...SIGNS]) pairer.byUniqueName(naming);
  pairer.byContext();
  pairer.byOrder();
  pairer.byWords();
  return { pairs: pairer.pairs, isUnclear: pairer.hasCandidates() };
}

interface Entry {
  index: number;
  owner: Owner;
  isPaired: boolean;
}

class Pairer {
  readonly pairs = new Map<number, number>();
  readonly #wanted: Entry[];
  readonly #held: Entry[];

  constructor(
    wanted: readonly Owner[],
    held: readonly Owner[],
    private readonly isSwitchedOff: (index: number) => boolean,
  ) {
    this.#wanted = wanted.map((owner, index) => ({ index, owner, isPaired: false }));
    this.#held = held.map((owner, index) => ({ index, owner, isPaired: false }));
  }

  byUniqueName(naming: Naming): void {
    const names = (owner: Owner): string | string[] => naming(owner) ?? [];
    for (const [one, other] of this.#sharingUnique(names)) this.#pair(one, other);
  }

  /** Two sections that look alike still differ in some statement, such as a comment or a host. */
  byContext(): void {
    const links = this.#sharingUnique(({ context }) => context?.split(' ') ?? []);
    this.#pairUnrivalled(links.filter(([one, other]) => other.owner.place === undefined || isSameText(one, other)));
  }

  /** Values that nothing tells apart go by their order, if their number has not changed or they are only positions. */
  byOrder(agree: (one: Owner, other: Owner) => boolean = () => true): void {
    // The first format of the ledger knows no places.
    const hasPlaces = this.#held.every(({ owner }) => owner.place !== undefined);
    const kind: Naming = hasPlaces ? byText : ({ source, entry = '' }) => join(source, entry);
    const heldGroups = groupBy(this.#held, ({ owner }) => kind(owner) ?? []);
    for (const [name, all] of groupBy(this.#wanted, ({ owner }) => kind(owner) ?? [])) {
      const allHeld = heldGroups.get(name) ?? [];
      const [wanted, held] = [all.filter(isFree), allHeld.filter(isFree)];
      const isByPosition = [...all, ...allHeld].every(({ owner }) => owner.isInLoop && owner.entry === undefined);
      if (wanted.length !== held.length && !isByPosition) continue;
      // Where a statement has told others apart, it would have told these too.
      const isAnyTold = wanted.length < all.length;
      for (const [index, one] of wanted.entries()) {
        const other = held[index];
        if (other && agree(one.owner, other.owner) && (!isAnyTold || one.owner.context === other.owner.context))
          this.#pair(one, other);
      }
    }
  }

  /** An upgrade may rewrite a line. It still names the same owner, if only in more words or in fewer. */
  byWords(): void {
    const wordsOf = ({ owner }: Entry): string[] => owner.words?.split(' ') ?? [];
    const isWithin = (one: Entry, other: Entry): boolean => wordsOf(one).every((word) => wordsOf(other).includes(word));
    const fits = ([one, other]: [Entry, Entry]): boolean =>
      !isSameText(one, other) && (isWithin(one, other) || isWithin(other, one));
    this.#pairUnrivalled(this.#sharingUnique(({ words }) => words?.split(' ') ?? []).filter(fits));
    const [wanted, held] = [this.#wanted.filter(isFree), this.#held.filter(isFree)];
    if (wanted.length !== 1 || held.length !== 1) return;
    const last = [wanted[0], held[0]] as [Entry, Entry];
    // A field's only value may also have had the innermost of several headings renamed.
    const shared = wordsOf(last[0]).filter((word) => wordsOf(last[1]).includes(word)).length;
    const isMostlySame =
      this.#wanted.length + this.#held.length === 2 &&
      shared >= Math.max(3, Math.min(...last.map((each) => wordsOf(each).length)) - 1);
    if (fits(last) || isMostlySame) this.#pair(...last);
  }

  hasCandidates(): boolean {
    const held = this.#held.filter(isFree);
    return this.#wanted.filter(isFree).some((one) => held.some((other) => !this.#areDifferent(one, other)));
  }

  /** The free pairs that share a name which nothing else on either side has. */
  #sharingUnique(namesOf: (owner: Owner) => string | string[]): [Entry, Entry][] {
    const held = groupBy(this.#held, ({ owner }) => namesOf(owner));
    return [...groupBy(this.#wanted, ({ owner }) => namesOf(owner))].flatMap(([name, ones]) => {
      const both = [...ones, ...(held.get(name) ?? [])] as [Entry, Entry];
      return ones.length === 1 && both.length === 2 && both.every(isFree) ? [both] : [];
    });
  }

  #pairUnrivalled(all: readonly [Entry, Entry][]): void {
    const links = all.filter(([one, other]) => !this.#areDifferent(one, other));
    const partners = new Map<Entry, Set<Entry>>();
    for (const [one, other] of links) {
      memo(partners, one, () => new Set()).add(other);
      memo(partners, other, () => new Set()).add(one);
    }
    for (const link of links) if (link.every((entry) => partners.get(entry)?.size === 1)) this.#pair(...link);
  }

  #pair(one: Entry, other: Entry): void {
    if (one.isPaired || other.isPaired || this.#areDifferent(one, other)) return;
    one.isPaired = other.isPaired = true;
    this.pairs.set(one.index, other.index);
  }

  /** Whether the evidence shows two owners, so that one value may go and another come without a doubt. */
  #areDifferent(one: Entry, other: Entry): boolean {
    const [now, then] = [one.owner, other.owner];
    const hasOtherEntry = now.entry !== undefined && then.entry !== undefined && now.entry !== then.entry;
    if (isSameText(one, other)) return hasOtherEntry && now.name === undefined;
    if (hasOtherEntry || then.place === undefined) return hasOtherEntry;
    if (now.entry !== undefined && now.entry === then.entry)
      return now.entryContent !== then.entryContent && now.source === then.source && this.#hasRival(one);
    if (isListed(one, other) && then.source === undefined) return now.name === undefined || now.name !== then.name;
    if (isListed(one, other) && then.source === now.source) return true;
    if (now.template === then.template) return now.call !== then.call;
    return now.words !== then.words && this.isSwitchedOff(other.index);
  }

  /** Entries that share their name, such as users of one database, are not known by it. */
  #hasRival({ owner, index }: Entry): boolean {
    return this.#wanted.some(
      (each) => each.index !== index && each.owner.entry === owner.entry && each.owner.source === owner.source,
    );
  }
}

function isFree({ isPaired }: Entry): boolean {
  return !isPaired;
}

function isSameText(one: Entry, other: Entry): boolean {
  return byText(one.owner) === byText(other.owner);
}

/** In a loop every entry is written alike, so other words mean another entry. */
function isListed(one: Entry, other: Entry): boolean {
  return one.owner.isInLoop === true && other.owner.place !== undefined;
}
