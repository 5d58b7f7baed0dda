// The `ignoreDifferences` that stable rendering makes unnecessary.

import type { Application } from '../../argocd/application.ts';
import { scalars, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import type { Checkout } from '../repository/checkout.ts';
import { comparable, type Drift, driftBetween } from '../repository/drift.ts';
import {
  covers,
  driftHiddenBy,
  type IgnoredField,
  type IgnoreRule,
  pathsMatching,
  rulesOf,
  selects,
} from '../repository/ignore-differences.ts';
import { type RenderOptions, renderApplication } from '../repository/render.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { type Edit, removalOf } from './edit.ts';
import { hasImpossibleKey, namesRandomValue } from './rules-by-name.ts';

export interface Judgement {
  edits: Edit[];
  notes: string[];
}

interface Sample {
  objects: ValueMap[];
  drift: Drift[];
}

/**
 * A field of a rule goes if all that it covers is drawn anew by native Helm, and holds still under Purser, or if it was
 * meant for such a value and misses it. `hasGlobalRules`: argocd-cm has rules too.
 */
export async function judgeRules(
  spec: YamlNode,
  migrated: Application,
  checkout: Checkout,
  hasGlobalRules: boolean,
): Promise<Judgement> {
  const native = await sample(migrated, checkout, 'native');
  const stable = typeof native === 'string' ? native : await sample(migrated, checkout, 'purser');
  if (typeof native === 'string' || typeof stable === 'string') return unjudged(`${stable}`);

  const namespace = spec.text('destination', 'namespace');
  const isCured = (rule: IgnoreRule, field: IgnoredField): boolean =>
    coversOnlyDrift(rule, field, native, namespace) && driftHiddenBy(rule, field, stable.drift, namespace).length === 0;
  const misses = (rule: IgnoreRule, field: IgnoredField): boolean =>
    hasImpossibleKey(field) || !native.objects.some((object) => selects(rule, object, namespace));
  const isSpare = (rule: IgnoreRule, field: IgnoredField): boolean =>
    isCured(rule, field) || (stable.drift.length === 0 && namesRandomValue(rule, field) && misses(rule, field));
  return drop(spec, isSpare, hasGlobalRules, {
    dropped: 'ignoreDifferences that only hid random values are dropped; pods with a checksum of them restart once',
    kept: 'ignoreDifferences that do not just hide random values are kept; `purser doctor --repo` examines them',
  });
}

/** For an Application that is not rendered, and whose sources are all charts that become stable. */
export function guessRules(spec: YamlNode, hasGlobalRules: boolean): Judgement {
  return drop(spec, namesRandomValue, hasGlobalRules, {
    dropped:
      'ignoreDifferences for passwords and checksums are dropped by their names alone. If such a password is set by hand or by an operator, the next sync overwrites it: use --repo or --keep-ignores',
    kept: 'ignoreDifferences for more than a password or a checksum are kept, as only a render can judge them',
  });
}

function drop(
  spec: YamlNode,
  isSpare: (rule: IgnoreRule, field: IgnoredField) => boolean,
  hasGlobalRules: boolean,
  say: { dropped: string; kept: string },
): Judgement {
  const rules = rulesOf(spec).map((rule) => {
    const spare = rule.fields.filter((field) => isSpare(rule, field));
    return { rule, spare, isWhole: spare.length > 0 && spare.length === rule.fields.length && !rule.hasManagers };
  });

  const places = rules.flatMap(({ rule, spare, isWhole }) =>
    isWhole ? [rule.place] : spare.map(({ place }) => place),
  );
  const kept = rules.filter(({ isWhole }) => !isWhole).length;
  const respect = spec
    .items('syncPolicy', 'syncOptions')
    .filter((option) => option.text() === 'RespectIgnoreDifferences=true');
  const dropsRespect = kept === 0 && !hasGlobalRules && respect.length > 0;
  const notes = [
    places.length > 0 && say.dropped,
    kept > 0 && say.kept,
    dropsRespect && 'RespectIgnoreDifferences is dropped with the last rule; put it back if rules in argocd-cm need it',
  ];
  return {
    edits: removalOf(dropsRespect ? [...places, ...respect] : places, spec),
    notes: notes.filter((note) => note !== false),
  };
}

export function unjudged(reason: string): Judgement {
  return { edits: [], notes: [`ignoreDifferences are kept, as they cannot be judged: ${reason}`] };
}

/** Two renders, or why there are none. */
async function sample(application: Application, checkout: Checkout, as: RenderOptions['as']): Promise<Sample | string> {
  const renders: ValueMap[][] = [];
  while (renders.length < 2) {
    const rendering = await renderApplication(application, checkout, { as });
    if ('notChecked' in rendering) return rendering.notChecked.map(({ message }) => message).join('; ');
    renders.push(rendering.objects);
  }
  const [objects = [], again = []] = renders;
  return { objects, drift: driftBetween(objects, again) };
}

/** A rule for all of a Secret's `data`, or for every Deployment, may also be there for what a controller changes. */
function coversOnlyDrift(
  rule: IgnoreRule,
  field: IgnoredField,
  { objects, drift }: Sample,
  namespace: string | undefined,
): boolean {
  const { pattern } = field;
  const hidden = driftHiddenBy(rule, field, drift, namespace);
  if (!pattern || hidden.length === 0) return false;
  return objects
    .filter((object) => selects(rule, object, namespace))
    .every((object) => {
      const paths = pathsMatching(object, pattern);
      const leaves = paths.flatMap((path) => [...scalars(valueAt(comparable(object), ...path) ?? null, path)]);
      const isDrift = ([leaf]: (typeof leaves)[number]): boolean =>
        hidden.some((each) => each.object === object && covers(each.path.map(String), leaf));
      // What the chart leaves out, the cluster may fill in, as it does a CA bundle. Argo CD minds no added key of these maps.
      const mayBeAbsent = pattern.at(-2) === 'annotations' || pattern.at(-2) === 'data';
      return (leaves.length > 0 || mayBeAbsent) && leaves.every(isDrift);
    });
}
