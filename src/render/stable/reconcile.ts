// A chart's render with no plan to repeat: the first one, or one after the chart, its values or the cluster have changed.
import { PurserError } from '../../lib/errors/error.ts';
import { type ChartFile, isTemplate } from './chart.ts';
import type { KeeperSetup } from './draws.ts';
import { ALL_FRESH, type Answerer, answersOf, type Draw, type GeneratorCall } from './draws.ts';
import { describeField, objectId, parseFieldId } from './fields.ts';
import { freshTemplates } from './fresh.ts';
import { applyGuards, type GuardedOutput, type GuardSetup } from './guards/guards.ts';
import { type InstallRun, runAsInstall } from './guards/install.ts';
import { SuppliedValues } from './guards/supplied.ts';
import { applyValues } from './keep/apply.ts';
import { keepTrialNames, namingDraws, settleNames } from './keep/job-names.ts';
import { Keeper } from './keep/keeper.ts';
import { unconfirmedSlots } from './keep/pairing.ts';
import { hintsFrom, newPlan, recognise, storePlan } from './keep/plans.ts';
import { recordOutput } from './keep/record.ts';
import { notifyOfReissues } from './keep/reissues.ts';
import { type Trace, trace } from './keep/trace.ts';
import { verifyOutput } from './keep/verify.ts';
import type { RenderPlan } from './ledger/format.ts';
import { prune } from './ledger/prune.ts';
import type { LedgerSession } from './ledger/session.ts';
import type { LiveCluster } from './live.ts';
import type { VisibleCluster } from './lookups.ts';
import type { StableRequest } from './render.ts';
import { fingerprintLive, replayOf } from './replay.ts';
import { type ChartRun, Complaint, type Runner, unlessRefused } from './runner.ts';

export interface Reconciliation extends StableRequest {
  newRunner: (revisionOf: (file: ChartFile | undefined) => string | undefined) => Runner;
  live: LiveCluster;
  destination: VisibleCluster;
  /** An error if there is no ledger to be had, which matters only if the chart draws. */
  session: LedgerSession | PurserError;
  /** A fingerprint of the chart with its values. */
  fingerprint: string;
  /** A repeat without a server has been tried for this very render, and gave another output. */
  needsServer: boolean;
}

/** Each costs a look through the output. */
const PLANS_TRIED = 24;

