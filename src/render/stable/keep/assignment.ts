// Gives each draw its value, and answers the calls of all further runs with those. A plain value is chosen at once. A
// hash or a certificate is chosen when its call comes, since only the arguments tell which candidate still fits.

import { PurserError } from '../../../lib/errors/error.ts';
import { groupBy, memo } from '../../../lib/memo.ts';
import type { Answer, Answerer, Draw, GeneratorCall, KeeperSetup, PendingCall, SourceRun } from '../draws.ts';
import {
  answerAt,
  contentOf,
  drawParameters,
  isFromReference,
  isSameAnswer,
  lacksKey,
  newDraw,
  withSomeKey,
} from '../draws.ts';
import type { Certificate, StoredValue } from '../ledger/format.ts';
import { followsArguments } from '../template/functions.ts';
import {
  hashAnswer,
  hiddenText,
  isKeyOf,
  matchesHash,
  reasonToReissue,
  requestOf,
  tokenKeysOf,
  tokensIn,
  validityOf,
} from '../text/crypto.ts';
import { writingsOf } from '../text/spans.ts';
import type { Candidate, CandidateFinder } from './candidates.ts';
import { chooseCandidate, isLive, ranked } from './decide.ts';
import type { Evidence } from './evidence.ts';

export class DrawAssignment implements Answerer {
  /** Draws that only a run with the chart's own objects in view makes. */
  readonly lateDraws: Draw[] = [];
  /** What calls got in place of their draw's value, because their arguments were others. */
  readonly variants = new Map<string, { call: PendingCall; candidate: Candidate }>();
  readonly #calls = new Map<string, { draw: Draw; piece: number; isOriginal: boolean }>();
  readonly #candidates = new Map<Draw, Candidate[]>();
  readonly #chosen = new Map<Draw, Candidate>();
  readonly #fits = new Map<Candidate, Map<string, Promise<boolean>>>();
  readonly #makers: Map<Draw, Draw[]>;
  #isRecording = false;

