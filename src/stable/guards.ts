// Lets a chart find its own objects, as it would under `helm upgrade`. It sees what is live, with the values that
// Purser keeps and those that the user supplies in their places. It sees its Secrets even before they are deployed,
// since the first render must equal the second.
import type { Manifest } from '../manifests/manifest.ts';
import { encodeBase64 } from '../yaml/text.ts';
import { mapAt, mapValues, type ValueMap } from '../yaml/value.ts';
import {
  bytesOf,
  describeField,
  fieldId,
  fieldsOfObject,
  holdsData,
  nameOf,
  type ObjectName,
  objectId,
  writeField,
} from './fields.ts';
import { pinInto } from './keep/apply.ts';
import { cannotCheck, cannotKeep, commandFor, WITH_SAME_STATE } from './keep/context.ts';
import { type GeneratedField, isTelling, type Oracle } from './keep/draws.ts';
import type { Keeper } from './keep/keeper.ts';
import { certificatesLeftToGuards } from './keep/misfits.ts';
import { isDiscarded } from './keep/observe.ts';
import { layersOf } from './keep/spans.ts';
import { tokenKeysOf } from './keep/tokens.ts';
import type { LedgerSession } from './ledger/session.ts';
import { isLeftover, type LiveCluster } from './live.ts';
import type { View } from './lookups.ts';
import { Output } from './output.ts';
import { type Run, type Runner, unlessRefused } from './runner.ts';
import type { Supplied } from './supplied.ts';

const MAX_ROUNDS = 4;
/** Stands for a live value that could not be read. */
const UNKNOWN = 'UnknownLiveValue';

export interface Guarding {
  runner: Runner;
  /** The run without the chart's own objects. */
  hidden: Run;
  view: View;
  /** Both are absent if there is no state, and so the chart draws nothing. */
  keeper?: Keeper;
  session?: LedgerSession;
  live: LiveCluster;
  supplied: Supplied;
  isNewInstall: boolean;
  notify: (text: string) => void;
}

export interface Guarded {
  output: Output;
  /** The last run. */
  run: Run;
  /** The texts in the chart's own Secrets that it was shown, and of those, the ones that only the cluster had. */
  shown: string[];
  fromCluster: string[];
}

export function applyGuards(guarding: Guarding): Promise<Guarded> {
  return new Guards(guarding).apply();
}

class Guards {
  /** The generated fields by their id in the output. */
  readonly #generated: Map<string, GeneratedField>;
  /** Generated fields whose live text Purser cannot keep, and a guard may. */
  readonly #offered: Set<GeneratedField>;
  /** The keys for which the chart was shown the live text in place of its own. */
  readonly #fromCluster = new Map<string, string>();
  readonly #shown = new Set<string>();
  /** The live texts that the chart moves into keys which are new. */
  readonly #inherited = new Map<string, string>();

  constructor(private readonly guarding: Guarding) {
    const { keeper } = guarding;
    this.#generated = new Map([...(keeper?.applied ?? [])].map(([field, applied]) => [fieldId(applied), field]));
    this.#offered = new Set(
      keeper
        ? [
            ...keeper.doubts.keys(),
            ...certificatesLeftToGuards(keeper),
            ...keeper.trace.fields.filter((field) => this.#differsOnlyAround(field, keeper)),
          ]
        : [],
    );
  }

