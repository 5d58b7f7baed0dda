// Compares what a source renders before and after. It names fields, and never shows a value.
import { comparable, type Drift, driftBetween, identityOf } from '../applications/drift.ts';
import { covers } from '../applications/ignore-differences.ts';
import { renderSource, type Way } from '../applications/render.ts';
import type { Checkout } from '../applications/render-checkout.ts';
import { PurserError } from '../errors/error.ts';
import { describeObject } from '../manifests/manifest.ts';
import { formatPath, type ValueMap, valueAt } from '../yaml/value.ts';
import { refusal } from './refusal.ts';

export interface Version {
  application: ValueMap;
  source: ValueMap;
}

/** What differs as expected, as lines for the report. Throws if anything else does, or if there is no comparison. */
export async function verify(
  old: Version,
  migrated: Version,
  checkout: Checkout,
  oldWay: Omit<Way, 'as'>,
): Promise<string[]> {
  const render = async ({ application, source }: Version, way: Omit<Way, 'as'>): Promise<ValueMap[]> => {
    const rendering = await renderSource(application, source, checkout, { ...way, as: 'purser' });
    if ('objects' in rendering) return rendering.objects;
    throw new AggregateError(rendering.notChecked.map(source === old.source ? notChecked : doesNotRender));
  };
  const before = await render(old, oldWay);
  const after = await render(migrated, {});
  const differences = driftBetween(before, after);
  const count = `${before.length} ${before.length === 1 ? 'object' : 'objects'}`;
  if (differences.length === 0 && before.length === after.length) return [`verified: the same ${count}`];

  // This render comes last, so that a timestamp which has changed in between differs here too.
  const random = driftBetween(before, await render(old, oldWay));
  const others = differences.filter((difference) => !isAmong(random, difference));
  const checksums = others.filter(({ path }) => path.at(-2) === 'annotations');
  const late =
    checksums.length > 0 ? driftBetween(before, await render(migrated, { options: { resolve: 'after' } })) : [];
  const following = checksums.filter((difference) => !isAmong(late, difference));

  const unexpected = [
    ...others.filter((difference) => !following.includes(difference)).map((difference) => describe(difference, after)),
    ...newObjects(before, after, random).map((object) => `${describeObject(object)}: new`),
  ];
  if (unexpected.length > 0) {
    throw refusal(
      `the render would differ:${unexpected.map((line) => `\n    ${line}`).join('')}`,
      'Remove the cause. If the difference is wanted, run again without --verify.',
    );
  }
  const expected = differences.map((difference) => {
    const why = following.includes(difference)
      ? "now follows a secret's real value"
      : 'random at each render until now';
    return `  ${describeObject(difference.object)} ${formatPath(difference.path)}: *** (${why})`;
  });
  return [`verified: the same ${count}, but for`, ...expected];
}

export function notChecked({ message, location }: Pick<PurserError, 'message' | 'location'>): PurserError {
  const next = 'Run again without --verify, and look at `argocd app diff` before you sync.';
  return refusal(`not checked: ${message}`, next).at(...location);
}

function doesNotRender({ code, message, next, location }: PurserError): PurserError {
  return new PurserError(code, `Purser would not render it: ${message}`, next, location);
}

function isAmong(drift: readonly Drift[], { object, path }: Drift): boolean {
  return drift.some((each) => each.object === object && covers(each.path.map(String), path));
}

function describe({ object, path }: Drift, after: readonly ValueMap[]): string {
  const successor = after.find((other) => identityOf(other) === identityOf(object));
  if (!successor || formatPath(path) === 'metadata.name')
    return `${describeObject(object)}: gone, so it would be pruned`;
  const [from, to] = [object, successor].map((each) =>
    valueAt(comparable(each), ...path) === undefined ? 'absent' : '***',
  );
  return `${describeObject(object)} ${formatPath(path)}: ${from} -> ${to}`;
}

/** Those of `after` that `before` lacks, less one for each whose name is random. */
function newObjects(before: readonly ValueMap[], after: readonly ValueMap[], random: readonly Drift[]): ValueMap[] {
  const isWhole = ({ path }: Drift): boolean => formatPath(path) === 'metadata.name';
  const renamed = random.filter(isWhole).map(({ object }) => object.kind);
  return driftBetween(after, before)
    .filter(isWhole)
    .map(({ object }) => object)
    .filter(({ kind }) => !renamed.includes(kind) || renamed.splice(renamed.indexOf(kind), 1).length === 0);
}
