// Repeats a render in one run of Helm, rewriting only the templates that draw.
import { groupBy } from '../../lib/memo.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { mapValues, type ValueMap } from '../../lib/yaml/value.ts';
import { type Answer, answersOf } from './draws.ts';
import { type ObjectName, objectId, parseFieldId } from './fields.ts';
import type { RenderPlan } from './ledger/format.ts';
import type { LedgerSession } from './ledger/session.ts';
import { isDue } from './ledger/slots.ts';
import type { LiveCluster } from './live.ts';
import { type ChartRun, type Runner, unlessRefused } from './runner.ts';
import type { Extent, RewrittenChart } from './template/chart.ts';

/** These change with every write, or by themselves. */
const BOOKKEEPING = /^\.(status|metadata\.(managedFields|resourceVersion|generation))\b/;

/** A fingerprint of the live objects that a render rests on. */
export async function fingerprintLive(
  names: readonly ObjectName[],
  live: LiveCluster,
  session: LedgerSession,
): Promise<string> {
  const observations = await Promise.all(names.map((name) => live.look(name)));
  const facts = observations.map((observed) =>
    observed.state === 'seen'
      ? [...observed.texts].filter(([key]) => !BOOKKEEPING.test(key))
      : observed.state === 'failed' && observed.error.code,
  );
  return session.fingerprint(JSON.stringify([names.length > 0 && (await live.name()), facts]));
}

/** What a repeat of `run` needs. Where every answer is known beforehand, they go into the chart, and no server is started. */
export function replayOf(
  run: ChartRun,
  chart: RewrittenChart,
  reads: readonly ObjectName[],
  needsServer: boolean,
): NonNullable<RenderPlan['replay']> {
  const used = [...run.calls.flatMap(({ origin }) => chart.sites.get(origin.site) ?? []), ...run.sorted];
  const needsTpl = used.some(({ file }) => !file);
  const sites = [...used, ...(needsTpl ? [...chart.sites.values()].filter(({ name }) => name === 'tpl') : [])];
  const bySite = [...groupBy(run.calls, ({ origin }) => origin.site).values()];
  const isConstant = bySite.every((calls) => new Set(calls.map(({ value }) => JSON.stringify(value))).size === 1);
  return {
    files: [...new Set(sites.flatMap(({ file }) => file?.path ?? []))],
    functions: [...new Set(sites.map(({ name }) => name))],
    needsServer: needsServer || !isConstant || needsTpl || run.lookups.hasSearched || run.lookups.othersAsked.size > 0,
    reads: [...reads],
  };
}

/** `stale`: the cluster has changed, or a certificate is due. `differs`: Helm printed something else. */
export async function replay(
  plan: RenderPlan,
  render: RenderPlan['renders'][number],
  newRunner: (extent: Extent) => Runner,
  live: LiveCluster,
  session: LedgerSession,
): Promise<ChartRun | 'stale' | 'differs'> {
  const values = plan.draws.map(({ value }) => session.ledger.values[value]);
  if (!plan.replay || values.some((value) => !value || isDue(value))) return 'stale';
  const { files, functions, needsServer, showsOwn, reads } = plan.replay;
  if ((await fingerprintLive(reads, live, session)) !== render.live) return 'stale';

  const answers = answersOf(plan, session);
  const bySite = Object.fromEntries(groupBy(plan.calls.keys(), (index) => plan.calls[index]?.[2]));
  const waiting = mapValues(bySite, (indexes: number[]) => indexes.map((index) => answers[index] as Answer));
  const recorded = needsServer ? undefined : mapValues(waiting, ([answer]) => answer ?? null);
  const runner = newRunner({ files, names: functions, recorded });
  const answerer = { recall: ({ origin }: { origin: { site: string } }) => waiting[origin.site]?.shift() };
  const show = async (name: ObjectName): Promise<ValueMap | undefined> => {
    const observed = await live.look(name);
    return (observed.state === 'seen' && observed.object) || secretOf(name, plan, session);
  };
  const run = await unlessRefused(
    runner.run(answerer, { own: new Set(plan.ownObjects), show: showsOwn ? show : undefined }),
  );
  return run && session.fingerprint(run.text) === render.output ? run : 'differs';
}

/** A guess at a Secret that is not live yet, which is enough for most guards. A wrong one only costs the repeat. */
function secretOf(name: ObjectName, plan: RenderPlan, { ledger }: LedgerSession): ValueMap | undefined {
  const data = plan.fields.flatMap(({ id, landings: [landing] }) => {
    const value = ledger.values[plan.draws[landing?.draws[0] ?? -1]?.value ?? ''];
    const field = parseFieldId(id);
    return value && objectId(field) === objectId(name) ? [[field.key, encodeBase64(String(value.content))]] : [];
  });
  return data.length > 0
    ? { apiVersion: 'v1', kind: 'Secret', metadata: { name: name.name }, data: Object.fromEntries(data) }
    : undefined;
}
