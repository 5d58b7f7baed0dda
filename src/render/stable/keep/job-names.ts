// An object that cannot be updated, such as a Job, needs a new name whenever anything else in it changes. So the random
// part of its name is a value that has been made for the rest of the object.

import { groupBy } from '../../../lib/memo.ts';
import { mapAt, mapStrings, type Path, scalars, type Value, valueAt } from '../../../lib/yaml/value.ts';
import { type Draw, type GeneratedField, isBare, isSecretKey, type Landing, layerOf } from '../draws.ts';
import { fieldsOfObject, NAME_KEY, type OutputField, objectId } from '../fields.ts';
import type { Output } from '../output.ts';
import { FORMS, replaceRanges } from '../text/spans.ts';
import type { Keeper } from './keeper.ts';

/** A new name costs these nothing, so they may share a Job's. */
const DISPOSABLE = /^(ConfigMap|ServiceAccount|(Cluster)?Role(Binding)?|NetworkPolicy)$/;

function isImmutable({ owner, object }: OutputField): boolean {
  return /^(Job|Pod)$/.test(owner.kind) || (object.immutable === true && /^(Secret|ConfigMap)$/.test(owner.kind));
}

/** The draws that name such objects, and nothing that would be lost with its name. */
export function namingDraws(fields: readonly GeneratedField[]): Map<Draw, Landing[]> {
  const everywhere = fields.flatMap((field) => field.landings);
  const isName = ({ field }: Landing): boolean => field.rendered.key === NAME_KEY;
  const mayChange = (landing: Landing): boolean =>
    isName(landing)
      ? isImmutable(landing.field.rendered) || DISPOSABLE.test(landing.field.rendered.owner.kind)
      : !(isSecretKey(landing.field) && isBare(landing));
  return new Map(
    [...groupBy(everywhere, ({ draws }) => draws)].flatMap(([draw, all]) => {
      const names = all.filter((landing) => isName(landing) && isImmutable(landing.field.rendered));
      return names.length > 0 && all.every(mayChange) ? [[draw, names]] : [];
    }),
  );
}

/** Until it is known what an object holds, the name that it got in the first run will do. That saves a run if it stays. */
export function keepTrialNames({ naming, assignment, setup }: Keeper): void {
  const { values, fields } = setup.session.ledger;
  for (const [draw, [landing]] of naming) {
    const ids = fields[landing?.field.id ?? '']?.slots.flatMap((slot) => slot.values);
    const content = String(draw.calls.map(({ value }) => value));
    const id = ids?.find((each) => String(values[each]?.content) === content && !values[each]?.isRetired);
    assignment.assign(draw, id);
  }
}

/** Gives each naming draw the value that goes with its objects in `final`. False if that is not the one it had there. */
export async function settleNames(keeper: Keeper, final: Output, isLastTry: boolean): Promise<boolean> {
  const { assignment, setup, finder, naming } = keeper;
  const { session } = setup;
  const { values, fields } = session.ledger;
  let isSettled = true;
  const taken = new Set<string>();
  // The Jobs of a loop differ in their ids only by a number, which shifts.
  const alike = groupBy(Object.keys(fields), (id) => id.replace(/~\d+(?=\/)/, ''));
  for (const [draw, landings] of naming) {
    const contents = landings.flatMap(({ field, draws }) => [
      String(draws.indexOf(draw)),
      contentWithoutNames(field, keeper, final),
    ]);
    const { first } = draw;
    const parameters = session.fingerprint(first.madeBy, first.parameters, first.origin.revision ?? '', ...contents);
    const had = assignment.chosen(draw);
    if (!isLastTry) {
      const own = landings[0]?.field.id ?? '';
      const slots = [...(alike.get(own.replace(/~\d+(?=\/)/, '')) ?? []), finder.callField(draw)].flatMap(
        (id) => fields[id]?.slots ?? [],
      );
      const stored = slots
        .flatMap((slot) => slot.values)
        .filter((id) => values[id]?.madeBy === draw.first.madeBy && !values[id]?.isRetired && !taken.has(id));
      // Format 1 of the ledger had one name for all contents. It goes with the first that the live object does not contradict.
      const unbound = stored.filter((id) => values[id]?.parameters === '');
      const legacy =
        unbound.length > 0 && (await differsFromLive(landings, unbound[0] as string, keeper, final)) ? [] : unbound;
      const id =
        stored.find((each) => values[each]?.parameters === parameters) ??
        legacy.find((each) => each === had?.id) ??
        legacy[0];
      if (id !== had?.id) assignment.assign(draw, id);
      if (id) taken.add(id);
    }
    const chosen = assignment.chosen(draw);
    if (chosen && (chosen.id === undefined || chosen.value.parameters === '')) chosen.value.parameters = parameters;
    isSettled &&= chosen === had;
  }
  return isSettled;
}

/** Whether an object that is live under the name in the value `id` has something else in it than the output's. */
async function differsFromLive(
  landings: readonly Landing[],
  id: string,
  keeper: Keeper,
  final: Output,
): Promise<boolean> {
  const { live, session } = keeper.setup;
  for (const landing of landings) {
    const owner = keeper.applied.get(landing.field)?.owner;
    const [own = '', form = 'plain'] = [keeper.textOf(landing), landing.forms?.[0]];
    const other = FORMS[form].write(String(session.ledger.values[id]?.content));
    const object = owner && (await live.look({ ...owner, name: owner.name.replace(own, () => other) })).object;
    const spec = mapStrings(mapAt(owner && final.object(objectId(owner)), 'spec'), (text) =>
      text.replaceAll(own, () => other),
    );
    // The API server adds defaults, and spells quantities its own way.
    const differs = ([path, value]: [Path, Value]): boolean =>
      Boolean(value) && !path.includes('resources') && String(valueAt(object, 'spec', ...path)) !== String(value);
    if (object && [...scalars(spec)].some(differs)) return true;
  }
  return false;
}

/** All of the object but the names that are being chosen. */
function contentWithoutNames(nameField: GeneratedField, keeper: Keeper, final: Output): string {
  const owner = keeper.applied.get(nameField)?.owner;
  const object = owner && final.object(objectId(owner));
  const masked = new Map<string, string>();
  for (const [field, applied] of keeper.applied) {
    if (!owner || objectId(applied.owner) !== objectId(owner)) continue;
    const ranges = keeper
      .textsIn(field, final)
      ?.filter((_, index) => field.landings[index]?.draws.some((draw) => keeper.naming.has(draw)));
    const layer = layerOf(field, keeper.fieldIn(field, final)?.value);
    const starred = replaceRanges(layer, ranges ?? [], () => '*');
    masked.set(applied.path.join(), starred);
  }
  return JSON.stringify(
    fieldsOfObject(object ?? {}, true).map(({ path, value }) => [path, masked.get(path.join()) ?? value]),
  );
}