export async function reconcile(request: Reconciliation): Promise<GuardedOutput> {
  const { helm, render: context, releaseName, live, destination, session, notify } = request;
  const fresh = freshTemplates(helm.files, context.options.fresh ?? []);
  const revision = context.application.revision ?? request.fingerprint;
  const runner = request.newRunner((file) => (file && fresh.has(file) ? revision : undefined));
  const names = { application: context.application.name ?? '', release: releaseName };
  const supplied = new SuppliedValues(request.supplied, helm.files);
  const guarding = { runner, live, supplied, notify, isNewInstall: context.options.newInstall === true };

  if (session instanceof PurserError) {
    const { run, view } = await runAsInstall(runner, () => ALL_FRESH, { ...names, own: [], foreign: [] }, destination);
    if (run.calls.length > 0) throw session;
    const guarded = await applyGuards({ ...guarding, hidden: run, view });
    if (guarded.run.calls.length > 0) throw session;
    return guarded;
  }

  const chart = [helm.files[0]?.charts[0] || 'chart', ...(context.options.fresh ?? [])].join(' ');
  const templates = session.fingerprint(...helm.files.filter(isTemplate).map(({ content }) => content));
  const plans = plansFor(chart, templates, request.fingerprint, session);
  const foreign = new Set(plans.flatMap((plan) => plan.foreignObjects));
  const holders = Object.keys(session.ledger.fields).filter((id) => /^(Secret|ConfigMap)\//.test(id));
  const own = [
    ...plans.flatMap((plan) => plan.ownObjects),
    ...holders.map((id) => objectId(parseFieldId(id))).filter((id) => !foreign.has(id)),
  ];
  const installWith = (answerer: () => Answerer): Promise<InstallRun> =>
    runAsInstall(runner, answerer, { ...names, own, foreign }, destination);
  // The values of another render may not suit this chart.
  const install = await installWith(() => hintsFrom(plans, session)).catch((error) =>
    error instanceof Complaint && Object.keys(session.ledger.values).length > 0
      ? installWith(() => ALL_FRESH)
      : Promise.reject(error),
  );

  const setup: KeeperSetup = {
    session,
    live,
    context,
    notify,
    chart,
    release: releaseName,
    supplied: session.fingerprint(...request.inputs),
    isLookedUp: (name) => install.run.lookups.ownAsked.has(objectId(name)),
  };
  const { base, traced } = await traceOf(install, plans, runner, supplied, session);
  const lasting = withoutFresh(traced, fresh, notify);
  const keeper = await Keeper.open(lasting, base, setup, namingDraws(lasting.fields));
  const { hidden, guarded } = await settle(keeper, base, { ...guarding, view: install.view, session });
  await verifyOutput(keeper, guarded.output);
  notifyOfReissues(keeper, guarded.output);
  await recordOutput(keeper, guarded.output);

  const plan: RenderPlan = {
    chart,
    templates,
    ...newPlan(keeper, hidden),
    ownObjects: [...install.view.own],
    foreignObjects: [...install.foreign],
    renders: [],
  };
  const answers = answersOf(plan, session);
  const isAnswered = (call: GeneratorCall, index: number): boolean =>
    JSON.stringify(call.value) === JSON.stringify(answers[index]);
  const printed = printerOf(guarded, hidden);
  const showsOwn = printed !== hidden;
  const [last] = plans;
  const hasFailed =
    request.needsServer || (!last?.replay && last?.renders.some(({ inputs }) => inputs === request.fingerprint));
  // A repeat would confirm nothing.
  const isSettled = unconfirmedSlots(keeper.trace.fields, keeper.setup).length === 0;
  if (printed && isSettled && hidden.calls.every(isAnswered) && !(showsOwn && hasFailed))
    plan.replay = {
      ...replayOf(printed, runner.chart, live.looked, request.needsServer || showsOwn),
      showsOwn: showsOwn || undefined,
    };
  const liveState = plan.replay ? await fingerprintLive(plan.replay.reads, live, session) : '';
  plan.renders = [{ inputs: request.fingerprint, live: liveState, output: session.fingerprint(printed?.text ?? '') }];
  prune(session.ledger, storePlan(plan, session));
  return guarded;
}

/** The run that printed the output just as it is, if there is one and a repeat would have nothing to tell. */
function printerOf({ output, run, fromCluster }: GuardedOutput, hidden: ChartRun): ChartRun | undefined {
  if (output === hidden.output) return output.isAsWritten ? hidden : undefined;
  const isPrinted = output.manifests.every(
    (manifest, index) => manifest === run.output.manifests[index] && manifest.text !== undefined,
  );
  return isPrinted && run.output.isAsWritten && fromCluster.length === 0 ? run : undefined;
}

/** The plans of this chart, the likeliest first. */
function plansFor(chart: string, templates: string, inputs: string, { ledger }: LedgerSession): RenderPlan[] {
  const rank = (plan: RenderPlan): number =>
    plan.renders.some((each) => each.inputs === inputs) ? 0 : plan.templates === templates ? 1 : 2;
  return ledger.plans.filter((plan) => plan.chart === chart).sort((a, b) => rank(a) - rank(b));
}

async function traceOf(
  { run, view }: InstallRun,
  plans: readonly RenderPlan[],
  runner: Runner,
  supplied: SuppliedValues,
  session: LedgerSession,
): Promise<{ base: ChartRun; traced: Trace }> {
  for (const plan of plans.slice(0, PLANS_TRIED)) {
    const traced = recognise(run, plan, session, supplied.isWhole);
    if (traced) return { base: run, traced };
  }
  // An adopted value may be anything, and so be hard to find in the output.
  const isOdd = ({ nature, value, fresh }: GeneratorCall): boolean =>
    nature !== 'time' && typeof fresh === 'string' && value !== fresh && String(value).length !== fresh.length;
  const hasSigns = ({ nature, value, fresh }: GeneratorCall): boolean =>
    (nature === 'text' || nature === 'shuffle') && /\W/.test(String(value)) && !/\W/.test(String(fresh));
  const unusual = new Set(run.calls.filter((call) => isOdd(call) || hasSigns(call)).map(({ key }) => key));
  const others = new Map(run.calls.map((call) => [call.key, call]));
  const base =
    unusual.size === 0
      ? run
      : await runner.run({ recall: ({ key }) => (unusual.has(key) ? undefined : others.get(key)?.value) }, view);
  if (base !== run) Object.assign(base, { lookups: run.lookups });
  return { base, traced: await trace(base, (answerer) => runner.run(answerer, view)) };
}

/** Runs the chart with its values, then with its own objects, and both again if that gives a Job another name. */
async function settle(
  keeper: Keeper,
  base: ChartRun,
  guarding: Omit<GuardSetup, 'hidden' | 'keeper'>,
): Promise<{ hidden: ChartRun; guarded: GuardedOutput }> {
  const { runner, view } = guarding;
  keepTrialNames(keeper);
  for (let start: ChartRun | undefined = base; ; start = undefined) {
    const hidden = await applyValues(keeper, start, (answerer, mayRefuse) =>
      mayRefuse ? unlessRefused(runner.run(answerer, view)) : runner.run(answerer, view),
    );
    const guarded = await applyGuards({ ...guarding, hidden, keeper });
    if (await settleNames(keeper, guarded.output, start === undefined)) return { hidden, guarded };
  }
}

/** Leaves out the draws that follow the revision. One that another template's Secret also holds is a password, and stays. */
function withoutFresh({ draws, fields }: Trace, fresh: ReadonlySet<ChartFile>, notify: (text: string) => void): Trace {
  if (fresh.size === 0) return { draws, fields };
  const drawsIn = (some: Trace['fields']): Draw[] =>
    some.flatMap(({ landings }) => landings.flatMap((landing) => landing.draws));
  const isFromFresh = (origin: string): boolean => [...fresh].some(({ name }) => origin.endsWith(`/${name}`));
  const secrets = fields.filter(({ rendered }) => rendered.holder === 'Secret');
  const held = new Set([
    ...drawsIn(secrets.filter(({ rendered }) => !isFromFresh(rendered.manifest.origin))),
    ...namingDraws(fields).keys(),
  ]);
  const lasts = (draw: Draw): boolean => held.has(draw) || draw.first.origin.revision === undefined;
  for (const field of secrets.filter((each) => !drawsIn([each]).every(lasts)))
    notify(`${describeField(field.id)} changes with every revision, since its template is fresh`);
  for (const field of fields) field.landings = field.landings.filter((landing) => landing.draws.every(lasts));
  return { draws, fields: fields.filter(({ landings }) => landings.length > 0) };
}
