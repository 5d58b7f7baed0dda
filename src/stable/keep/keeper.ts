// Gives every draw of a source its value: the live one, else the ledger's, else a new one. docs/architecture.md has
// the steps. The caller runs the source, and between `apply` and `conclude` may let a chart's guards have their say.
import { Failures } from '../../errors/error.ts';
import { encodeBase64 } from '../../yaml/text.ts';
import { describeField, fieldId, parseFieldId } from '../fields.ts';
import type { Slot } from '../ledger/format.ts';
import type { Output, PlacedField } from '../output.ts';
import { followsArguments } from '../template/functions.ts';
import { breachesOf, type Held, type Rendered } from './check.ts';
import { Choices } from './choices.ts';
import { type Context, cannotCheck, cannotKeep } from './context.ts';
import { isLive, judge, type Mismatch, STANDINGS, type STOPS, type Standing } from './decide.ts';
import {
  type Draw,
  type GeneratedField,
  isBare,
  isReference,
  isToken,
  type Landing,
  type Oracle,
  type Trial,
} from './draws.ts';
import { Evidence } from './evidence.ts';
import { namingDraws } from './names.ts';
import { textOfSlot } from './observe.ts';
import { Options } from './options.ts';
import { FORMS, layersOf, type Range, relocate, replaceRanges } from './spans.ts';
import { tokenKey, tokensIn } from './tokens.ts';
import type { Trace } from './trace.ts';

/** The text that a landing must have. */
export interface Claim {
  text: string;
  standing: Standing;
  slot?: Slot;
}

/** A landing as a run has filled it in. */
export interface Filled extends Range {
  /** What the chart wrote. */
  computed: string;
  /** What takes its place. */
  pinned?: string;
}

/** Runs the source. `undefined` means that it refused the values, and is only allowed if `mayRefuse` is set. */
export type Rerun<Run extends Trial> = (oracle: Oracle, mayRefuse: boolean) => Promise<Run | undefined>;

export class Keeper {
  readonly options: Options;
  readonly choices: Choices;
  readonly filled = new Map<Landing, Filled>();
  /** The fields of the run that `apply` ended with. */
  readonly applied = new Map<GeneratedField, PlacedField>();
  /** Fields that stop the render, unless the chart's guard keeps what is live in them. */
  readonly doubts = new Map<GeneratedField, keyof typeof STOPS>();
  /** Landings that do not get their live value, for a reason that the rules allow. */
  readonly followers = new Set<Landing>();

  private constructor(
    readonly trace: Trace,
    readonly evidence: Evidence,
    /** The draws that names.ts chooses values for, with the names that they land in. */
    readonly naming: ReadonlyMap<Draw, Landing[]>,
    base: Trial,
    readonly context: Context,
  ) {
    this.options = new Options(evidence, base.output, context);
    this.choices = new Choices(trace.draws, this.options, context);
    // Until it is known what the object holds, the name that it has been given will do.
    const { values, fields } = context.session.ledger;
    for (const [draw, [landing]] of naming) {
      const ids = fields[landing?.field.id ?? '']?.slots.flatMap((slot) => slot.values);
      const content = String(draw.calls.map(({ value }) => value));
      this.choices.assign(
        draw,
        ids?.find((id) => String(values[id]?.content) === content && !values[id]?.isRetired),
      );
    }
  }

  static async open(trace: Trace, base: Trial, context: Context): Promise<Keeper> {
    const naming = context.chart === '' ? new Map() : namingDraws(trace.fields);
    return new Keeper(trace, await Evidence.gather(trace.fields, naming, base.output, context), naming, base, context);
  }

