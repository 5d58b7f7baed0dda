// Writes the outcome of a render into the ledger, and tells the user where the cluster has overruled it. A value that
// is not live is stored as a proposal, beside what is deployed and never in its place.
import { groupBy, memo } from '../../async/memo.ts';
import { describeField, parseFieldId } from '../fields.ts';
import type { Slot } from '../ledger/format.ts';
import { isRetired, keyOf, mayHaveBeenDeployed } from '../ledger/slots.ts';
import type { Output } from '../output.ts';
import { commandFor, sourceOf, WITH_SAME_STATE } from './context.ts';
import { type Draw, type GeneratedField, isReference, isTelling, isToken, type Landing, newDraw } from './draws.ts';

import type { Filled, Keeper } from './keeper.ts';
import { edgesOf, type LiveValue, slotsOfKind, textOfSlot } from './observe.ts';
import type { Candidate } from './options.ts';
import { layersOf } from './spans.ts';
import { tokenKey } from './tokens.ts';

export async function record(keeper: Keeper, final: Output): Promise<void> {
  const recorder = new Recorder(keeper, final);
  for (const field of keeper.applied.keys()) recorder.recordField(field);
  recorder.recordCalls();
  await recorder.offerRenamed();
}

class Recorder {
  /** The draws by their text, for finding the one that a guard has copied. */
  readonly #drawsByText: Map<string | undefined, Landing[]>;
  readonly #slotsByValues = new Map<GeneratedField, Map<string, Slot[]>>();

  constructor(
    private readonly keeper: Keeper,
    private readonly final: Output,
  ) {
    this.#drawsByText = groupBy(keeper.filled.keys(), (landing) => keeper.textOf(landing));
  }

  recordField(field: GeneratedField): void {
    const { keeper } = this;
    const { session } = keeper.context;
    const { liveText, liveValues } = keeper.evidence.in(field);
    if (keeper.doubts.has(field)) {
      this.#recordWhole(field, liveText as string, false);
      return;
    }
    const isGivenUp = session.ledger.fields[field.id]?.discarded !== undefined;
    if (isGivenUp && liveText !== undefined && liveValues.length === 0) this.#recordWhole(field, liveText, true);

    const texts = keeper.textsIn(field, this.final);
    const layer = layersOf(keeper.applied.get(field)?.value ?? '')[field.depth] ?? '';
    const isAllLive = keeper.evidence.isSeen(field) && keeper.applied.get(field)?.value === liveText;
    const used = new Set<Slot>();
    for (const [index, landing] of field.landings.entries()) {
      if (!keeper.filled.has(landing)) continue;
      const slot = this.#slotFor(landing, layer, isAllLive);
      used.add(slot);
      const copied =
        texts?.[index]?.text === keeper.textOf(landing) ? undefined : this.#drawsByText.get(texts?.[index]?.text)?.[0];
      if (copied && landing.kind === 'text') slot.inputs = this.#idsOf(copied.draws);
    }

    // A field that was stored whole has now been taken apart.
    const entry = session.field(field.id);
    entry.slots = entry.slots.filter((slot) => !slot.isWholeField || slot.text !== liveText || slot.isReleased);
    const paired = new Set(field.landings.map((landing) => keeper.evidence.of(landing).live));
    const isLost = (value: (typeof liveValues)[number]): boolean =>
      value.kind === 'text' && !value.slot && !value.isReleased && !paired.has(value);
    if (paired.has(undefined) && field.rendered.holder === 'Secret' && liveValues.some(isLost))
      keeper.context.notify(
        `${describeField(field.id)} gets a value for a new owner, and loses one that the chart no longer has`,
      );

    // Without a look at the cluster, what was printed last is all that is known.
    for (const [kind, [landing]] of groupBy(field.landings, (each) => each.kind)) {
      if (keeper.evidence.canSee(landing as Landing)) continue;
      for (const slot of slotsOfKind(session.field(field.id).slots, kind, session.ledger)) {
        const isOwn =
          slot.values.some((id) => isReference(session.ledger.values[id] ?? { madeBy: '' })) ===
          (keeper.context.chart === '');
        if (slot.presumed && isOwn) slot.isDormant = used.has(slot) ? undefined : true;
      }
    }
  }

