import { mapValues, type Value } from '../yaml/value.ts';
import type { Oracle } from './calls.ts';
import type { Plan, Release, Result } from './ledger/format.ts';
import { isDue } from './ledger/results.ts';
import type { View } from './lookups.ts';
import type { Output } from './output.ts';
import { type Run, type Runner, unlessRefused } from './runner.ts';
import type { Extent } from './template/chart.ts';
import { hiddenView, shownView } from './view.ts';

export function resultOf({ draws }: Pick<Release, 'draws'>, name = ''): Result | undefined {
  const [draw = '', input] = name.split('/');
  return draws[draw]?.results.find((result) => result.input === input);
}

/** Repeats the render that `plan` describes. Undefined if that gives anything but the planned output. */
export async function replay(
  plan: Plan,
  release: Release,
  newRunner: (extent: Extent) => Runner,
  fingerprint: (text: string) => string,
): Promise<Run | undefined> {
  if (plan.results.map((name) => resultOf(release, name)).some((result) => !result || isDue(result))) return undefined;

  const oracleOf = (answers: Plan['answers']): Oracle => {
    const waiting = mapValues(answers, (names) => names.values());
    return {
      recall: ({ site }) => resultOf(release, waiting[site.id]?.next().value)?.value,
      remember: () => undefined,
    };
  };
  const hidden = hiddenView(Object.keys(plan.own));
  const viewAfter = (first?: Output): View => (plan.view === 'nothing' ? hidden : shownView(plan.own, first));
  const recorded = (): Record<string, Value> => ({
    ...mapValues(plan.answers, ([name]) => resultOf(release, name)?.value ?? null),
    ...Object.fromEntries([...viewAfter()].map(([id, object]) => [id, object ?? {}])),
  });

  const runner = newRunner({
    files: plan.files,
    names: plan.names,
    recorded: plan.needsServer ? undefined : recorded(),
  });
  const first = plan.firstAnswers && (await unlessRefused(runner.run(oracleOf(plan.firstAnswers), hidden)));
  const run = await unlessRefused(runner.run(oracleOf(plan.answers), viewAfter(first?.output)));
  return run && fingerprint(run.output.text) === plan.output ? run : undefined;
}