  /** Returns a run with the chosen values, in whose output the texts that no draw gives have been put in place. */
  async apply<Run extends Trial>(base: Run | undefined, rerun: Rerun<Run>): Promise<Run> {
    const { choices } = this;
    choices.isRecording = true;
    const untried = (): Draw[] => this.trace.draws.filter((draw) => choices.isUntried(draw));
    let run = base && (await choices.agreeWith(base)) ? base : await rerun(choices, untried().length > 0);
    if (run) this.#fill(run.output);
    // A live value may not be valid YAML where the chart leaves it unquoted, or not survive the chart's `lower`.
    const failed = untried().filter((draw) => !run || !this.#isMet(choices.chosen(draw)?.landing as Landing));
    for (const draw of failed) choices.reject(draw);
    if (!run || failed.length > 0) {
      run = (await rerun(choices, false)) as Run;
      this.#fill(run.output);
    }
    choices.isRecording = false;
    this.#judge();
    await this.#askOtherFields();
    this.pinInto(run.output);
    return run;
  }

  /** The live text of the landing's owner, or else the one that the ledger has as deployed. */
  claimOn(landing: Landing): Claim | undefined {
    if (landing.draws.some((draw) => this.naming.has(draw))) return undefined;
    const { live, stored } = this.evidence.of(landing);
    const [first] = stored;
    if (live && !live.isReleased && first?.standing !== 'requested') return live;
    const text = first && textOfSlot(first.slot, this.context.session.ledger);
    const isBinding = first?.standing !== 'proposed' && !landing.draws.some((draw) => isReference(draw.first));
    return first && text !== undefined && isBinding ? { ...first, text } : undefined;
  }

  /** What a landing holds after `apply`. */
  textOf(landing: Landing): string | undefined {
    const filled = this.filled.get(landing);
    return filled?.pinned ?? filled?.computed;
  }

  /** What each landing of a field holds in another output. Undefined if the text around them is not the same. */
  textsIn(field: GeneratedField, output: Output): (Range & { text: string })[] | undefined {
    const applied = this.applied.get(field);
    const layer = applied && layersOf(output.field(fieldId(applied))?.value ?? '')[field.depth];
    return layer === undefined ? undefined : locate(field, layer, (landing) => this.textOf(landing));
  }

  /** Wherever `output` has the text that a pin replaces, puts the pinned one. */
  pinInto(output: Output): void {
    for (const [field, applied] of this.applied) {
      const target = (): PlacedField | undefined => output.field(fieldId(applied));
      const whole = this.#wholeText(field);
      if (whole !== undefined && target()) output.write(target() as PlacedField, whole);
      if (whole !== undefined || !field.landings.some((landing) => this.filled.get(landing)?.pinned !== undefined))
        continue;
      const edits = (this.textsIn(field, output) ?? []).flatMap((range, index) => {
        const { computed, pinned } = this.filled.get(field.landings[index] as Landing) ?? {};
        return pinned !== undefined && range.text === computed ? [{ ...range, pinned }] : [];
      });
      if (edits.length === 0) continue;
      let text = replaceRanges(layersOf(target()?.value ?? '')[field.depth] ?? '', edits, ({ pinned }) => pinned);
      for (let depth = 0; depth < field.depth; depth++) text = encodeBase64(text);
      output.write(target() as PlacedField, text);
    }
  }

  /** Throws unless `final` keeps all that must be kept. */
  verify(final: Output): void {
    const { session, tenant } = this.context;
    const failures = new Failures();
    const stops = new Map<string, keyof typeof STOPS>();
    const [held, rendered]: [Held[], Rendered[]] = [[], []];
    const drawNames = new Map(this.trace.draws.map((draw, index) => [draw, index]));
    const pinnedDraws = this.#pinnedDraws();

    for (const [field, { sight, liveText, liveValues }] of this.evidence.fields) {
      if (sight.state === 'failed' && !tenant.options.newInstall && !this.#mayServe(field, sight.error.code))
        failures.add(cannotCheck(field.id, sight.error));
      const applied = this.applied.get(field);
      if (liveText !== undefined && applied && final.field(fieldId(applied))?.value === liveText) continue;
      const doubt = this.doubts.get(field);
      if (doubt) stops.set(field.id, doubt);

      const texts = this.textsIn(field, final);
      const paired = new Set(field.landings.map((landing) => this.evidence.of(landing).live));
      for (const value of liveValues.filter((each) => each.kind === 'text' && !paired.has(each)))
        held.push({ ...holdingOf(field, value), text: value.text, mayChange: value.isReleased });
      for (const [index, landing] of field.landings.entries()) {
        const text = isToken(landing) ? undefined : texts?.[index]?.text;
        const [claim, filled] = [this.claimOn(landing), this.filled.get(landing)];
        const sources = landing.draws.flatMap((draw) => [draw, ...(landing.kind === 'hash' ? draw.inputs : [])]);
        const origin = sources.map((draw) => pinnedDraws.get(draw)).find(Boolean);
        const isAsComputed =
          filled && filled.pinned === undefined && (texts?.[index]?.text ?? '').includes(filled.computed);
        if (origin && isAsComputed && filled.computed !== claim?.text) stops.set(origin.field.id, 'dependent');
        if (landing.kind !== 'text' || text === undefined) continue;
        // What a guard derives from the chart's own Secret is what Helm would write too.
        if (text !== this.textOf(landing)) this.followers.add(landing);
        const { owner, live } = this.evidence.of(landing);
        const mayChange = this.followers.has(landing);
        if (claim) held.push({ ...holdingOf(field, claim === live ? live : { owner }), text: claim.text, mayChange });
        if (!mayChange && text.length >= SHORTEST_CHECKED)
          rendered.push({
            ...holdingOf(field, { owner }),
            text,
            draw: landing.draws.map((draw) => drawNames.get(draw)).join(),
          });
      }
    }
    for (const { field, reason } of breachesOf(held, rendered))
      if (field.startsWith('Secret/') && !stops.has(field)) stops.set(field, reason);
    for (const [id, reason] of stops) failures.add(cannotKeep(id, reason, session.ledger));
    failures.throwIfAny();
  }

  #fill(output: Output): void {
    this.filled.clear();
    this.applied.clear();
    for (const field of this.trace.fields) {
      const applied = output.at(field.position);
      if (!applied) continue;
      this.applied.set(field, applied);
      const layer = layersOf(applied.value)[field.depth] ?? '';
      const ranges = locate(field, layer, (landing) => this.#expected(landing));
      const tokens = field.landings.some(isToken)
        ? new Map(tokensIn(layer, true).map((token) => [tokenKey(token), token]))
        : undefined;
      for (const [index, landing] of field.landings.entries()) {
        const expected = this.#expected(landing);
        const start = expected === undefined || ranges ? -1 : layer.indexOf(expected);
        const found = isToken(landing)
          ? { ...landing, text: tokens?.get(tokenKey({ ...landing, text: expected ?? '' }))?.text ?? expected }
          : (ranges?.[index] ??
            (start < 0 ? undefined : { start, end: start + (expected?.length ?? 0), text: expected }));
        if (found?.text !== undefined)
          this.filled.set(landing, { start: found.start, end: found.end, computed: found.text });
      }
    }
  }

  /** What a landing will read with the chosen values, if that can be said without a run. */
  #expected({ kind, draws, forms }: Landing): string | undefined {
    const contents = draws.map((draw) => this.choices.chosen(draw)?.value.content);
    const [content] = contents;
    if (forms) return forms.map((form, index) => FORMS[form].write(String(contents[index]))).join('');
    if (!isToken({ kind }) || content === undefined || Array.isArray(content)) return undefined;
    const text = typeof content === 'string' ? content : kind === 'key' ? content.Key : content.Cert;
    return kind === 'cipher' ? text : (tokensIn(text)[0]?.text ?? text);
  }

  #isMet(landing: Landing): boolean {
    return this.filled.get(landing)?.computed === this.claimOn(landing)?.text;
  }