  /** Whether the live field has the same values in the same order, and only other text around them. */
  #differsOnlyAround(field: GeneratedField, keeper: Keeper): boolean {
    const { liveText, liveValues } = keeper.evidence.in(field);
    const text = keeper.applied.get(field)?.value;
    if (liveText === undefined || text === undefined || text === liveText || !keeper.evidence.isSeen(field))
      return false;
    const own = field.landings.map((landing) => keeper.evidence.of(landing).live);
    const isInOrder = field.landings.every(
      (landing, index) =>
        own[index]?.text === keeper.textOf(landing) && (own[index]?.start ?? 0) >= (own[index - 1]?.start ?? 0),
    );
    const isListed = field.landings.some((landing) => keeper.evidence.of(landing).owner.isInLoop);
    const hasLeft = liveValues.some((value) => !own.includes(value) && (isListed || value.slot));
    return isInOrder && !hasLeft && !isLeftover(liveText) && !this.guarding.supplied.beats(text, liveText);
  }

  async apply(): Promise<Guarded> {
    const { hidden } = this.guarding;
    const { ownAsked, ownListed } = hidden.lookups;
    const objects = await Promise.all([...ownAsked.values()].map((name) => this.#show(name, hidden.output)));
    const isAnyListed = [...ownListed.values()].some((name) => !holdsData(name));
    const run = objects.some(Boolean) || isAnyListed ? await this.#settle() : hidden;
    await this.#refuseUnknown(run);
    const output = run === hidden ? hidden.output : await this.#withOwnObjects(run);
    this.#tellOfKept(output);
    return { output, run, shown: [...this.#shown], fromCluster: [...this.#fromCluster.values()] };
  }

  /** Shows the chart what it has written, until that stays as it is. */
  async #settle(): Promise<Run> {
    const { hidden } = this.guarding;
    await this.#findInherited();
    const first = await this.#run(hidden.output);
    if (!first) return this.#withoutGuards();
    let [run, before] = [first, hidden.output];
    for (let round = 1; ; round++) {
      const changing = await this.#changedKeys(run, before);
      if (changing.length === 0) return run;
      const next = round < MAX_ROUNDS ? await this.#run(run.output) : undefined;
      if (next) [run, before] = [next, run.output];
      else {
        // A guard that encodes its value once more each time would do so under Helm for ever.
        for (const id of changing) this.#reset(id, first.output);
        return first;
      }
    }
  }

  /**
   * An upgrade may rename a key, with a guard that falls back on the old one. That would never fire if the chart were
   * shown the new key, so it is first tried without the keys that are not live yet.
   */
  async #findInherited(): Promise<void> {
    const { hidden, live, runner, view, keeper } = this.guarding;
    const sights = new Map(
      await Promise.all([...hidden.lookups.ownAsked].map(async ([id, name]) => [id, await live.look(name)] as const)),
    );
    const liveTexts = [...sights.values()].flatMap((sight) =>
      sight.state === 'seen'
        ? [...sight.texts].flatMap(([key, text]) => (isDataKey(sight.object, key) && !isLeftover(text) ? text : []))
        : [],
    );
    const isNew = ([, field]: [string, GeneratedField]): boolean =>
      keeper?.evidence.in(field).liveText === undefined && field.landings.every((landing) => !keeper?.claimOn(landing));
    const added = new Set([...this.#generated].filter(isNew).map(([id]) => id));
    if (!keeper || liveTexts.length === 0 || added.size === 0) return;

    const show = async (name: ObjectName): Promise<ValueMap | undefined> => {
      const sight = await live.look(name);
      const object = sight.state === 'seen' && sight.object ? await this.#show(name, hidden.output) : undefined;
      const data = Object.entries(mapAt(object, 'data')).filter(([key]) => !added.has(fieldId({ owner: name, key })));
      return object && holdsData(name) ? { ...object, data: Object.fromEntries(data) } : object;
    };
    const run = await unlessRefused(runner.run(keeper.choices, { ...view, show }));
    for (const id of added) {
      const text = run?.output.field(id)?.value ?? '';
      const own = hidden.output.field(id)?.value ?? '';
      const isFrom = (old: string): boolean =>
        !own.includes(old) && (text === old || (isTelling(old) && text.includes(old)));
      if (liveTexts.some(isFrom)) this.#inherited.set(id, text);
    }
  }

  /** A chart that fails when it finds its Secret can still be installed, unless that would cost a live value. */
  #withoutGuards(): Run {
    const { hidden, session } = this.guarding;
    const [lost] = [...this.#fromCluster.keys()].filter((id) => id.startsWith('Secret/') && !this.#generated.has(id));
    if (lost && session) throw cannotKeep(lost, { reason: 'guard-fails' }, session.ledger);
    return hidden;
  }

  async #run(written: Output, unknown?: string): Promise<Run | undefined> {
    const { runner, view, keeper, hidden, supplied } = this.guarding;
    const oracle: Oracle = keeper?.choices ?? { recall: () => undefined };
    const run = await unlessRefused(
      runner.run(oracle, { ...view, show: (name) => this.#show(name, written, unknown) }),
    );
    if (!run) return undefined;
    if (keeper) pinInto(keeper, run.output);

    // The guard's other branch may draw anew, or prefer what it finds to what the user supplies.
    const chosen = new Set(keeper?.trace.draws.map((draw) => keeper.choices.chosen(draw)));
    const strange = (keeper?.choices.strangers ?? []).flatMap((draw) => {
      const candidate = keeper?.choices.chosen(draw);
      const content = candidate && !chosen.has(candidate) ? candidate.value.content : [];
      if (Array.isArray(content)) return [];
      return [
        ...tokenKeysOf(content, draw.first.madeBy),
        ...(typeof content === 'string' && content !== '' ? [content] : []),
      ];
    });
    for (const field of [...hidden.output.secretKeys, ...(keeper?.applied.values() ?? [])]) {
      const now = run.output.field(fieldId(field))?.value;
      if (now === undefined || now === field.value) continue;
      const isGenerated = this.#generated.has(fieldId(field));
      const isRedrawn = isGenerated && layersOf(now).some((layer) => strange.some((value) => layer.includes(value)));
      if (isRedrawn || (!isGenerated && supplied.isWhole(field.value) && supplied.beats(field.value, now)))
        this.#reset(fieldId(field), run.output);
    }
    return run;
  }

  #reset(id: string, output: Output): void {
    const [field, original] = [output.field(id), this.guarding.hidden.output.field(id)];
    if (field && original) output.write(field, original.value);
  }

  /** The keys that the chart would now be shown otherwise than in `run`, apart from plain copies of other values. */
  async #changedKeys(run: Run, before: Output): Promise<string[]> {
    const { keeper } = this.guarding;
    const texts = new Set([...(keeper?.filled.keys() ?? [])].map((landing) => keeper?.textOf(landing)));
    const isCopy = (id: string): boolean => {
      const field = this.#generated.get(id);
      return (field && keeper?.textsIn(field, run.output)?.every(({ text }) => texts.has(text))) === true;
    };
    const changed: string[] = [];
    for (const owner of [...run.lookups.ownAsked.values()].filter(holdsData)) {
      const [then, now] = [await this.#dataOf(owner, before), await this.#dataOf(owner, run.output)];
      changed.push(
        ...Object.keys(now)
          .filter((key) => then[key] !== now[key])
          .map((key) => fieldId({ owner, key })),
      );
    }
    return changed.filter((id) => !isCopy(id));
  }

  async #show(name: ObjectName, written: Output, unknown?: string): Promise<ValueMap | undefined> {
    const { live, isNewInstall, hidden } = this.guarding;
    const sight = await live.look(name);
    const object = sight.state === 'seen' ? sight.object : undefined;
    const id = objectId(name);
    if (!holdsData(name)) {
      if (sight.state === 'failed' && !isNewInstall) throw sight.error.at(`the chart's lookup of ${name.kind}`);
      const copy = structuredClone(object);
      for (const field of copy ? fieldsOfObject(copy, true) : []) {
        const own = this.#generated.has(`${id}/${field.key}`) && written.field(`${id}/${field.key}`);
        if (own) writeField(copy as ValueMap, field, own.value);
      }
      return copy;
    }

    const own = written.object(id) ?? hidden.output.object(id);
    const hasGenerated = (): boolean =>
      fieldsOfObject(own ?? {}).some(({ key }) => this.#generated.has(`${id}/${key}`));
    // A ConfigMap may be how the chart remembers whether it has been installed.
    if (!object && sight.state !== 'failed' && (!own || (name.kind === 'ConfigMap' && !hasGenerated())))
      return undefined;
    const texts = await this.#dataOf(name, written, unknown);
    const data = name.kind === 'Secret' ? mapValues(texts, (text) => encodeBase64(bytesOf(text))) : texts;
    const { stringData: _folded, ...rest } = own ?? {};
    const merged = (part: string): ValueMap => ({
      ...mapAt(own, 'metadata', part),
      ...mapAt(object, 'metadata', part),
    });
    // kubectl keeps a copy of the data there, which would undo what has been put in its place.
    const { 'kubectl.kubernetes.io/last-applied-configuration': _copy, ...annotations } = merged('annotations');
    for (const key of Object.keys(annotations)) {
      const field = [...this.#generated].find(
        ([, { rendered }]) => objectId(rendered.owner) === id && rendered.path.at(-1) === key && !rendered.holder,
      );
      if (field) annotations[key] = written.field(field[0])?.value ?? '';
    }
    const metadata = {
      ...mapAt(object, 'metadata'),
      name: name.name,
      namespace: name.namespace,
      labels: merged('labels'),
      annotations,
    };
    return { ...object, ...rest, apiVersion: 'v1', kind: name.kind, metadata, data };
  }

  /** The keys of one of the chart's Secrets or ConfigMaps, as it is to see them. */
  async #dataOf(owner: ObjectName, written: Output, unknown?: string): Promise<Record<string, string>> {
    const { live, hidden, keeper, session, supplied } = this.guarding;
    const sight = await live.look(owner);
    const liveKeys =
      sight.state === 'seen'
        ? [...sight.texts].filter(([key]) => !key.startsWith('.') || isDataKey(sight.object, key))
        : [];
    const data = new Map(liveKeys.filter(([, text]) => !isLeftover(text)));

    for (const { key, value, holder } of fieldsOfObject(hidden.output.object(objectId(owner)) ?? {})) {
      if (!holder) continue;
      const id = fieldId({ owner, key });
      const generated = this.#generated.get(id);
      const current = generated
        ? keeper?.evidence.in(generated).liveText
        : sight.state === 'failed'
          ? unknown
          : data.get(key);
      const isDiscardedKey = (): boolean =>
        session !== undefined && sight.state === 'seen' && isDiscarded(id, current, session);
      const isLive = generated
        ? this.#offered.has(generated)
        : !isDiscardedKey() && (holder === 'ConfigMap' || !supplied.beats(value, current ?? ''));
      const text =
        this.#inherited.get(id) ?? (isLive && current !== undefined ? current : (written.field(id)?.value ?? value));
      if (isLive && current !== undefined && current !== value && unknown === undefined)
        this.#fromCluster.set(id, current);
      data.set(key, text);
    }
    for (const text of data.values()) this.#shown.add(text);
    return Object.fromEntries(data);
  }

  /** Without the cluster, the chart can be served only if it makes no difference what its other keys hold there. */
  async #refuseUnknown(run: Run): Promise<void> {
    const { live, hidden, isNewInstall } = this.guarding;
    for (const name of isNewInstall ? [] : run.lookups.ownAsked.values()) {
      const sight = await live.look(name);
      if (sight.state !== 'failed') continue;
      const [known, other] = [
        await this.#dataOf(name, hidden.output),
        await this.#dataOf(name, hidden.output, UNKNOWN),
      ];
      if (JSON.stringify(known) === JSON.stringify(other)) continue;
      const [one, two] = await Promise.all([this.#run(hidden.output), this.#run(hidden.output, UNKNOWN)]);
      if (one?.text !== two?.text) throw cannotCheck(objectId(name), sight.error);
      return;
    }
  }

  /** An object stays in the output although the chart writes it only while it is absent. Argo CD would prune it. */
  async #withOwnObjects(run: Run): Promise<Output> {
    const { hidden } = this.guarding;
    const missing = hidden.output.missingIn(run.output);
    // A chart that finds its Secret may swap the objects of an install for those of an upgrade, and its checksums then
    // lack the Secret. A sync is both, so it gets the install, with what the guards have put into its data.
    const isOnlyData = [...run.lookups.ownAsked.values(), ...run.lookups.ownListed.values()].every(holdsData);
    const isInstall = missing.length > 0 && isOnlyData;
    const manifests: Manifest[] = [...(isInstall ? hidden : run).output.manifests];
    if (!isInstall)
      for (const manifest of missing) manifests.splice(hidden.output.manifests.indexOf(manifest), 0, manifest);
    const hasLostKeys = await this.#restoreKeys(run.output);
    const output = isInstall
      ? Output.ofHelm(hidden.text, run.output.namespace)
      : missing.length > 0 || hasLostKeys
        ? new Output(manifests, run.output.namespace)
        : run.output;
    for (const field of isInstall
      ? output.fieldsIn((manifest) => manifest.mayHold('Secret') || manifest.mayHold('ConfigMap'))
      : []) {
      const id = fieldId(field);
      const text = run.output.field(id)?.value ?? hidden.output.field(id)?.value;
      if (field.holder && text !== undefined) output.write(field, text);
    }
    if (isInstall && this.guarding.keeper) pinInto(this.guarding.keeper, output);

    // Under Helm such a Secret would stay as it is.
    for (const name of missing.flatMap(({ objects }) => objects.map((object) => nameOf(object, output.namespace)))) {
      const data =
        holdsData(name) && run.lookups.ownAsked.has(objectId(name)) ? await this.#dataOf(name, hidden.output) : {};
      for (const [key, text] of Object.entries(data)) {
        const field = output.field(fieldId({ owner: name, key }));
        if (field) output.write(field, text);
      }
    }
    const isAsHidden = ({ text }: Manifest, index: number): boolean =>
      text !== undefined && text.trimEnd() === hidden.output.manifests[index]?.text?.trimEnd();
    return output.manifests.length === hidden.output.manifests.length && output.manifests.every(isAsHidden)
      ? hidden.output
      : output;
  }

  /** The same goes for a key that the chart writes only while its Secret lacks it. Returns whether there was one. */
  async #restoreKeys(output: Output): Promise<boolean> {
    const { hidden } = this.guarding;
    const lost = hidden.output.secretKeys.filter(
      (field) => output.object(objectId(field.owner)) && !output.field(fieldId(field)),
    );
    for (const field of lost) {
      const secret = output.object(objectId(field.owner)) as ValueMap;
      const text = (await this.#dataOf(field.owner, hidden.output))[field.key] ?? field.value;
      secret.data = { ...mapAt(secret, 'data'), [field.key]: encodeBase64(bytesOf(text)) };
      output.manifests
        .find((manifest) => manifest.mayHold('Secret') && manifest.objects.includes(secret))
        ?.markEdited();
    }
    return lost.length > 0;
  }

  #tellOfKept(output: Output): void {
    const { hidden, session, notify } = this.guarding;
    for (const [id, text] of this.#fromCluster) {
      const isOverruled = id.startsWith('Secret/') && hidden.output.field(id)?.value !== '';
      if (!isOverruled || output.field(id)?.value !== text) continue;
      const way =
        session && !this.#generated.has(id)
          ? `; to replace it, supply a value or run, ${WITH_SAME_STATE}: ${commandFor('rotate', id, session.ledger)} --discard-live`
          : '';
      notify(`the chart keeps the live value of ${describeField(id)} in place of what it would write${way}`);
    }
  }
}

/** A key such as `.dockerconfigjson` starts like the path of another field. */
function isDataKey(object: ValueMap | undefined, key: string): boolean {
  return Object.hasOwn(mapAt(object, 'data'), key);
}