  constructor(
    readonly draws: readonly Draw[],
    private readonly finder: CandidateFinder,
    private readonly evidence: Evidence,
    private readonly setup: KeeperSetup,
  ) {
    this.#makers = groupBy(draws, ({ inputs }) => inputs);
    for (const draw of draws) this.#register(draw);
    // What a hash or a shuffle was made from follows from which one is kept, so the later calls go first.
    for (const draw of draws.toReversed()) this.#candidates.set(draw, this.#candidatesOf(draw));

    // Two draws may have shared a value in some other revision. Only one of them gets it, unless it was deployed so.
    const best = draws.flatMap((draw) => this.candidates(draw).slice(0, 1));
    const taken = new Set(
      best.filter(({ standing }) => standing !== 'proposed' && standing !== 'earlier').map(({ id }) => id),
    );
    for (const draw of draws.filter(({ first }) => !followsArguments(first.nature))) {
      const isFree = ({ id, standing, value, slot }: Candidate): boolean =>
        (standing !== 'proposed' && (standing !== 'earlier' || slot?.deployedAt !== undefined)) ||
        !(taken.has(id) || (value.parameters === '' && standing === 'proposed'));
      this.#candidates.set(draw, this.candidates(draw).filter(isFree));
      taken.add(this.#choose(draw)?.id);
      taken.delete(undefined);
    }
  }

  candidates(draw: Draw): Candidate[] {
    return this.#candidates.get(draw) ?? [];
  }

  /** Undefined for a value that the next run is to make. */
  chosen(draw: Draw): Candidate | undefined {
    return this.#chosen.get(draw);
  }

  /** Whether the draw's value was read out of a live text, and has yet to prove itself. */
  isUntried(draw: Draw): boolean {
    const chosen = this.chosen(draw);
    const isRead = chosen?.id === undefined && chosen?.value.parameters === '';
    return isRead && !followsArguments(draw.first.nature) && (isLive(chosen.standing) || chosen.slot !== undefined);
  }

  /** Gives up a value that was read out of a live text, since the chart does not give that text with it. */
  reject(draw: Draw): void {
    const stored = this.candidates(draw).filter(({ id }) => id !== undefined);
    this.#candidates.set(draw, stored);
    this.#choose(draw);
  }

  /** Gives a draw a stored value, or with undefined a new one. */
  assign(draw: Draw, id: string | undefined): void {
    const value = this.setup.session.ledger.values[id ?? ''];
    this.#candidates.set(draw, value ? [{ id, value, standing: 'proposed', isInSecret: false, isBare: false }] : []);
    this.#choose(draw);
  }

  /** The texts by which the values of `lateDraws` are found, unless they are those of other draws. */
  textsOfLateDraws(): string[] {
    const known = new Set(this.draws.map((draw) => this.chosen(draw)));
    return this.lateDraws.flatMap((draw) => {
      const candidate = this.chosen(draw);
      const content = candidate && !known.has(candidate) ? candidate.value.content : '';
      if (content === '' || Array.isArray(content)) return [];
      return [...tokenKeysOf(content, draw.first.madeBy), ...(typeof content === 'string' ? [content] : [])];
    });
  }

  /** The id under which the ledger has the candidate, which is stored now if it has none. */
  store(candidate: Candidate): string {
    candidate.id ??= this.setup.session.add(candidate.value);
    return candidate.id;
  }

  /** The hashes and certificates that the runs of `action` get become their draws' values. Any later run's do not. */
  async recording<Result>(action: () => Promise<Result>): Promise<Result> {
    this.#isRecording = true;
    return action().finally(() => {
      this.#isRecording = false;
    });
  }

  /** Whether a run already had all the chosen values. */
  async agreeWith({ calls }: SourceRun): Promise<boolean> {
    for (const call of calls) {
      const answer = await this.recall(call);
      if (answer === undefined && call.fresh !== undefined && followsArguments(call.nature)) this.remember(call);
      else if (!isSameAnswer(answer, call.value)) return false;
    }
    return true;
  }

  async recall(call: PendingCall): Promise<Answer | undefined> {
    const { draw, piece } = this.#calls.get(call.key) ?? this.#addLateDraw(call);
    if (!followsArguments(call.nature)) return answerAt(this.chosen(draw)?.value.content, piece);
    for (const candidate of this.candidates(draw)) {
      const fits = memo(this.#fits, candidate, () => new Map<string, Promise<boolean>>());
      if (await memo(fits, call.parameters, () => this.#fit(candidate, call, draw))) return this.#use(candidate, call);
    }
    // Helm may have made one for these very arguments in the first run.
    const made = [draw.calls, ...draw.echoes]
      .flat()
      .find(({ fresh, parameters }) => fresh && parameters === call.parameters);
    // A CA without its key cannot sign, so a certificate that the chart goes on to drop gets any value.
    const isDropped = call.nature === 'certificate' && lacksKey(call.args[4]) && this.#isHidden(draw);
    const value = made?.value ?? (isDropped ? draw.first.value : '');
    return value === '' ? undefined : this.#use(this.#addNew(draw, call, value), call);
  }

  remember(call: GeneratorCall): void {
    const { draw } = this.#calls.get(call.key) ?? this.#addLateDraw(call);
    if (followsArguments(call.nature)) this.#use(this.#addNew(draw, call, call.value), call);
    else this.#chosen.set(draw, this.#newCandidate(call, drawParameters(draw), call.value));
  }

  #register(draw: Draw): void {
    for (const calls of [draw.calls, ...draw.echoes])
      for (const [piece, { key }] of calls.entries())
        this.#calls.set(key, { draw, piece, isOriginal: calls === draw.calls });
  }

  /**
   * Adds a draw for a call that the trace did not have. A guard's other branch may sign the very certificate that has
   * been chosen already, so those are its first candidates.
   */
  #addLateDraw(call: PendingCall): { draw: Draw; piece: number } {
    const draw = newDraw([{ ...call, value: call.fresh ?? '' }]);
    this.lateDraws.push(draw);
    this.#register(draw);
    const alike = this.draws.filter(({ first }) => followsArguments(first.nature) && first.madeBy === call.madeBy);
    const chosen = alike.flatMap((each) => this.chosen(each) ?? []);
    this.#candidates.set(draw, [...chosen, ...this.finder.of(draw)]);
    if (!followsArguments(call.nature)) this.#choose(draw);
    return { draw, piece: 0 };
  }

  /** The draw's own candidates, and what a kept hash, shuffle or certificate was made from, the best first. */
  #candidatesOf(draw: Draw): Candidate[] {
    const makers = this.#makers.get(draw) ?? [];
    const asInput = makers.flatMap((maker) => {
      const isShuffle = maker.first.nature === 'shuffle';
      const kept = this.candidates(maker).filter(({ standing }) => isShuffle || standing !== 'proposed');
      return kept.slice(0, 1).flatMap((candidate) => this.finder.asInput(draw, maker, candidate));
    });
    // A new shuffle of the old characters would be no new password.
    const isOnlyShuffled = this.#isHidden(draw) && makers.some(({ first }) => first.nature === 'shuffle');
    const own = isOnlyShuffled ? [] : this.finder.of(draw);
    const isSeen = this.evidence.landingsOf(draw).some(({ field }) => field.rendered.holder !== undefined);
    const usable = own.filter(
      ({ slot, landing }) => !isSeen || slot?.presumed !== 'unseen' || !landing || landing.field.rendered.holder,
    );
    return ranked([...usable, ...asInput]);
  }

  #choose(draw: Draw): Candidate | undefined {
    const decision = chooseCandidate(this.candidates(draw));
    const fresh = draw.calls.flatMap((call) => call.fresh ?? []);
    const isStale = draw.inputs.some(({ calls }) => calls.some((call) => call.value !== call.fresh));
    if (decision.action !== 'draw') this.#chosen.set(draw, decision.candidate);
    else if (fresh.length < draw.calls.length || isStale) this.#chosen.delete(draw);
    else this.#chosen.set(draw, this.#newCandidate(draw.first, drawParameters(draw), contentOf(fresh)));
    return this.chosen(draw);
  }