  /** Decides what becomes of each landing that does not have the text it must have. */
  #judge(): void {
    this.doubts.clear();
    this.followers.clear();
    for (const [field, { doubt }] of this.evidence.fields) if (doubt) this.doubts.set(field, doubt);
    const landings = [...this.evidence.landings.keys()];
    const pins = new Map<string, string>();
    const pinKey = (landing: Landing): string =>
      JSON.stringify([landing.draws[0]?.first.key, this.filled.get(landing)?.computed]);
    const unmet = landings.filter((landing) => !isToken(landing) && this.claimOn(landing) && !this.#isMet(landing));

    for (const landing of unmet.toSorted((a, b) => this.#weightOf(a) - this.#weightOf(b))) {
      const { text } = this.claimOn(landing) as Claim;
      const pinned = pins.get(pinKey(landing));
      const mismatch = this.#mismatchOf(landing, pinned);
      const verdict = judge(mismatch);
      if (verdict.action === 'stop') this.doubts.set(landing.field, verdict.reason);
      if (verdict.action === 'follow') this.followers.add(landing);
      if (verdict.action === 'follow' && verdict.reason === 'no secret' && landing.kind === 'text')
        this.context.notify(
          `${describeField(landing.field.id)} gets a new value, since the live one cannot be adopted`,
        );
      if (verdict.action !== 'pin') continue;
      (this.filled.get(landing) as Filled).pinned = text;
      pins.set(pinKey(landing), text);
    }
    for (const landing of landings) {
      const filled = this.filled.get(landing);
      const isOpen = !this.claimOn(landing) || this.followers.has(landing);
      if (filled && isOpen && !isToken(landing)) filled.pinned = pins.get(pinKey(landing));
      if (this.#losesHash(landing)) this.doubts.set(landing.field, 'only-a-hash');
    }
  }

  #weightOf(landing: Landing): number {
    const { standing } = this.claimOn(landing) as Claim;
    return STANDINGS.indexOf(standing) * 2 + (isBare(landing) ? 0 : 1);
  }

  /** `pinned` is the text that already stands in for this landing's in another field. */
  #mismatchOf(landing: Landing, pinned: string | undefined): Mismatch {
    const { session, supplied } = this.context;
    const { text, slot, standing } = this.claimOn(landing) as Claim;
    const { field, draws, forms, kind } = landing;
    const computed = this.filled.get(landing)?.computed;
    const chosen = draws.map((draw) => this.choices.chosen(draw));
    const isSameDraws = slot?.values.join() === chosen.map((each) => each?.id).join();
    const isAsBefore = computed !== undefined && slot?.computed === session.fingerprint(computed);
    const others = draws.flatMap((draw, index) => {
      const winner = chosen[index];
      const isElsewhere =
        winner &&
        winner.standing !== 'proposed' &&
        winner.landing !== landing &&
        !slot?.values.includes(winner.id ?? '');
      const isShown = this.options
        .landingsOf(draw)
        .some((each) => each !== landing && this.claimOn(each) && this.#isMet(each));
      return isElsewhere && (isShown || isReference(draw.first)) ? [winner] : [];
    });

    /** The ledger shows a field to be a copy if it held this field's value until something displaced that. */
    const isSupersededBy = ({
      landing: other,
      isBare: isOtherBare,
      standing: otherStanding,
    }: (typeof others)[number]): boolean => {
      if (!isLive(standing)) return standing !== 'deployed' || otherStanding !== 'deployed';
      const displaced = other ? this.evidence.of(other).stored.flatMap((each) => each.slot.values) : [];
      const isNewer = STANDINGS.indexOf(otherStanding) < STANDINGS.indexOf(standing);
      return isNewer && (isOtherBare || !isBare(landing)) && slot?.values.some((id) => displaced.includes(id)) === true;
    };
    const isCopy = (slot !== undefined && !forms) || others.every(isSupersededBy);
    const isBeside = others.length === draws.length || pinned !== undefined;
    const { owner } = this.evidence.of(landing);
    const isGuardable = slot?.owner.source !== owner.source || this.isLookedUp(field);
    const cause =
      slot?.owner.template === owner.template
        ? 'values'
        : slot?.supplied === supplied || isGuardable
          ? 'templates'
          : 'both';
    const isRotating = (draw: Draw): boolean =>
      this.options.landingsOf(draw).some((each) => this.evidence.of(each).live?.isReleased);
    const isPinnable = kind === 'text' ? field.rendered.holder !== undefined || isBare(landing) : !slot || isAsBefore;
    return {
      isInSecret: field.rendered.holder === 'Secret' && kind === 'text',
      isAskedFor:
        standing !== 'requested' &&
        (chosen.some((each) => each?.standing === 'requested') || (!forms && draws.some(isRotating))),
      isAlreadyPinned: isAsBefore || pinned === text,
      beside: isBeside ? (isCopy && (pinned === undefined || slot) ? 'copy' : 'rival') : undefined,
      cause: slot?.computed !== undefined && !forms && (isSameDraws || others.length > 0) ? cause : undefined,
      canPin:
        computed !== undefined &&
        isPinnable &&
        !draws.some(({ first }) => isReference(first)) &&
        (!text.startsWith('\0') || (isBare(landing) && field.rendered.path[0] === 'data')),
    };
  }

  /** Set by a chart: whether it looks the field's object up. */
  isLookedUp: (field: GeneratedField) => boolean = () => false;

  /** A hash that the ledger does not know, of a generated password that is neither live nor in the ledger. */
  #losesHash(landing: Landing): boolean {
    const { live } = this.evidence.of(landing);
    const [draw] = landing.draws as [Draw];
    if (!live || live.isReleased || !followsArguments(draw.first.nature) || draw.inputs.length === 0) return false;
    if (
      landing.kind === 'key' ||
      tokenKey({ ...landing, text: this.textOf(landing) ?? '' }) === tokenKey({ ...landing, text: live.text })
    )
      return false;
    const isAskedFor = (input: Draw): boolean =>
      this.choices.chosen(input)?.standing === 'requested' ||
      this.options.landingsOf(input).some((each) => this.evidence.of(each).live?.isReleased);
    return landing.field.rendered.holder === 'Secret' && !live.slot?.inputs && !draw.inputs.some(isAskedFor);
  }

