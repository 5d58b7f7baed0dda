import { randomBytes, randomInt } from 'node:crypto';
import { memo } from '../../async/memo.ts';
import type { Drawn, Oracle, Question } from '../calls.ts';
import type { Draw } from '../ledger/format.ts';
import { isDue, newResult } from '../ledger/results.ts';
import { followsInput } from '../template/functions.ts';
import type { Unit } from './units.ts';

export type Fingerprint = (...parts: (string | Buffer)[]) => string;

/** Only Helm can make another value of these that a chart could still use. */
const HAS_STRUCTURE = new Set(['genPrivateKey', 'encryptAES']);
const IS_DURATION = new Set(['ago', 'durationRound']);
/** So far that a date changes in every part. */
const TIME_SHIFT_MS = (((399 * 24 + 1) * 60 + 1) * 60 + 1) * 1001;

/** Which draw answers which call, while that is being worked out. A call that is bound to none gets a new one. */
export class Draws implements Oracle {
  readonly #bindings = new Map<string, { draw: string; input: string }>();
  readonly #newIds = new Set<string>();
  readonly #trialValues = new Map<string, Drawn>();
  readonly #now = new Date();

  constructor(
    /** A copy of the ledger's draws, which grows. */
    readonly all: Record<string, Draw>,
    private readonly fingerprint: Fingerprint,
    /** The draw that the ledger has for an unbound call. */
    public fallback: (call: Question) => string | undefined = () => undefined,
  ) {}

  recall(call: Question): Drawn | undefined {
    const { draw, input } = this.refer(call);
    const result = this.all[draw]?.results.find((each) => each.input === input);
    if (result && !isDue(result)) return result.value;
    if (call.nature !== 'time') return undefined;
    this.remember(call, this.#now.toISOString());
    return this.#now.toISOString();
  }

  remember(call: Question, value: Drawn): void {
    const { draw, input } = this.refer(call);
    const results = this.all[draw]?.results.filter((each) => each.input !== input) ?? [];
    this.all[draw] = { function: call.site.name, results: [newResult(input, value), ...results] };
  }

  /** The draw, and the result within it, that `call` gets. */
  refer(call: Question): { draw: string; input: string } {
    const { draw, input } = memo(this.#bindings, call.key, () => ({
      draw: this.fallback(call) ?? this.#newId(),
      input: '',
    }));
    return { draw, input: followsInput(call.nature) ? this.fingerprint(call.site.name, call.args) : input };
  }

  drawOf(unit: Unit): string {
    return this.refer(unit.first).draw;
  }

  isNew(unit: Unit): boolean {
    return this.#newIds.has(this.drawOf(unit));
  }

  /** Lets a live value replace the unit's draw, as if that had only just been made. */
  markNew(unit: Unit): void {
    this.#newIds.add(this.drawOf(unit));
  }

  /** Gives `unit` the values of `draw`. Without one, its own values are gathered into one new draw. */
  bind(unit: Unit, draw?: string): void {
    const id = draw ?? this.#newId();
    for (const [index, call] of unit.calls.entries()) {
      this.#bindings.set(call.key, { draw: id, input: index === 0 ? '' : String(index) });
      if (draw === undefined) this.remember(call, call.value);
    }
  }

  /** Moves every call of one draw to another. */
  redirect(from: string, to: string): void {
    for (const binding of this.#bindings.values()) if (binding.draw === from) binding.draw = to;
  }

  /** Has `call`, and every call that shares its draw, give `value`. The old draw stays as it is. Returns the new one. */
  override(call: Question, value: Drawn): string {
    const id = this.#newId();
    this.redirect(this.refer(call).draw, id);
    this.remember(call, value);
    return id;
  }

  /** An oracle under which `units`, and what follows from them, come out differently. It leaves no trace here. */
  varying(units: Iterable<Unit>): Oracle {
    const varied = new Set([...units].flatMap(({ calls }) => calls.map((call) => this.refer(call).draw)));
    const isVaried = (call: Question): boolean => this.#bindings.has(call.key) && varied.has(this.refer(call).draw);
    const trialKey = (call: Question): string => `${call.key} ${call.args} ${isVaried(call)}`;
    return {
      recall: (call) => {
        const bound = this.#bindings.has(call.key) ? this.refer(call) : undefined;
        const known = bound && this.all[bound.draw]?.results.find(({ input }) => input === bound.input)?.value;
        if (known !== undefined && !isVaried(call)) return known;
        if (call.nature === 'time') return new Date(this.#now.getTime() + TIME_SHIFT_MS).toISOString();
        if (known === undefined || typeof known === 'object' || HAS_STRUCTURE.has(call.site.name)) {
          return this.#trialValues.get(trialKey(call));
        }
        return memo(this.#trialValues, trialKey(call), () =>
          call.nature === 'number' ? nextInRange(known, call.bounds) : vary(known, IS_DURATION.has(call.site.name)),
        );
      },
      remember: (call, value) => void this.#trialValues.set(trialKey(call), value),
    };
  }

  #newId(): string {
    const id = randomBytes(6).toString('hex');
    this.#newIds.add(id);
    return id;
  }
}

/** A chart may use the number as an index, so it must stay below the upper bound. */
function nextInRange(value: string, bounds: readonly string[]): string {
  const [low = 0n, high = 0n] = bounds.map(BigInt);
  return String(BigInt(value) + 1n < high ? BigInt(value) + 1n : low);
}

/** A value of the same shape that differs in every digit, and unless `keepsLetters` in every letter. */
function vary(value: string, keepsLetters: boolean): Drawn {
  const alphabets = ['0123456789', 'abcdef', 'ghijklmnopqrstuvwxyz', 'ABCDEFGHIJKLMNOPQRSTUVWXYZ'];
  const varied = value.replace(keepsLetters ? /\d/g : /[a-z\d]/gi, (character) => {
    const alphabet = alphabets.find((each) => each.includes(character)) as string;
    return alphabet.charAt((alphabet.indexOf(character) + randomInt(1, alphabet.length)) % alphabet.length);
  });
  return varied === value ? 'x'.repeat(varied.length) : varied;
}
