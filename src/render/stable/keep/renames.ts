// A Secret or a key with a new name is a new field. If one like it has just left the output, the user is told how to
// carry its value over. Purser does not do so by itself, since a user of a list may as well have been replaced.
import { describeField, parseFieldId } from '../fields.ts';
import type { Slot } from '../ledger/format.ts';
import { isRetired, mayHaveBeenDeployed } from '../ledger/slots.ts';
import type { Output } from '../output.ts';
import { commandFor, sourceOf, WITH_SAME_STATE } from './context.ts';
import { type GeneratedField, isTelling } from './draws.ts';
import type { Keeper } from './keeper.ts';
import { markDeployed, textOfSlot } from './observe.ts';

/** Each costs a look at the cluster. */
const MAX_OFFERS = 50;

export async function offerRenamed(keeper: Keeper, final: Output): Promise<void> {
  const { trace, evidence, choices, context } = keeper;
  const { ledger } = context.session;
  const isNew = (field: GeneratedField): boolean =>
    field.rendered.holder === 'Secret' &&
    evidence.in(field).liveText === undefined &&
    field.landings.every(({ draws }) => draws.every((draw) => choices.chosen(draw)?.standing === 'proposed'));
  const come = new Set(trace.fields.filter(isNew));
  if (come.size === 0) return;

  const present = new Set(trace.fields.map(({ id }) => id));
  const plans = ledger.plans.filter(({ chart, source }) => chart === context.chart && source === sourceOf(context));
  const earlier = new Set(plans.flatMap(({ fields }) => fields.map(({ id }) => id)));
  const gone = [...earlier].filter((id) => id.startsWith('Secret/') && !present.has(id) && !final.field(id));
  for (const id of gone.slice(0, MAX_OFFERS)) {
    const { key, name, namespace } = parseFieldId(id);
    const slots = (ledger.fields[id]?.slots ?? []).filter((slot) => !isRetired(slot, ledger) && !slot.isDormant);
    const calls = new Set(slots.map(({ owner }) => owner.source));
    const likeness = ({ rendered, landings }: GeneratedField): number =>
      Number(rendered.key === key) * 2 +
      Number(rendered.owner.name === name) +
      Number(landings.some((landing) => calls.has(evidence.of(landing).owner.source)));
    const [field] = [...come].filter((each) => likeness(each) > 0).sort((a, b) => likeness(b) - likeness(a));
    if (!field || slots.length === 0 || !(await isInUse(id, slots, keeper))) continue;

    come.delete(field);
    const from = `${namespace === field.rendered.owner.namespace ? '' : `${namespace}/`}${name}/${key}`;
    context.notify(
      `${describeField(field.id)} is new and gets a new value; if it is ${name}/${key} under a new name, ` +
        `carry that value over, ${WITH_SAME_STATE}: ${commandFor('restore', field.id, ledger)} --from ${from}`,
    );
  }
}

/** A proposal may have been synced since the last render that had this field, so the cluster is asked. */
async function isInUse(id: string, slots: readonly Slot[], { context, evidence }: Keeper): Promise<boolean> {
  const { key, ...name } = parseFieldId(id);
  const sight = await context.live.look({ ...name, apiVersion: 'v1' });
  const live = (sight.state === 'seen' && sight.texts.get(key)) || '';
  for (const slot of slots.filter(({ deployedAt }) => deployedAt === undefined)) {
    const text = textOfSlot(slot, context.session.ledger) ?? '';
    if (isTelling(text) && live.includes(text)) markDeployed(slot, evidence.cluster, context.session);
  }
  return live !== '' || slots.some(mayHaveBeenDeployed);
}
