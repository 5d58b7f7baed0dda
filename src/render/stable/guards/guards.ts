// Lets a chart find its own objects, as it would under `helm upgrade`, until its output stops changing.
import { mapAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { describeField, fieldId, holdsData, type ObjectName, objectId } from '../fields.ts';
import { pinInto } from '../keep/apply.ts';
import { cannotCheck, cannotKeep, commandFor, WITH_SAME_STATE } from '../keep/context.ts';
import { isTelling, NO_HINTS } from '../keep/draws.ts';
import { layersOf } from '../keep/spans.ts';
import type { View } from '../lookups.ts';
import type { Output } from '../output.ts';
import { type Run, type Runner, unlessRefused } from '../runner.ts';
import { withLeftOut } from './left-out.ts';
import { OwnObjects, type Sources } from './own-objects.ts';

const MAX_ROUNDS = 4;
/** Stands for a live value that could not be read. */
const UNKNOWN = 'UnknownLiveValue';

export interface Guarding extends Omit<Sources, 'installed'> {
  runner: Runner;
  /** The run without the chart's own objects, and the view that it had. */
  hidden: Run;
  view: View;
  notify: (text: string) => void;
}

export interface Guarded {
  output: Output;
  /** The last run. */
  run: Run;
  /** The texts in its own objects that the chart was shown, and of those, the ones that only the cluster had. */
  shown: string[];
  fromCluster: string[];
}

export function applyGuards(guarding: Guarding): Promise<Guarded> {
  return new Guards(guarding).apply();
}

class Guards {
  readonly #own: OwnObjects;
  readonly #installed: Output;

  constructor(private readonly guarding: Guarding) {
    this.#installed = guarding.hidden.output;
    this.#own = new OwnObjects({ ...guarding, installed: this.#installed });
  }

  async apply(): Promise<Guarded> {
    const { hidden } = this.guarding;
    const { ownAsked, ownListed } = hidden.lookups;
    const objects = await Promise.all([...ownAsked.values()].map((name) => this.#own.show(name, this.#installed)));
    const seesAny = objects.some(Boolean) || [...ownListed.values()].some((name) => !holdsData(name));
    const run = seesAny ? await this.#settle() : hidden;
    await this.#refuseUnknown(run);
    const output = run === hidden ? hidden.output : await withLeftOut(hidden, run, this.#own);
    this.#tellOfKept(output);
    return { output, run, shown: [...this.#own.shownTexts], fromCluster: [...this.#own.fromCluster.values()] };
  }

  async #settle(): Promise<Run> {
    await this.#findInherited();
    const first = await this.#run(this.#installed);
    if (!first) return this.#withoutGuards();
    let [run, before] = [first, this.#installed];
    for (let round = 1; ; round++) {
      const changing = await this.#changedKeys(run, before);
      if (changing.length === 0) return run;
      const next = round < MAX_ROUNDS ? await this.#run(run.output) : undefined;
      if (!next) {
        // A guard that encodes its value once more each time would do so under Helm for ever.
        for (const id of changing) this.#reset(id, first.output);
        return first;
      }
      [run, before] = [next, run.output];
    }
  }

  #runShowing(show: View['show']): Promise<Run | undefined> {
    const { runner, view, keeper } = this.guarding;
    return unlessRefused(runner.run(keeper?.choices ?? NO_HINTS, { ...view, show }));
  }

  async #run(written: Output, unknown?: string): Promise<Run | undefined> {
    const { keeper, supplied } = this.guarding;
    const run = await this.#runShowing((name) => this.#own.show(name, written, unknown));
    if (!run) return undefined;
    if (keeper) pinInto(keeper, run.output);

    // The guard's other branch may draw anew, or prefer what it finds to what the user supplies.
    const redrawn = keeper?.choices.textsOfStrangers() ?? [];
    for (const field of [...this.#installed.secretKeys, ...(keeper?.applied.values() ?? [])]) {
      const id = fieldId(field);
      const now = run.output.field(id)?.value;
      if (now === undefined || now === field.value) continue;
      const isOverruled = this.#own.generated.has(id)
        ? layersOf(now).some((layer) => redrawn.some((text) => layer.includes(text)))
        : supplied.isWhole(field.value) && supplied.beats(field.value, now);
      if (isOverruled) this.#reset(id, run.output);
    }
    return run;
  }

  #reset(id: string, output: Output): void {
    const [field, original] = [output.field(id), this.#installed.field(id)];
    if (field && original) output.write(field, original.value);
  }

  /**
   * An upgrade may rename a key, with a guard that falls back on the old one. That would never fire if the chart were
   * shown the new key, so it is first tried without the keys that are not live yet.
   */
  async #findInherited(): Promise<void> {
    const { hidden, keeper } = this.guarding;
    const asked = [...hidden.lookups.ownAsked.values()].filter(holdsData);
    const liveTexts = (await Promise.all(asked.map((name) => this.#own.liveDataOf(name)))).flatMap((data) => [
      ...data.values(),
    ]);
    const added = new Set<string>();
    for (const [id, field] of this.#own.generated)
      if (keeper?.evidence.in(field).liveText === undefined && !field.landings.some((each) => keeper?.claimOn(each)))
        added.add(id);
    if (liveTexts.length === 0 || added.size === 0) return;

    const run = await this.#runShowing(async (owner: ObjectName): Promise<ValueMap | undefined> => {
      const object = await this.#own.show(owner, this.#installed);
      if (!holdsData(owner)) return object;
      const data = Object.entries(mapAt(object, 'data')).filter(([key]) => !added.has(fieldId({ owner, key })));
      return (await this.#own.liveDataOf(owner)).size > 0 ? { ...object, data: Object.fromEntries(data) } : undefined;
    });
    for (const id of added) {
      const [text = '', drawn = ''] = [run?.output.field(id)?.value, this.#installed.field(id)?.value];
      const isFrom = (old: string): boolean =>
        !drawn.includes(old) && (text === old || (isTelling(old) && text.includes(old)));
      if (liveTexts.some(isFrom)) this.#own.inherited.set(id, text);
    }
  }

  /** A chart that fails when it finds its Secret can still be installed, unless that would cost a live value. */
  #withoutGuards(): Run {
    const { hidden, session } = this.guarding;
    const lost = [...this.#own.fromCluster.keys()].find(
      (id) => id.startsWith('Secret/') && !this.#own.generated.has(id),
    );
    if (lost && session) throw cannotKeep(lost, { reason: 'guard-fails' }, session.ledger);
    return hidden;
  }

  /** The keys that the chart would now be shown otherwise than in `run`, apart from plain copies of other values. */
  async #changedKeys(run: Run, before: Output): Promise<string[]> {
    const { keeper } = this.guarding;
    const texts = new Set([...(keeper?.filled.keys() ?? [])].map((landing) => keeper?.textOf(landing)));
    const isCopy = (id: string): boolean => {
      const field = this.#own.generated.get(id);
      return (field && keeper?.textsIn(field, run.output)?.every(({ text }) => texts.has(text))) === true;
    };
    const changed: string[] = [];
    for (const owner of [...run.lookups.ownAsked.values()].filter(holdsData)) {
      const [then, now] = [await this.#own.dataOf(owner, before), await this.#own.dataOf(owner, run.output)];
      for (const key of Object.keys(now)) if (then[key] !== now[key]) changed.push(fieldId({ owner, key }));
    }
    return changed.filter((id) => !isCopy(id));
  }

  /** Without the cluster, the chart can be served only if it makes no difference what its other keys hold there. */
  async #refuseUnknown(run: Run): Promise<void> {
    const { live, isNewInstall } = this.guarding;
    for (const name of isNewInstall ? [] : run.lookups.ownAsked.values()) {
      const sight = await live.look(name);
      if (
        sight.state !== 'failed' ||
        !Object.values(await this.#own.dataOf(name, this.#installed, UNKNOWN)).includes(UNKNOWN)
      )
        continue;
      const [without, withUnknown] = await Promise.all([
        this.#run(this.#installed),
        this.#run(this.#installed, UNKNOWN),
      ]);
      if (without?.text !== withUnknown?.text) throw cannotCheck(objectId(name), sight.error);
      return;
    }
  }

  #tellOfKept(output: Output): void {
    const { session, notify } = this.guarding;
    for (const [id, text] of this.#own.fromCluster) {
      const isFilledIn = this.#installed.field(id)?.value === '';
      if (!id.startsWith('Secret/') || isFilledIn || output.field(id)?.value !== text) continue;
      const command =
        session && !this.#own.generated.has(id) && `${commandFor('rotate', id, session.ledger)} --discard-live`;
      const way = command ? `; to replace it, supply a value or run, ${WITH_SAME_STATE}: ${command}` : '';
      notify(`the chart keeps the live value of ${describeField(id)} in place of what it would write${way}`);
    }
  }
}
