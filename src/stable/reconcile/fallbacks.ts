import { Failures } from '../../errors/error.ts';
import { fieldId, objectId, secretFields } from '../fields.ts';
import { cannotAdopt } from '../live.ts';
import { type Run, unlessRefused } from '../runner.ts';
import { hiddenView, shownView } from '../view.ts';
import type { Reconciliation } from './context.ts';
import type { Target } from './influence.ts';

/**
 * A guard may keep a live password and fall back to a fixed default such as `changeme`. Hiding the live Secret would
 * then deploy that default, so the first render that sees the cluster stops instead.
 */
export async function refuseFixedFallbacks(
  base: Run,
  targets: readonly Target[],
  context: Reconciliation,
): Promise<void> {
  const { runner, live, rotated, owner, draws, isSupplied } = context;
  const generated = new Set(targets.map(({ id }) => id));
  const isDefault = (value: string): boolean =>
    value === '' || (!isSupplied(value) && runner.helm.files.some(({ content }) => content.includes(value)));
  const fixed = secretFields(base.output.manifests, runner.helm.namespace).filter(
    (field) =>
      base.lookups.ownAsked.includes(objectId(field.owner)) &&
      !generated.has(fieldId(field)) &&
      !rotated.includes(fieldId(field)) &&
      isDefault(field.value),
  );

  const own: Record<string, Record<string, string>> = {};
  for (const field of fixed) {
    const value = await live.valueOf(field);
    if (value !== undefined && value !== field.value)
      own[objectId(field.owner)] = { ...own[objectId(field.owner)], [field.key]: value };
  }
  if (Object.keys(own).length === 0) return;

  const view = new Map([...hiddenView(base.lookups.view.keys()), ...shownView(own, base.output)]);
  const guarded = await unlessRefused(runner.run(draws.varying([]), view));
  const failures = new Failures();
  for (const field of guarded ? secretFields(guarded.output.manifests, runner.helm.namespace) : []) {
    if (own[objectId(field.owner)]?.[field.key] !== field.value) continue;
    failures.add(
      cannotAdopt(
        fieldId(field),
        owner,
        'the chart keeps it only by looking it up, and otherwise writes a fixed default',
      ),
    );
  }
  failures.throwIfAny();
}
