// Gathers, for each landing, the value that its owner has in the cluster and the one that it has in the ledger.
import { groupBy, memo } from '../../../lib/memo.ts';
import { textAt } from '../../../lib/yaml/value.ts';
import type { KeeperSetup } from '../draws.ts';
import {
  type Draw,
  drawParameters,
  type GeneratedField,
  isBare,
  isFromReference,
  isToken,
  type Landing,
} from '../draws.ts';
import { describeField, fieldId, NAME_KEY, type ObjectName, objectId, parseFieldId } from '../fields.ts';
import type { LedgerSlot, ValueOwner } from '../ledger/format.ts';
import { byRecency, isOwnTo, isRetired, ownerKey, valuesOf } from '../ledger/slots.ts';
import { isLeftover, type Observation } from '../live.ts';
import type { Output } from '../output.ts';
import { tokensIn } from '../text/crypto.ts';
import { mayHideValue } from '../text/extract.ts';
import { entriesAt, ownerAt, ownerOfCall, pairByProof, pairOwners } from '../text/owners.ts';
import { placesOf, type TextPlace, wordsIn } from '../text/places.ts';
import { layersOf } from '../text/spans.ts';
import type { Standing, Stop } from './decide.ts';
import {
  isDiscarded,
  kindOfSlot,
  type LiveValue,
  liveValuesIn,
  noteDeployment,
  slotsOfKind,
  textOfSlot,
} from './live-values.ts';
import { confirmPositions, listsOtherEntries, unconfirmedRevision } from './pairing.ts';

export interface StoredClaim {
  slot: LedgerSlot;
  standing: Standing;
}

export interface LandingEvidence {
  place: TextPlace;
  owner: ValueOwner;
  live?: LiveValue;
  /** Only its place in a list without names says that `live` is this entry's. */
  isReadByPosition?: boolean;
  /** The weightiest first. */
  stored: StoredClaim[];
}

export interface FieldEvidence {
  /** `follows`: its values are all in Secrets too, which have the say, or are a Job's name. */
  observed: Observation | { state: 'follows' };
  liveText?: string;
  /** `liveText` is not in the cluster: it is a whole field from the ledger, which is read in its place. */
  isFromLedger?: boolean;
  liveValues: (LiveValue & Pick<Landing, 'kind'>)[];
  /** Why no value can be given for it. */
  doubt?: Stop;
}

export class Evidence {
  readonly landings = new Map<Landing, LandingEvidence>();
  readonly fields = new Map<GeneratedField, FieldEvidence>();
  /** Format 1 of the ledger has its values by draw, and not by landing. */
  readonly ofFormat1 = new Map<Draw, (StoredClaim & { landing: Landing })[]>();
  readonly #templates = new Map<Buffer, string>();
  readonly #bypassed = new Map<string, boolean>();
  #toReadAnew = new Set<LedgerSlot>();
  /** What the slots that this render reads by position are to be marked with. */
  readBy?: string;

  private constructor(
    private readonly setup: KeeperSetup,
    readonly cluster: string | undefined,
    private readonly output: Output,
  ) {}