  /** The slot that stands for what the landing holds now. */
  #slotFor(landing: Landing, layer: string, isAllLive: boolean): Slot {
    const { keeper } = this;
    const { session, supplied, notify, live: cluster } = keeper.context;
    const { field, draws, kind } = landing;
    const { owner } = keeper.evidence.of(landing);
    const { computed, pinned, ...range } = keeper.filled.get(landing) as Filled;
    const text = pinned ?? computed;
    const isSame = (value: LiveValue): boolean => tokenKey({ kind, text: value.text }) === tokenKey({ kind, text });
    const paired = keeper.evidence.of(landing).live;
    const live = isToken(landing)
      ? keeper.evidence.in(field).liveValues.find(isSame)
      : paired && isSame(paired)
        ? paired
        : undefined;
    const isNew = draws.some(
      (draw) => keeper.choices.chosen(draw)?.id === undefined && keeper.choices.chosen(draw)?.standing === 'proposed',
    );

    const values = this.#idsOf(draws);
    const isPlain =
      isToken(landing) || (draws.length === 1 && session.ledger.values[values[0] as string]?.content === text);
    const edges = isToken(landing)
      ? undefined
      : (live?.edges ?? edgesOf(layer, { start: range.start, end: range.start + text.length }));
    const inputs = draws.flatMap((draw) => draw.inputs);
    const isOrphan =
      kind === 'hash' &&
      inputs.some((input) => keeper.choices.chosen(input)?.standing === 'proposed') &&
      live &&
      !live.slot;
    const content: Omit<Slot, 'owner'> = {
      values,
      inputs: inputs.length > 0 && !isOrphan ? this.#idsOf(inputs) : undefined,
      text: isPlain ? undefined : text,
      computed:
        !isToken(landing) && (pinned !== undefined || !landing.forms) ? session.fingerprint(computed) : undefined,
      edges,
    };
    if (content.computed) content.supplied = supplied;

    const { slots } = session.field(field.id);
    const known = memo(this.#slotsByValues, field, () => groupBy(slots, (slot) => slot.values.join()));
    const alike = (known.get(values.join()) ?? []).filter((slot) => slot.text === content.text && !slot.isWholeField);
    const canSee = keeper.evidence.canSee(landing);
    const isHere = (slot: Slot): boolean =>
      isToken(landing) ||
      (canSee
        ? slot.edges === edges && (mayHaveBeenDeployed(slot) || keyOf(slot.owner, true) === keyOf(owner, true))
        : true);
    let slot = (live?.slot && alike.includes(live.slot) ? live.slot : undefined) ?? alike.find(isHere);
    if (!slot) {
      slot = { ...content, owner };
      slots.push(slot);
      memo(known, values.join(), () => []).push(slot);
    } else if (isAllLive || !canSee || slot.owner.place === undefined) {
      // Only a render that gives the live text, or that counts as deployed, may say anew whose a value is.
      Object.assign(slot, {
        ...content,
        inputs: live?.slot && kind === 'hash' && !slot.inputs ? undefined : content.inputs,
        owner,
      });
    }

    if (!canSee && !mayHaveBeenDeployed(slot)) slot.presumed = 'unseen';
    if (!canSee && slot.isRequested && slot.presumed) slot.isRequested = undefined;
    if (isNew && !cluster.isInReach && field.rendered.holder === 'Secret')
      notify('new values were generated without a look at the cluster; with --live, values that are live are kept');
    const { sight } = keeper.evidence.in(field);
    if (isNew && sight.state === 'failed' && field.rendered.holder === 'Secret')
      notify(`cannot check whether ${describeField(field.id)} is live: ${sight.error.message}`);

    const displaced = keeper.evidence.storedFor(landing).find((each) => each.values.join() !== values.join());
    const isLive = live && keeper.evidence.isSeen(field);
    if (isLive && live.slot !== slot) this.#markDeployed(slot, live.slot);
    if (isLive && live.standing !== 'live') this.#tellOfAdoption(landing, displaced);
    if (paired && !live && !isToken(landing)) this.#keepDisplaced(landing, paired);
    return slot;
  }

