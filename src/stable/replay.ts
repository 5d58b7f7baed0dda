import type { Oracle } from './calls.ts';
import type { Plan, Release, Result } from './ledger/format.ts';
import { isDue } from './ledger/results.ts';
import { Complaint, type Run, type Runner } from './runner.ts';
import { hiddenView, shownView } from './view.ts';

/** Repeats the render that `plan` describes. Undefined if that gives anything but the planned output. */
export async function replay(
  plan: Plan,
  release: Release,
  runner: Runner,
  fingerprint: (text: string) => string,
): Promise<Run | undefined> {
  const resultOf = (name = ''): Result | undefined => {
    const [draw = '', input] = name.split('/');
    return release.draws[draw]?.results.find((result) => result.input === input);
  };
  if (plan.results.map(resultOf).some((result) => !result || isDue(result))) return undefined;

  const oracleOf = (answers: Plan['answers']): Oracle => {
    const waiting = structuredClone(answers);
    return { recall: ({ site }) => resultOf(waiting[site.id]?.shift())?.value, remember: () => undefined };
  };
  const hidden = hiddenView(Object.keys(plan.own));
  try {
    const first = plan.firstAnswers && (await runner.run(oracleOf(plan.firstAnswers), hidden));
    const run = await runner.run(
      oracleOf(plan.answers),
      plan.view === 'nothing' ? hidden : shownView(plan.own, first?.output),
    );
    return fingerprint(run.output.text) === plan.output ? run : undefined;
  } catch (error) {
    if (error instanceof Complaint) return undefined;
    throw error;
  }
}
