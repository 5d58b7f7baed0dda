// What a chart sees when it looks up one of its own objects: what is live, with the values that Purser keeps and those
// that the user supplies in their places. It sees its Secrets even before they are deployed, since the first render
// must equal the second.
import type { Secret } from '../../../access/kubernetes/objects.ts';
import { encodeBase64 } from '../../../lib/yaml/text.ts';
import { mapAt, mapValues, type ValueMap } from '../../../lib/yaml/value.ts';
import type { GeneratedField } from '../draws.ts';
import { bytesOf, fieldId, fieldsOfObject, holdsData, type ObjectName, objectId, writeField } from '../fields.ts';
import type { Keeper } from '../keep/keeper.ts';
import { certificatesLeftToGuards } from '../keep/reissues.ts';
import { isLeftover, type LiveCluster } from '../live.ts';
import type { Output } from '../output.ts';
import type { SuppliedValues } from './supplied.ts';

export interface OwnObjectsSetup {
  /** The output of the run without the chart's own objects. */
  installed: Output;
  live: LiveCluster;
  supplied: SuppliedValues;
  isNewInstall: boolean;
  /** Absent if there is no state, and so the chart draws nothing. */
  keeper?: Keeper;
}

/** kubectl keeps a copy of the data there, which would undo what has been put in its place. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export class OwnObjects {
  /** The generated fields by their id in the output. */
  readonly generated: Map<string, GeneratedField>;
  /** Live texts that the chart moves into keys which are new, by the id of those. */
  readonly inherited = new Map<string, string>();
  /** The keys for which the chart has been shown the live text in place of its own. */
  readonly fromCluster = new Map<string, string>();
  readonly shownTexts = new Set<string>();
  /** Generated fields whose live text Purser does not keep by itself, and a guard may. */
  readonly #leftToGuards: Set<GeneratedField>;

  constructor(private readonly setup: OwnObjectsSetup) {
    const { keeper, supplied } = setup;
    this.generated = new Map([...(keeper?.applied ?? [])].map(([field, applied]) => [fieldId(applied), field]));
    const reworded = keeper?.trace.fields.filter((field) => differsOnlyAround(field, keeper, supplied)) ?? [];
    this.#leftToGuards = new Set(
      keeper ? [...keeper.doubts.keys(), ...certificatesLeftToGuards(keeper), ...reworded] : [],
    );
  }

  /** `written` is what the chart has last made of the object. `unknown` stands for any live text that cannot be read. */
  async show(name: ObjectName, written: Output, unknown?: string): Promise<ValueMap | undefined> {
    const { live, installed, isNewInstall } = this.setup;
    const id = objectId(name);
    const observed = await live.look(name);
    if (observed.state === 'failed' && !holdsData(name) && !isNewInstall)
      throw observed.error.at(`the chart's lookup of ${name.kind}`);
    const found = structuredClone(observed.object);
    for (const field of found ? fieldsOfObject(found, true) : []) {
      const kept = !field.holder && this.generated.has(`${id}/${field.key}`) && written.field(`${id}/${field.key}`);
      if (found && kept) writeField(found, field, kept.value);
    }
    if (!holdsData(name)) return found;

    const own = written.object(id) ?? installed.object(id);
    // A ConfigMap may be how the chart remembers whether it has been installed.
    const isMemory =
      name.kind === 'ConfigMap' && !fieldsOfObject(own ?? {}).some(({ key }) => this.generated.has(`${id}/${key}`));
    if (!found && observed.state !== 'failed' && (!own || isMemory)) return undefined;

    const texts = await this.dataOf(name, written, unknown);
    const merged = (part: 'labels' | 'annotations'): ValueMap => ({
      ...mapAt(own, 'metadata', part),
      ...found?.metadata?.[part],
    });
    const { [LAST_APPLIED]: _copy, ...annotations } = merged('annotations');
    const { stringData: _folded, ...rest } = own ?? {};
    return {
      ...found,
      ...rest,
      metadata: {
        ...found?.metadata,
        name: name.name,
        namespace: name.namespace,
        labels: merged('labels'),
        annotations,
      },
      data: name.kind === 'Secret' ? mapValues(texts, (text) => encodeBase64(bytesOf(text))) : texts,
    };
  }

  /**
   * The keys of one of the chart's Secrets or ConfigMaps, as it is to see them. A generated key shows the value that
   * Purser keeps, so that a rotation gets past the guard. Any other shows what is live, unless the user supplies its
   * value or has discarded the live one.
   */
  async dataOf(owner: ObjectName, written: Output, unknown?: string): Promise<Record<string, string>> {
    const { live, installed, keeper, supplied } = this.setup;
    const { state } = await live.look(owner);
    const data = await this.liveDataOf(owner);

    for (const { key, value, holder } of fieldsOfObject(installed.object(objectId(owner)) ?? {})) {
      if (!holder) continue;
      const id = fieldId({ owner, key });
      const generated = this.generated.get(id);
      const inCluster = state === 'failed' ? unknown : data.get(key);
      const liveText = generated ? keeper?.evidence.in(generated).liveText : inCluster;
      const isGivenUp = !generated && state === 'seen' && keeper?.setup.session.isDiscarded(id, liveText);
      const showsLive =
        liveText !== undefined &&
        (generated
          ? this.#leftToGuards.has(generated)
          : !isGivenUp && (holder === 'ConfigMap' || !supplied.beats(value, liveText)));
      if (showsLive && liveText !== value && unknown === undefined) this.fromCluster.set(id, liveText);
      data.set(key, this.inherited.get(id) ?? (showsLive ? liveText : (written.field(id)?.value ?? value)));
    }
    for (const text of data.values()) this.shownTexts.add(text);
    return Object.fromEntries(data);
  }

  /** The keys that a live Secret or ConfigMap has, apart from empty ones and what a sync without Purser has left. */
  async liveDataOf(owner: ObjectName): Promise<Map<string, string>> {
    const { object, texts } = await this.setup.live.look(owner);
    const keys = (object as Secret | undefined)?.data ?? {};
    return new Map([...texts].filter(([key, text]) => Object.hasOwn(keys, key) && !isLeftover(text)));
  }
}

/** Whether the live field has the same values in the same order, and only other text around them. */
function differsOnlyAround(field: GeneratedField, keeper: Keeper, supplied: SuppliedValues): boolean {
  const { evidence } = keeper;
  const { liveText, liveValues } = evidence.in(field);
  const text = keeper.applied.get(field)?.value;
  if (liveText === undefined || text === undefined || text === liveText || !evidence.isSeen(field)) return false;
  const own = field.landings.map((landing) => evidence.of(landing).live);
  const isInOrder = field.landings.every(
    (landing, index) =>
      own[index]?.text === keeper.textOf(landing) && (own[index]?.start ?? 0) >= (own[index - 1]?.start ?? 0),
  );
  const isList = field.landings.some((landing) => evidence.of(landing).owner.isInLoop);
  const paired = new Set(own);
  const hasAnyLeft = liveValues.some((value) => !paired.has(value) && (isList || value.slot));
  return isInOrder && !hasAnyLeft && !isLeftover(liveText) && !supplied.beats(text, liveText);
}