  #markDeployed(slot: Slot, twin?: Slot): void {
    const { evidence, context } = this.keeper;
    slot.deployedIn = [...new Set([...(slot.deployedIn ?? []), evidence.cluster ?? ''])].sort();
    slot.deployedAt = this.keeper.context.session.now;
    slot.presumed = slot.isDormant = slot.displacedAt = undefined;
    if (twin) twin.isDormant = true;
    context.session.forgetRenders();
  }

  #tellOfAdoption(landing: Landing, displaced: Slot | undefined): void {
    const { session, notify } = this.keeper.context;
    const { field, draws } = landing;
    // What a guard has copied from another key is no news.
    const isKnown = (other: Landing): boolean =>
      this.keeper.evidence.of(other).live?.standing === 'live' && this.keeper.isMet(other);
    if (landing.kind === 'time' || this.#drawsByText.get(this.keeper.textOf(landing))?.some(isKnown)) return;
    const reference = draws.find(({ first }) => isReference(first))?.first.madeBy;
    const adopted = `adopted the live value of ${describeField(field.id)}${reference ? ` for ${reference}` : ''}`;
    const [other] = draws
      .flatMap((draw) => (isReference(draw.first) ? this.keeper.options.otherFieldsOf(draw) : []))
      .filter(({ text }) => text !== this.keeper.textOf(landing));
    if (other)
      notify(
        `${describeField(other.field)} was rendered with another value for ${reference}; if that is another source's, do a hard refresh before you sync`,
      );
    if (displaced) displaced.displacedAt = this.keeper.context.session.now;
    const wayBack = `; to bring back the one that it displaces, ${WITH_SAME_STATE}: ${commandFor('restore', field.id, session.ledger)}`;
    notify(adopted + (displaced ? wayBack : ''));
  }

  /** A live value that the ledger has never had is about to be overwritten. */
  #keepDisplaced(landing: Landing, live: LiveValue): void {
    const { session, notify } = this.keeper.context;
    const { madeBy } = (landing.draws[0] as Draw).first;
    if (live.slot || landing.kind === 'time' || !this.keeper.evidence.isSeen(landing.field)) return;
    const isRetired = live.isReleased || undefined;
    const id = session.add({
      madeBy,
      parameters: '',
      content: live.text,
      createdAt: this.keeper.context.session.now,
      isRetired,
    });
    const owner = { ...this.keeper.evidence.of(landing).owner, ...live.owner };
    const slot: Slot = { values: [id], owner, edges: live.edges, isReleased: true };
    session.field(landing.field.id).slots.push(slot);
    this.#markDeployed(slot);
    slot.displacedAt = this.keeper.context.session.now;
    if (!live.isReleased && this.keeper.followers.has(landing) && landing.field.rendered.holder === 'Secret')
      notify(`${describeField(landing.field.id)} changes, since it is made from another value`);
  }

  #recordWhole({ id }: GeneratedField, text: string, isReleased: boolean): void {
    const { session, notify } = this.keeper.context;
    const { slots } = session.field(id);
    if (slots.some((slot) => slot.isWholeField && slot.text === text)) return;
    const slot: Slot = { values: [], text, isWholeField: true, owner: {} };
    slots.push(slot);
    this.#markDeployed(slot);
    if (isReleased) Object.assign(slot, { isReleased, displacedAt: this.keeper.context.session.now });
    else notify(`adopted the live value of ${describeField(id)} as a whole`);
  }

  /** Values that land nowhere are known by their call. */
  recordCalls(): void {
    const { choices, options, context } = this.keeper;
    const shuffled = new Set(choices.draws.flatMap(({ first, inputs }) => (first.nature === 'shuffle' ? inputs : [])));
    const keep = (draw: Draw, candidate: Candidate | undefined): void => {
      const id = candidate && choices.store(candidate);
      const { slots } = context.session.field(options.callField(draw));
      const presumed = context.live.isInReach || !isReference(draw.first) ? undefined : 'unseen';
      if (id && !slots.some(({ values }) => values[0] === id)) slots.push({ values: [id], owner: {}, presumed });
    };
    for (const draw of [...choices.draws, ...choices.strangers]) {
      const chosen = choices.chosen(draw);
      if (chosen) choices.store(chosen);
      if (options.landingsOf(draw).length === 0 && !shuffled.has(draw)) keep(draw, chosen);
    }
    const chosen = new Set(choices.draws.map((draw) => choices.chosen(draw)));
    for (const { call, candidate } of choices.besides.values())
      if (!chosen.has(candidate)) keep(newDraw([{ ...call, value: '' }]), candidate);
  }

  /** A Secret or a key with a new name is a new field. If a field like it has just gone, its value may be wanted. */
  async offerRenamed(): Promise<void> {
    const { keeper } = this;
    const { session, live, chart, notify } = keeper.context;
    const { ledger } = session;
    const isNew = (landing: Landing): boolean =>
      landing.draws.every(
        (draw) => keeper.choices.chosen(draw)?.standing === 'proposed' || !ledger.fields[landing.field.id],
      ) ||
      (!live.isInReach && !keeper.evidence.of(landing).stored.length);
    const come = keeper.trace.fields.filter(
      (field) =>
        field.rendered.holder === 'Secret' &&
        keeper.evidence.in(field).liveText === undefined &&
        field.landings.every(isNew),
    );
    if (come.length === 0) return;
    const present = new Set(keeper.trace.fields.map(({ id }) => id));
    const earlier = new Set(
      ledger.plans.flatMap((plan) =>
        plan.chart === chart && plan.source === sourceOf(keeper.context) ? plan.fields.map(({ id }) => id) : [],
      ),
    );
    const gone = [...earlier].filter((id) => id.startsWith('Secret/') && !present.has(id) && !this.final.field(id));

    const offered = new Set<GeneratedField>();
    for (const id of gone.slice(0, MAX_OFFERS)) {
      const { key, ...name } = parseFieldId(id);
      const slots = (ledger.fields[id]?.slots ?? []).filter((slot) => !isRetired(slot, ledger) && !slot.isDormant);
      const likeness = (field: GeneratedField): number =>
        Number(field.rendered.key === key) * 2 +
        Number(field.rendered.owner.name === name.name) +
        Number(
          field.landings.some((landing) =>
            slots.some(({ owner }) => owner.source === keeper.evidence.of(landing).owner.source),
          ),
        );
      const [field] = come
        .filter((each) => !offered.has(each) && likeness(each) > 0)
        .sort((a, b) => likeness(b) - likeness(a));
      if (!field || slots.length === 0) continue;
      const sight = await live.look({ ...name, apiVersion: 'v1' });
      const text = sight.state === 'seen' ? (sight.texts.get(key) ?? '') : undefined;
      const seen = slots.filter(
        (slot) => isTelling(textOfSlot(slot, ledger) ?? '') && text?.includes(textOfSlot(slot, ledger) as string),
      );
      for (const slot of seen.filter(({ deployedAt }) => deployedAt === undefined)) this.#markDeployed(slot);
      if (!text && !slots.some(mayHaveBeenDeployed)) continue;
      offered.add(field);
      const from = `--from ${name.namespace === field.rendered.owner.namespace ? '' : `${name.namespace}/`}${name.name}/${key}`;
      notify(
        `${describeField(field.id)} is new and gets a new value; if it is ${name.name}/${key} under a new name, ` +
          `carry that value over, ${WITH_SAME_STATE}: ${commandFor('restore', field.id, ledger)} ${from}`,
      );
    }
  }

  #idsOf(draws: readonly Draw[]): string[] {
    const { choices } = this.keeper;
    return draws.flatMap((draw) => (choices.chosen(draw) ? choices.store(choices.chosen(draw) as Candidate) : []));
  }
}

/** Each costs a look at the cluster. */
const MAX_OFFERS = 50;