  static async gather(
    fields: readonly GeneratedField[],
    naming: ReadonlyMap<Draw, unknown>,
    output: Output,
    setup: KeeperSetup,
  ): Promise<Evidence> {
    const evidence = new Evidence(setup, await setup.live.name(), output);
    for (const { id } of fields) evidence.#inheritFromFormerName(id);
    const inSecrets = new Set(
      fields.flatMap(({ rendered, landings }) =>
        rendered.holder === 'Secret' ? landings.flatMap(({ draws }) => draws) : [],
      ),
    );
    const names = new Map(
      fields.filter(({ rendered }) => rendered.key === NAME_KEY).map((field) => [field.rendered.object, field]),
    );
    const observations = await Promise.all(
      fields.map(async (field): Promise<FieldEvidence['observed']> => {
        const { rendered, landings } = field;
        const follows = (draw: Draw): boolean =>
          naming.has(draw) || (rendered.holder !== 'Secret' && inSecrets.has(draw));
        if (landings.every(({ draws }) => draws.every(follows))) return { state: 'follows' };
        const nameField = names.get(rendered.object);
        const isRenamed = nameField?.landings.some(({ draws }) => draws.some((draw) => naming.has(draw)));
        const isMerelyTime = landings.every(({ kind }) => kind === 'time') && !rendered.holder;
        if (isMerelyTime || isRenamed || rendered.key === NAME_KEY) return { state: 'not-looked' };
        return setup.live.look(evidence.#liveName(rendered.owner, nameField));
      }),
    );
    evidence.#toReadAnew = await confirmPositions(fields, setup);
    for (const [index, field] of fields.entries())
      evidence.#consider(field, observations[index] as FieldEvidence['observed']);
    if ([...evidence.landings.values()].some(({ isReadByPosition }) => isReadByPosition))
      evidence.readBy = await unconfirmedRevision(setup);
    return evidence;
  }

  of(landing: Landing): LandingEvidence {
    return this.landings.get(landing) as LandingEvidence;
  }

  in(field: GeneratedField): FieldEvidence {
    return this.fields.get(field) as FieldEvidence;
  }

  /** All that the ledger has for the landing's owner. */
  storedFor(landing: Landing): LedgerSlot[] {
    const ofFormat1 = landing.draws
      .flatMap((draw) => this.ofFormat1.get(draw) ?? [])
      .filter((each) => each.landing === landing);
    return [...this.of(landing).stored, ...ofFormat1].map(({ slot }) => slot);
  }

  /** Whether the field's live values are really in the cluster. */
  isSeen(field: GeneratedField): boolean {
    return this.in(field).observed.state === 'seen' && !this.in(field).isFromLedger;
  }

  /** Whether a render can find out if this landing is live. If not, whatever it prints is presumed to be. */
  canSee(landing: Landing): boolean {
    const { state } = this.in(landing.field).observed;
    return state === 'follows' || (state === 'seen' && (landing.kind !== 'time' || isBare(landing)));
  }

  /** A slot's standing where nothing live speaks for it. A cluster that cannot be read gets only its own values. */
  standingOf(slot: LedgerSlot, canSee: boolean, hasFailed = false): Standing {
    if (slot.isRequested) return 'requested';
    const isPresumed = slot.presumed === 'format-1' || (slot.presumed === 'unseen' && !canSee);
    if (isOwnTo(this.cluster, slot)) return 'deployed';
    if (slot.deployedAt === undefined && !isPresumed) return 'proposed';
    return slot.isDormant || (hasFailed && !isPresumed) ? 'earlier' : 'deployed';
  }

  /** An object with a random name is live under the name that the ledger has for it. */
  #liveName(owner: ObjectName, nameField: GeneratedField | undefined): ObjectName {
    const { ledger } = this.setup.session;
    const [landing] = nameField?.landings ?? [];
    const slots = ledger.fields[nameField?.id ?? '']?.slots.filter((slot) => !isRetired(slot, ledger));
    const stored = slots?.toSorted(byRecency(this.cluster))[0];
    const text = stored && textOfSlot(stored, ledger);
    return landing && text
      ? { ...owner, name: owner.name.slice(0, landing.start) + text + owner.name.slice(landing.end) }
      : owner;
  }

