// One field may hold the passwords of many owners: the sections of a config file, or the users in a list. This tells
// which of the values that a render needs is which of those that are held, and says so where it cannot tell.
import { groupBy, memo } from '../../../lib/memo.ts';
import type { CallOrigin } from '../draws.ts';
import type { ValueOwner } from '../ledger/format.ts';
import { type TextPlace, wordsIn } from './places.ts';

/** Shortens a text to a fingerprint, since the text around a value may hold a supplied secret. */
export type Digest = (text: string) => string;

/** Words that say what a value is, and not whose. */
const GENERIC = /^(pass(word|wd|phrase)?|pwd?|secret|token|key|auth|credential|value|user|hash|salt|url|uri|dsn)s?$/;
const STEM_LENGTH = 4;

/** What the text says of a value's owner. */
export function ownerAt({ headings, label, name, isNameOwn, context, line }: TextPlace, digest: Digest): ValueOwner {
  const stemsOf = (texts: string[]): string[] => [
    ...new Set(
      wordsIn(texts.join(' ').replace(/(?<=[a-z])(?=[A-Z])|[_.@-]/g, ' '))
        .map((word) => word.toLowerCase())
        .filter((word) => !GENERIC.test(word))
        .map((word) => word.slice(0, STEM_LENGTH)),
    ),
  ];
  const place = [...headings, label].join('\n');
  const lastWord = label.split(' ').at(-1) ?? '';
  const nameInLabel = [lastWord, label].find((text) => stemsOf([text]).length > 0);
  const stems = stemsOf([...headings, label, name]);
  const nearestName = isNameOwn ? name : (nameInLabel ?? name);
  return {
    place: place && digest(place),
    path: stemsOf([lastWord]).length > 0 ? digest([...headings, lastWord].join('\n')) : undefined,
    line: line.some((text) => wordsIn(text).length > 0) ? line.map(digest).join(' ') : undefined,
    name: nearestName ? digest(nearestName) : undefined,
    words: stems.map(digest).join(' ') || undefined,
    context: context.map(digest).join(' ') || undefined,
  };
}