  #addNew(draw: Draw, call: PendingCall, value: Answer): Candidate {
    const candidate = this.#newCandidate(call, [call.madeBy, call.parameters], value);
    this.#candidates.set(draw, [...this.candidates(draw), candidate]);
    this.#fits.set(candidate, new Map([[call.parameters, Promise.resolve(true)]]));
    return candidate;
  }

  #newCandidate(call: PendingCall, parameters: string[], content: StoredValue['content']): Candidate {
    const { session, context } = this.setup;
    const now = Date.now();
    const value: StoredValue = {
      madeBy: call.madeBy,
      parameters: session.fingerprint(...parameters),
      content,
      createdAt: new Date(now).toISOString(),
    };
    if (isFromReference(call)) value.revision = session.digest(context.application.revision ?? '');
    if (call.nature === 'certificate') {
      const validity = validityOf((content as Certificate).Cert);
      const next = 'Check the arguments of its certificate functions.';
      if (!validity) throw new PurserError('input', 'the chart made a certificate that cannot be read', next);
      value.expiresAt = new Date(now + Date.parse(validity.expiresAt) - Date.parse(validity.createdAt)).toISOString();
    }
    return { value, standing: 'proposed', isInSecret: false, isBare: false };
  }

  #use(candidate: Candidate, call: PendingCall): Answer {
    const { draw, isOriginal } = this.#calls.get(call.key) as { draw: Draw; isOriginal: boolean };
    if (isOriginal && (this.#isRecording || !this.chosen(draw))) this.#chosen.set(draw, candidate);
    else this.variants.set(call.key, { call, candidate });
    const content = candidate.value.content as Answer;
    if (call.nature !== 'hash') return withSomeKey(content);
    const answer = hashAnswer(call, content as string);
    if (candidate.id === undefined) candidate.value.content = answer;
    return answer;
  }

  /** Whether a stored or live hash, certificate or duration would do for the arguments of this call. */
  async #fit(candidate: Candidate, call: PendingCall, draw: Draw): Promise<boolean> {
    const { value, standing } = candidate;
    const isForCall = value.parameters === this.setup.session.fingerprint(call.madeBy, call.parameters);
    if (standing === 'proposed' && !isForCall) return false;
    if (call.nature === 'certificate') return this.#certificateFits(candidate, call, draw);
    if (isForCall || call.nature !== 'hash') return isForCall;
    // A password that the chart prints nowhere is of no use to anyone, so the hash is all there is to keep.
    const [password, ...others] = draw.inputs;
    const hidden = password && others.length === 0 && this.#isHidden(password) && this.chosen(password)?.value.content;
    const isOfHidden = typeof hidden === 'string' && writingsOf(hidden).includes(hiddenText(call));
    return isOfHidden || matchesHash(call, value.content as string);
  }

  #certificateFits({ value, slot }: Candidate, call: PendingCall, draw: Draw): boolean {
    const kinds = this.evidence.landingsOf(draw).map(({ kind }) => kind);
    const { Cert, Key } = value.content as Certificate;
    if (kinds.length > 0 && !kinds.includes('certificate')) return true;
    const request = requestOf(call);
    // Nobody has seen a signer or a key that the chart prints nowhere, so nobody can depend on it.
    for (const input of draw.inputs.filter((each) => this.#isHidden(each)))
      request[input.first.nature === 'key' ? 'key' : 'signer'] = undefined;
    // A CA that has been renewed with the same key is another signer all the same.
    const { values } = this.setup.session.ledger;
    const isOtherSigner = (id: string): boolean => {
      const signer = (values[id]?.content as Partial<Certificate> | undefined)?.Cert;
      if (signer === undefined || request.signer === undefined) return false;
      return tokensIn(signer)[0]?.text !== tokensIn(request.signer)[0]?.text;
    };
    if (reasonToReissue(value, request) || (value.parameters !== '' && slot?.inputs?.some(isOtherSigner))) return false;
    if (Key !== '') return true;
    return !kinds.includes('key') && !this.#keyLands(draw) && this.#signsNothingNew(Cert, draw);
  }

  /** A CA without its key can stay only as long as all that it has signed can. */
  #signsNothingNew(signer: string, draw: Draw): boolean {
    const leaves = (this.#makers.get(draw) ?? []).filter((leaf) => !this.#isHidden(leaf));
    return leaves.every((leaf) => {
      const request = { ...requestOf(leaf.first), signer, key: undefined };
      const needsKey = this.#keyLands(leaf) || this.evidence.landingsOf(leaf).some(({ kind }) => kind === 'key');
      const keys = leaf.inputs
        .filter(({ first }) => first.nature === 'key')
        .map((key) => this.chosen(key)?.value.content);
      return this.candidates(leaf).some(({ standing, value }) => {
        const { Cert, Key } = value.content as Certificate;
        const hasKey = this.#keyLands(leaf) ? keys.every((key) => isKeyOf(Cert, String(key))) : !needsKey || Key !== '';
        return standing !== 'proposed' && hasKey && !reasonToReissue(value, request);
      });
    });
  }

  #keyLands({ inputs }: Draw): boolean {
    return inputs.some((input) => input.first.nature === 'key' && !this.#isHidden(input));
  }

  /** Whether the draw lands in no field. */
  #isHidden(draw: Draw): boolean {
    return this.evidence.landingsOf(draw).length === 0;
  }
}