  /** A reference cannot take a new live value here while another source's field still holds its deployed one. */
  async #askOtherFields(): Promise<void> {
    for (const draw of this.trace.draws.filter(({ first }) => isReference(first))) {
      const { landing, id, value } = this.choices.chosen(draw) ?? {};
      for (const { field, text } of landing && id === undefined ? this.options.otherFieldsOf(draw) : []) {
        const { key, ...name } = parseFieldId(field);
        const sight = await this.context.live.look({ ...name, apiVersion: 'v1' });
        const isLiveThere =
          sight.state === 'seen' && layersOf(sight.texts.get(key) ?? '').some((layer) => layer.includes(text));
        if (isLiveThere && text !== value?.content)
          throw cannotKeep((landing as Landing).field.id, 'rival', this.context.session.ledger);
      }
    }
  }

  /** A key like `sk_RANDOM` is one token, so whatever is live in it is kept whole. */
  #wholeText(field: GeneratedField): string | undefined {
    const { liveText, doubt } = this.evidence.in(field);
    const isOneToken = (): boolean =>
      /^[\w.+/-]*$/.test(replaceRanges(field.text, field.landings, () => '')) &&
      field.landings.every(({ draws }) =>
        draws.every(
          (draw) =>
            !draw.first.origin.isInLoop &&
            !isReference(draw.first) &&
            this.options.landingsOf(draw).every((each) => each.field === field),
        ),
      );
    return doubt && liveText !== undefined && !liveText.startsWith('\0') && isOneToken() ? liveText : undefined;
  }

  /** The draws whose own value is not what the output shows, each with a landing in which it has been replaced. */
  #pinnedDraws(): Map<Draw, Landing> {
    const pinned = [...this.filled].filter(([{ kind }, filled]) => kind === 'text' && filled.pinned !== undefined);
    const isShown = (draw: Draw): boolean =>
      this.options.landingsOf(draw).some((each) => each.forms && this.claimOn(each) && this.#isMet(each));
    return new Map(
      pinned.flatMap(([landing]) =>
        landing.draws.filter((draw) => !isShown(draw)).map((draw) => [draw, landing] as const),
      ),
    );
  }

  /** A field that cannot be read may only get what is known, or presumed, to be in it already. */
  #mayServe(field: GeneratedField, code: string): boolean {
    const { ledger } = this.context.session;
    // A project need not be able to read every kind that it deploys. Its Secrets, and an outage, are another matter.
    if ((field.rendered.holder !== 'Secret' && code === 'denied') || ledger.fields[field.id]?.isRotating) return true;
    const isKnown = (slot: Slot): boolean =>
      slot.presumed !== undefined || slot.deployedIn?.includes(this.evidence.cluster ?? '') === true;
    const slots = (ledger.fields[field.id]?.slots ?? []).filter(isKnown);
    const known = new Set(slots.flatMap(({ values }) => values));
    const knownTexts = new Set(slots.map((slot) => textOfSlot(slot, ledger)));
    return field.landings.every(
      (landing) =>
        knownTexts.has(this.textOf(landing)) ||
        landing.draws.every((draw) => known.has(this.choices.chosen(draw)?.id ?? '')),
    );
  }
}

/** Shorter values may be equal by chance. */
const SHORTEST_CHECKED = 6;

function holdingOf(
  { id }: GeneratedField,
  { owner }: { owner: { place?: string; name?: string; entry?: string } },
): Pick<Held, 'field' | 'owner' | 'entry'> {
  return {
    field: id,
    owner: `${owner.place} ${owner.name}`,
    entry: owner.name === undefined ? owner.entry : undefined,
  };
}

/** The landings of a field in `text`, which another run wrote. Certificates in one bundle may share their range. */
function locate(
  { text: before, landings }: GeneratedField,
  text: string,
  expected: (landing: Landing) => string | undefined,
): (Range & { text: string })[] | undefined {
  const distinct = landings.filter((landing, index) => landing.start !== landings[index - 1]?.start);
  const ranges = relocate(before, distinct, text, (index) => expected(distinct[index] as Landing));
  const byStart = new Map(distinct.map(({ start }, index) => [start, ranges?.[index] as Range]));
  return (
    ranges &&
    landings
      .map(({ start }) => byStart.get(start) as Range)
      .map((range) => ({ ...range, text: text.slice(range.start, range.end) }))
  );
}
