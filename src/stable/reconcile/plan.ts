// Writes down how to repeat a render at the least cost.
import { memo } from '../../async/memo.ts';
import type { Call } from '../calls.ts';
import type { Plan } from '../ledger/format.ts';
import { replay } from '../replay.ts';
import type { Run } from '../runner.ts';
import { followsInput } from '../template/functions.ts';
import type { Reconciliation } from './context.ts';
import type { Final } from './guards.ts';
import type { Kept } from './keep.ts';

export async function planOf(
  inputs: string,
  { base, pins }: Kept,
  { run, view, own }: Final,
  context: Reconciliation,
): Promise<Plan> {
  const { draws, runner, fingerprint, release } = context;
  const nameOf = (call: Call): string => {
    const { draw, input } = draws.refer(call);
    return `${draw}/${input}`;
  };
  const answersOf = ({ calls }: Run): Plan['answers'] => {
    const answers = new Map<string, string[]>();
    for (const call of calls) memo(answers, call.site.id, () => []).push(nameOf(call));
    return Object.fromEntries(answers);
  };

  const replayed = view === 'whole' ? [base, run] : [run];
  const used = replayed.flatMap(({ calls, sorted }) => [...calls.map(({ site }) => site), ...sorted]);
  const needsTpl = used.some(({ file }) => !file);
  const sites = [...used, ...(needsTpl ? [...runner.chart.sites.values()].filter(({ name }) => name === 'tpl') : [])];
  const results = [...base.calls, ...run.calls].map((call) =>
    followsInput(call.nature) ? nameOf(call) : `${draws.refer(call).draw}/`,
  );
  const plan: Plan = {
    inputs,
    output: fingerprint(run.output.text),
    files: [...new Set(sites.flatMap(({ file }) => file?.path ?? []))],
    names: [...new Set(sites.map(({ name }) => name))],
    needsServer: true,
    answers: answersOf(run),
    results: [...new Set(results)],
    own,
    view,
    ...(view === 'whole' && { firstAnswers: answersOf(base) }),
    pins: pins.map(({ target }) => target.id),
  };

  // Where every answer is known beforehand, it can be written into the chart, which saves a third of the time.
  const isConstant = Object.values(plan.answers).every((names) => new Set(names).size === 1);
  if (!isConstant || needsTpl || view === 'whole' || run.lookups.hasReadDestination) return plan;
  const lookups =
    view === 'nothing' ? { files: [], names: [] } : { files: runner.chart.filesThatLookUp, names: ['lookup'] };
  const serverless = {
    ...plan,
    files: [...new Set([...plan.files, ...lookups.files])],
    names: [...plan.names, ...lookups.names],
    needsServer: false,
  };
  const isUnchanged = run.calls.length === 0 && view === 'nothing';
  return isUnchanged || (await replay(serverless, release, (extent) => runner.with(extent), fingerprint))
    ? serverless
    : plan;
}