  /** After `purser state move`, objects that are named after the application take their values along. */
  #inheritFromFormerName(id: string): void {
    const { session } = this.setup;
    const { fields, application, formerNames = [] } = session.ledger;
    const { kind, namespace, name, key } = parseFieldId(id);
    const shortName = (text: string): string => text.replace(/^.*[_/]/, '');
    for (const former of fields[id]?.slots.length ? [] : formerNames) {
      const back = (text: string): string => text.replace(shortName(application), () => shortName(former));
      const ids = [namespace, back(namespace)].flatMap((each) =>
        [key, back(key)].map((one) => `${kind}/${each}/${back(name)}/${one}`),
      );
      const slots = ids.map((each) => fields[each]?.slots).find((each) => each?.length);
      if (!slots) continue;
      // What was only proposed under the former name may have gone live since the last look.
      const presumed = slots.some((slot) => slot.deployedAt ?? slot.presumed) ? {} : { presumed: 'unseen' as const };
      session.field(id).slots = structuredClone(slots).map((slot) => ({ ...presumed, ...slot, deployedIn: undefined }));
      return;
    }
  }

  #consider(field: GeneratedField, observed: FieldEvidence['observed']): void {
    const { session } = this.setup;
    const all = session.ledger.fields[field.id]?.slots ?? [];
    const evidence: FieldEvidence = { observed, liveValues: [] };
    this.fields.set(field, evidence);
    const seen = observed.state === 'seen' ? this.#liveText(field, observed, all) : undefined;
    const isGivenUp = observed.state === 'seen' && isDiscarded(field.id, seen, session);

    const wholes = all.filter((slot) => slot.isWholeField);
    if (observed.state === 'seen') {
      const slot = wholes.find(({ text }) => text === seen);
      const values = slot ? [{ slot, standing: 'live' } as LiveValue] : [];
      noteDeployment(wholes, seen === undefined ? undefined : values, this.cluster ?? '', session);
    }
    // A field that could only be kept as a whole is treated as if that were still live.
    const whole = wholes.find(
      (slot) => !slot.isReleased && (slot.isRequested || (seen === undefined && !slot.isDormant)),
    );
    evidence.liveText = whole?.text ?? seen;
    evidence.isFromLedger = whole !== undefined;

    for (const [kind, landings] of groupBy(field.landings, (each) => each.kind)) {
      const places = placesOf(field.text, landings);
      const owners = this.#ownersOf(landings, places);
      for (const [index, landing] of landings.entries())
        this.landings.set(landing, {
          place: places[index] as TextPlace,
          owner: owners[index] as ValueOwner,
          stored: [],
        });
      if (observed.state === 'follows') continue;

      const slots = slotsOfKind(all, kind, session.ledger);
      const canSee = this.canSee(landings[0] as Landing);
      const text = canSee || whole ? evidence.liveText : undefined;
      const layer = text && layersOf(text)[field.depth];
      const values = layer ? liveValuesIn(layer, landings, slots, this.cluster ?? '', session) : [];
      for (const value of values) value.isReleased ||= isGivenUp && !whole && !value.slot;
      evidence.liveValues.push(...values.map((value) => Object.assign(value, { kind })));
      const noted = slots.filter((slot) => !this.#isOthersToFind(slot, landings, values, layer));
      if (canSee && !whole) noteDeployment(noted, seen === undefined ? undefined : values, this.cluster ?? '', session);

      if (text !== undefined && kind !== 'certificate') {
        const doubt = this.#pairWithLive(landings, values, layer ?? text);
        if (!isGivenUp || whole) evidence.doubt ??= doubt;
      }
      const usable = slots.filter((slot) => !isRetired(slot, session.ledger)).sort(byRecency(this.cluster));
      if (this.#pairWithLedger(landings, usable, canSee) && text === undefined) evidence.doubt ??= 'unclear';
    }
    if (field.rendered.holder !== 'Secret') evidence.doubt = undefined;
  }

  /** A certificate's slot is found by the certificate, and a short value only by the source that writes it. */
  #isOthersToFind(slot: LedgerSlot, landings: readonly Landing[], values: readonly LiveValue[], live = ''): boolean {
    const { ledger } = this.setup.session;
    const [{ kind, field, draws }] = landings as [Landing];
    if (kindOfSlot(slot, ledger) !== kind) return field.landings.some((each) => each.kind === 'certificate');
    const isOthers = valuesOf(slot, ledger).some(isFromReference) !== draws.some(({ first }) => isFromReference(first));
    return isOthers && live.includes(textOfSlot(slot, ledger) ?? '\0') && !values.some((each) => each.slot === slot);
  }

  /** Text that only a sync without Purser leaves in a Secret shows that its new passwords come from that sync too. */
  #liveText(
    { id, rendered }: GeneratedField,
    observed: Observation & { state: 'seen' },
    slots: readonly LedgerSlot[],
  ): string | undefined {
    const text = observed.texts.get(rendered.key);
    const isDeployedHere = slots.some((slot) => slot.deployedAt !== undefined && !slot.isDormant);
    const isLeftBehind = ([key, live]: [string, string]): boolean => {
      const own = key.startsWith('.') ? undefined : this.output.field(fieldId({ owner: rendered.owner, key }));
      return own !== undefined && own.value !== live && isLeftover(live) && !isLeftover(own.value);
    };
    if (text === undefined || text === rendered.value || !isDeployedHere || rendered.holder !== 'Secret') return text;
    const mayHoldReferences = textAt(observed.object, 'metadata', 'annotations', 'purser/ignore-keys') !== undefined;
    if (
      mayHoldReferences ||
      !memo(this.#bypassed, objectId(rendered.owner), () => [...observed.texts].some(isLeftBehind))
    )
      return text;
    this.setup.notify(`${describeField(id)} gets its deployed value back: the live Secret did not come through Purser`);
    return undefined;
  }

  #ownersOf(landings: readonly Landing[], places: readonly TextPlace[]): ValueOwner[] {
    const { session } = this.setup;
    const uses = new Map<Draw | undefined, number>();
    const positions = new Map<string, number>();
    return landings.map((landing, index) => {
      const inText = ownerAt(places[index] as TextPlace, session.digest);
      const owner = { ...this.#ownerOfDraw(landing.draws.at(-1) as Draw), ...inText };
      // One call may land twice in a field, as a password and in a token that is made of it.
      const use = uses.get(landing.draws.at(-1)) ?? 0;
      uses.set(landing.draws.at(-1), use + 1);
      if (use > 0) owner.call = session.digest(`${owner.call} ${use}`);
      // In a list of references without labels, their names are all there is to go by.
      if (isFromReference((landing.draws[0] as Draw).first) && inText.place === '' && !isBare(landing))
        owner.entry = owner.call;
      const position = positions.get(ownerKey(owner)) ?? 0;
      positions.set(ownerKey(owner), position + 1);
      return { ...owner, position: position || undefined };
    });
  }

  #ownerOfDraw({ first: { origin } }: Draw): ValueOwner {
    const { session } = this.setup;
    const prints = origin.templates.map((template) =>
      memo(this.#templates, template, () => session.fingerprint(template)),
    );
    return ownerOfCall(origin, session.digest(prints.join()), session.digest);
  }

  /** Returns a doubt if a landing is left without a value while the live text may hold one for it. */
  #pairWithLive(landings: readonly Landing[], values: readonly LiveValue[], live: string): FieldEvidence['doubt'] {
    const [{ field, kind }] = landings as [Landing];
    const templates = (): string =>
      [...new Set(landings.flatMap(({ draws }) => draws.flatMap(({ first }) => first.origin.templates)))].join('\n');
    const wanted = landings.map((landing) => ({
      place: this.of(landing).place,
      entry: this.of(landing).owner.entry,
      name: landing.draws[0]?.first.origin.entryNames.at(-1),
    }));
    for (const { slot, owner } of values)
      if (slot && this.#toReadAnew.has(slot)) owner.entry = owner.entryContent = owner.source = owner.call = undefined;
    const entries = values.some(({ owner }) => !owner.entry)
      ? entriesAt(
          wanted,
          values.map(({ place }) => place),
        )
      : [];
    const switchedOff = new Map<number, boolean>();
    const { pairs, isUnclear } = pairOwners(
      landings.map((landing) => this.of(landing).owner),
      values.map(({ owner }, index) => ({
        ...owner,
        entry: owner.entry ?? (owner.source ? undefined : entries[index]),
      })),
      (index) => memo(switchedOff, index, () => isWrittenIn(templates(), (values[index] as LiveValue).place)),
    );
    for (const [index, held] of pairs) {
      const [evidence, value] = [this.of(landings[index] as Landing), values[held] as LiveValue];
      evidence.live = value;
      const isNameless =
        value.owner.entry === undefined && entries[held] === undefined && value.owner.name === undefined;
      evidence.isReadByPosition = isNameless && evidence.owner.entry !== undefined && values.length > 1;
    }
    const names = wanted.flatMap(({ name }) => name ?? []);
    const { observed } = this.in(field);
    const isReadByPosition = landings.some((landing) => this.of(landing).isReadByPosition);
    if (isReadByPosition && observed.state === 'seen' && listsOtherEntries(field, names, observed.texts, this.output))
      return 'reordered';
    const isUnconfirmed = values.some(({ slot }) => slot?.readBy && !this.#toReadAnew.has(slot));
    if (isUnconfirmed && (pairs.size === 0 || [...pairs].some(([index, held]) => index !== held))) return 'reordered';
    if (landings.map((landing) => this.of(landing).live).some((value) => value?.isUnsure && !value.slot))
      return 'unreadable';
    if (pairs.size === landings.length || kind === 'time' || kind === 'hash' || kind === 'cipher') return undefined;
    const taken = new Set(pairs.values());
    // That every owner has been replaced at once is less likely than that the text has been misread.
    const isAllNew = pairs.size === 0 && values.filter(({ slot }) => !slot).length > 1;
    if ((isUnclear || isAllNew) && values.some((value, index) => !taken.has(index) && !value.isReleased))
      return 'unclear';
    // Where the ledger knows the text, or other entries of the same loop have been read, only their like can be hidden.
    const isNewEntry = (landing: Landing): boolean =>
      this.of(landing).live !== undefined || this.of(landing).owner.isInLoop === true;
    const isUnderstood = values.some(({ slot }) => slot) || (pairs.size > 0 && landings.every(isNewEntry));
    if (kind !== 'text' || isLeftover(live)) return undefined;
    const read = [...values, ...tokensIn(live)].sort((a, b) => a.start - b.start);
    const lengths = isUnderstood ? new Set(landings.map(({ text }) => text.length)) : undefined;
    return mayHideValue(field.text, live, read, lengths) ? 'unreadable' : undefined;
  }

  /** Returns whether it is unclear which of the deployed values belongs to which landing. */
  #pairWithLedger(landings: readonly Landing[], slots: readonly LedgerSlot[], canSee: boolean): boolean {
    const { session } = this.setup;
    const [first] = landings as [Landing];
    const hasFailed = this.in(first.field).observed.state === 'failed';
    const claims = slots.map((slot) => ({ slot, standing: this.standingOf(slot, canSee, hasFailed) }));
    const owners = landings.map((landing) => this.of(landing).owner);
    const isOfReference = first.draws.some((draw) => isFromReference(draw.first));
    const [placed, unplaced] = [true, false].map((has) =>
      claims.filter(({ slot }) => (slot.owner.place !== undefined) === has),
    ) as [StoredClaim[], StoredClaim[]];

    let isUnclear = false;
    for (const standing of ['requested', 'deployed', 'earlier'] as const) {
      const tier = oneForEachOwner(placed.filter((claim) => claim.standing === standing));
      const held = tier.map(({ slot }) => slot.owner);
      const pairing =
        standing === 'earlier' ? { pairs: pairByProof(owners, held), isUnclear: false } : pairOwners(owners, held);
      for (const [wanted, index] of pairing.pairs)
        this.of(landings[wanted] as Landing).stored.push(tier[index] as StoredClaim);
      isUnclear ||= standing === 'deployed' && pairing.isUnclear;
    }
    const proposals = groupBy(
      placed.filter(({ standing }) => standing === 'proposed'),
      ({ slot }) => ownerKey(slot.owner, true),
    );
    for (const landing of landings)
      this.of(landing).stored.push(...(proposals.get(ownerKey(this.of(landing).owner, true)) ?? []));

    if (isOfReference) {
      const byMaker = groupBy(unplaced, ({ slot }) => valuesOf(slot, session.ledger).map(({ madeBy }) => madeBy));
      for (const landing of landings)
        this.of(landing).stored.push(...(byMaker.get(landing.draws[0]?.first.madeBy ?? '') ?? []));
      return false;
    }
    if (isToken(first) && first.kind !== 'key') {
      for (const landing of landings) this.of(landing).stored.push(...unplaced);
      return false;
    }
    return (
      this.#pairDraws(
        landings,
        unplaced.filter(({ slot }) => slot.owner.source !== undefined),
      ) || isUnclear
    );
  }

  #pairDraws(landings: readonly Landing[], claims: readonly StoredClaim[]): boolean {
    const wanted = landings.flatMap((landing) => landing.draws.map((draw) => ({ landing, draw })));
    const owners = wanted.map(({ landing, draw }) => ({ ...this.of(landing).owner, ...this.#ownerOfDraw(draw) }));
    let isUnclear = false;
    for (const [standing, tier] of groupBy(claims, (claim) => claim.standing)) {
      const held = tier.map(({ slot }) => slot.owner);
      const pairing =
        standing === 'earlier' ? { pairs: pairByProof(owners, held), isUnclear: false } : pairOwners(owners, held);
      for (const [index, paired] of pairing.pairs) {
        const { landing, draw } = wanted[index] as (typeof wanted)[number];
        memo(this.ofFormat1, draw, () => []).push({ ...(tier[paired] as StoredClaim), landing });
      }
      isUnclear ||= pairing.isUnclear && landings.some((landing) => this.of(landing).stored.length === 0);
    }
    return isUnclear;
  }

  /** Whether a proposal was made for what the draw asks for now. */
  suits(id: string, draw: Draw): boolean {
    const { session } = this.setup;
    return session.ledger.values[id]?.parameters === session.fingerprint(...drawParameters(draw));
  }
}

function oneForEachOwner(claims: readonly StoredClaim[]): StoredClaim[] {
  return [...groupBy(claims, ({ slot }) => ownerKey(slot.owner, true)).values()].map(([claim]) => claim as StoredClaim);
}

/** Whether a template still has the headings and the label of a place, each as a heading, a key or a quoted name. */
function isWrittenIn(template: string, { headings, label }: TextPlace): boolean {
  return wordsIn([...headings, label].join(' ')).every((word) => {
    const text = word.replaceAll('.', '\\.');
    return new RegExp(`[["<]${text}[\\]">]|(?<![\\w.-])${text} *[:={]`, 'u').test(template);
  });
}