/** What the call says of it. `template` is a fingerprint of the templates that the call is in. */
export function ownerOfCall(origin: CallOrigin, template: string, digest: Digest): ValueOwner {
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

/**
 * Says which loop entry each live value belongs to, where the chart writes the entry's name beside its value. If the
 * `wanted` landings are `ann=…` and `eve=…`, the live `bob=B` and `ann=A` give `GONE` and ann's entry. The result is
 * empty if the names do not tell the entries apart.
 */
export function entriesAt(
  wanted: readonly { place: TextPlace; name?: string; entry?: string }[],
  live: readonly TextPlace[],
): (string | undefined)[] {
  const partsOf = (texts: readonly string[]): string[] => texts.join(' ').split(/[^\p{L}\p{N}]+/u);
  const has = (texts: readonly string[], name: string): boolean =>
    ` ${partsOf(texts).join(' ')} `.includes(` ${partsOf([name]).join(' ')} `);
  const named = wanted.flatMap(({ place, name, entry }) => (name && entry ? { place, name, entry } : []));
  const textsAt = [
    ({ line }: TextPlace) => line,
    ({ line, headings, context }: TextPlace) => [...line, ...headings, ...context],
  ].find((each) => named.every(({ place, name }) => has(each(place), name)));
  if (!textsAt || named.length === 0) return [];
  const byPart = groupBy(named, ({ name }) => partsOf([name]).findLast(Boolean));
  const entriesIn = (place: TextPlace): string[] => {
    const texts = textsAt(place);
    const found = partsOf(texts).flatMap((part) => byPart.get(part)?.filter(({ name }) => has(texts, name)) ?? []);
    return [...new Set(found.map(({ entry }) => entry))];
  };
  // A name that also stands beside another entry's value, such as `db` in `db.example`, proves nothing.
  if (named.some(({ place }) => entriesIn(place).length !== 1)) return [];
  const shapes = new Set(named.map(({ place }) => place.label));
  return live.map((place) => {
    const [entry, ...others] = entriesIn(place);
    return others.length > 0
      ? undefined
      : (entry ?? (shapes.has(place.label) || named.length === wanted.length ? GONE : undefined));
  });
}

const GONE = 'gone';

export interface Pairing {
  /** The index in `held` for each index in `wanted` that has one. */
  pairs: Map<number, number>;
  /** Values are left over on both sides, and nothing tells whether they have the same owners. */
  isUnclear: boolean;
}

/** A name that an owner has on both sides, if it has the clues for it. */
type Naming = (owner: ValueOwner) => string | undefined;

const join = (...clues: (string | undefined)[]): string | undefined =>
  clues.includes(undefined) ? undefined : clues.join(' ');
const byText: Naming = ({ place, name = '' }) => join(place, name);

/** Each of these proves that two values have one owner, if no other value on either side has the same. */
const PROOFS: Naming[] = [
  byText,
  ({ source, entryContent }) => join(source, entryContent),
  ({ source, entry }) => join(source, entry),
  ({ entry }) => entry,
  ({ place, entry }) => join(place, entry),
];

/** Each of these is enough for a value whose text has changed, as when its user is renamed or its host moves. */
const SIGNS: Naming[] = [
  ({ template, call, isInLoop }) => (isInLoop ? undefined : join(template, call)),
  ({ place }) => place,
  ({ path }) => path,
];

/** Pairs only by proof. This is for values that are no longer deployed, where a miss loses nothing. */
export function pairByProof(wanted: readonly ValueOwner[], held: readonly ValueOwner[]): Map<number, number> {
  const pairer = new Pairer(wanted, held, () => false);
  for (const naming of PROOFS) pairer.byUniqueName(naming);
  pairer.byOrder((one, other) => one.position === other.position);
  return pairer.pairs;
}

/**
 * Pairs the owners that a render needs with those that hold a value, by the strongest clue first. Wanting cat, eve and
 * ann where ann, bob and cat are held pairs 0 with 2 and 2 with 0. It is unclear only if eve could be bob under another
 * name, which in a loop she cannot. `isSwitchedOff` says of a held value that the chart still has its place, and did
 * not write it this time.
 */
export function pairOwners(
  wanted: readonly ValueOwner[],
  held: readonly ValueOwner[],
  isSwitchedOff: (index: number) => boolean = () => false,
): Pairing {
  const pairer = new Pairer(wanted, held, isSwitchedOff);
  for (const naming of [...PROOFS, ...SIGNS]) pairer.byUniqueName(naming);
  pairer.byContext();
  pairer.byOrder();
  pairer.byWords();
  return { pairs: pairer.pairs, isUnclear: pairer.hasCandidates() };
}

/** An owner on one of the two sides. */
interface Party {
  index: number;
  owner: ValueOwner;
  isPaired: boolean;
  /** What its context has that another's on the same side lacks. */
  marks: string[];
}

class Pairer {
  readonly pairs = new Map<number, number>();
  readonly #wanted: Party[];
  readonly #held: Party[];
  readonly #byText: Map<string, Party[]>;

  constructor(
    wanted: readonly ValueOwner[],
    held: readonly ValueOwner[],
    private readonly isSwitchedOff: (index: number) => boolean,
  ) {
    this.#wanted = partiesOf(wanted);
    this.#held = partiesOf(held);
    this.#byText = groupBy(this.#wanted, ({ owner }) => byText(owner) ?? []);
  }

  byUniqueName(naming: Naming): void {
    const names = (owner: ValueOwner): string | string[] => naming(owner) ?? [];
    for (const [one, other] of this.#sharingUnique(names)) this.#pair(one, other);
  }

  /** Lines that look alike still differ in some word, such as a user or a database. */
  byContext(): void {
    // The first format of the ledger has whole lines where this one has words.
    const links = this.#sharingUnique(({ context, line }) =>
      `${context ?? ''} ${line ?? ''}`.split(' ').filter(Boolean),
    );
    const isWithin = ({ marks }: Party, { owner }: Party): boolean =>
      marks.every((mark) => owner.context?.includes(mark));
    const agree = ([one, other]: [Party, Party]): boolean =>
      other.owner.place === undefined ||
      (one.marks.length + other.marks.length > 0 && isWithin(one, other) && isWithin(other, one));
    this.#pairUnrivalled(links.filter(agree), hasOtherEntry);
  }

  /** Values that nothing tells apart go by their order, if their number has not changed or they are only positions. */
  byOrder(agree: (one: ValueOwner, other: ValueOwner) => boolean = () => true): void {
    // The first format of the ledger knows no places.
    const hasPlaces = this.#held.every(({ owner }) => owner.place !== undefined);
    const kind: Naming = hasPlaces ? byText : ({ source, entry = '' }) => join(source, entry);
    const heldGroups = groupBy(this.#held, ({ owner }) => kind(owner) ?? []);
    for (const [name, all] of groupBy(this.#wanted, ({ owner }) => kind(owner) ?? [])) {
      const allHeld = heldGroups.get(name) ?? [];
      const [wanted, held] = [all.filter(isFree), allHeld.filter(isFree)];
      const isByPosition = [...all, ...allHeld].every(({ owner }) => owner.isInLoop && owner.entry === undefined);
      if (wanted.length !== held.length && !isByPosition) continue;
      const isUnmarked = [all, allHeld].every((group) => new Set(group.map(({ owner }) => owner.context)).size <= 1);
      for (const [index, one] of wanted.entries()) {
        const other = held[index];
        // Where the text tells the values apart, their order says nothing.
        const isAlike = other && (!hasPlaces || one.owner.context === other.owner.context || isUnmarked);
        if (other && isAlike && agree(one.owner, other.owner)) this.#pair(one, other);
      }
    }
  }

  /** An upgrade may rewrite a line. It still names the same owner, if only in more words or in fewer. */
  byWords(): void {
    const wordsOf = ({ owner }: Party): string[] => owner.words?.split(' ') ?? [];
    const isWithin = (one: Party, other: Party): boolean => wordsOf(one).every((word) => wordsOf(other).includes(word));
    const fits = ([one, other]: [Party, Party]): boolean =>
      !isSameText(one, other) && (isWithin(one, other) || isWithin(other, one));
    this.#pairUnrivalled(this.#sharingUnique(({ words }) => words?.split(' ') ?? []).filter(fits));
    const [wanted, held] = [this.#wanted.filter(isFree), this.#held.filter(isFree)];
    if (wanted.length !== 1 || held.length !== 1) return;
    const last = [wanted[0], held[0]] as [Party, Party];
    // A field's only value may also have had the innermost of several headings renamed.
    const shared = wordsOf(last[0]).filter((word) => wordsOf(last[1]).includes(word)).length;
    const isMostlySame =
      this.#wanted.length + this.#held.length === 2 &&
      shared >= Math.max(3, Math.min(...last.map((each) => wordsOf(each).length)) - 1);
    if (fits(last) || isMostlySame) this.#pair(...last);
  }

  /** Whether a free owner on one side may still be a free one on the other. */
  hasCandidates(): boolean {
    const held = this.#held.filter(isFree);
    return this.#wanted.filter(isFree).some((one) => held.some((other) => !this.#areDifferent(one, other)));
  }

  /** The free pairs that share a name which nothing else on either side has. */
  #sharingUnique(namesOf: (owner: ValueOwner) => string | string[]): [Party, Party][] {
    const held = groupBy(this.#held, ({ owner }) => namesOf(owner));
    return [...groupBy(this.#wanted, ({ owner }) => namesOf(owner))].flatMap(([name, ones]) => {
      const both = [...ones, ...(held.get(name) ?? [])] as [Party, Party];
      return ones.length === 1 && both.length === 2 && both.every(isFree) ? [both] : [];
    });
  }

  #pairUnrivalled(all: readonly [Party, Party][], areDifferent = this.#areDifferent): void {
    const links = all.filter((link) => !areDifferent(...link));
    const partners = new Map<Party, Set<Party>>();
    for (const [one, other] of links) {
      memo(partners, one, () => new Set()).add(other);
      memo(partners, other, () => new Set()).add(one);
    }
    for (const link of links)
      if (link.every((party) => partners.get(party)?.size === 1)) this.#pair(...link, areDifferent);
  }

  #pair(one: Party, other: Party, areDifferent = this.#areDifferent): void {
    if (one.isPaired || other.isPaired || areDifferent(one, other)) return;
    one.isPaired = other.isPaired = true;
    this.pairs.set(one.index, other.index);
  }

  /** Whether the evidence shows two owners, so that one value may go and another come without a doubt. */
  readonly #areDifferent = (one: Party, other: Party): boolean => {
    const [now, then] = [one.owner, other.owner];
    // An entry may be renamed while the line that says whose password it is stays.
    if (hasOtherEntry(one, other)) return !(isSameText(one, other) && now.name !== undefined && now.line === then.line);
    if (then.place === undefined) return false;
    const isMarkedApart =
      one.marks.length > 0 && other.marks.length > 0 && !one.marks.some((mark) => other.marks.includes(mark));
    const isOtherCall = now.template === then.template && now.call !== then.call;
    const isSameEntry = now.entry !== undefined && now.entry === then.entry;
    if (isSameText(one, other))
      return !isSameEntry && isMarkedApart && (now.isInLoop === true || isOtherCall) && this.#isAnyAlikePaired(one);
    if (isSameEntry) return now.entryContent !== then.entryContent && now.source === then.source && this.#hasRival(one);
    // In a loop every entry is written alike, so other words mean another entry.
    if (now.isInLoop && then.source === undefined) return now.name === undefined || now.name !== then.name;
    if (now.isInLoop && then.source === now.source) return true;
    if (now.template === then.template) return isOtherCall;
    return now.words !== then.words && this.isSwitchedOff(other.index);
  };

  /** If its marks have told one of those that look alike, they would have told this one too. */
  #isAnyAlikePaired({ owner }: Party): boolean {
    return this.#byText.get(byText(owner) ?? '')?.some(({ isPaired }) => isPaired) === true;
  }

  /** Entries that share their name, such as users of one database, are not known by it. */
  #hasRival({ owner, index }: Party): boolean {
    return this.#wanted.some(
      (each) => each.index !== index && each.owner.entry === owner.entry && each.owner.source === owner.source,
    );
  }
}

function partiesOf(owners: readonly ValueOwner[]): Party[] {
  const contextOf = ({ context }: ValueOwner): string[] => context?.split(' ') ?? [];
  const sharers = groupBy(owners, contextOf);
  return owners.map((owner, index) => {
    const marks = contextOf(owner).filter((clue) => (sharers.get(clue)?.length ?? 0) < owners.length);
    return { index, owner, isPaired: false, marks };
  });
}

function isFree({ isPaired }: Party): boolean {
  return !isPaired;
}

function isSameText(one: Party, other: Party): boolean {
  return byText(one.owner) === byText(other.owner);
}

function hasOtherEntry({ owner: now }: Party, { owner: then }: Party): boolean {
  return now.entry !== undefined && then.entry !== undefined && now.entry !== then.entry;
}
