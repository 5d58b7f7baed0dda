// A chart's render with no plan to repeat: the first one, or one after the chart, its values or the cluster have changed.
import { PurserError } from '../../lib/errors/error.ts';
import { type ChartFile, isTemplate } from './chart.ts';
import { describeField, objectId, parseFieldId } from './fields.ts';
import { freshTemplates } from './fresh.ts';
import { applyGuards, type Guarded, type Guarding } from './guards/guards.ts';
import { Supplied } from './guards/supplied.ts';
import { answersOf } from './keep/answers.ts';
import { apply } from './keep/apply.ts';
import type { Context } from './keep/context.ts';
import { type Call, type Draw, NO_HINTS, type Oracle } from './keep/draws.ts';
import { Keeper } from './keep/keeper.ts';
import { tellOfReissues } from './keep/misfits.ts';
import { keepTrialNames, namingDraws, settleNames } from './keep/names.ts';
import { hintsFrom, planOf, recognise, storePlan } from './keep/plans.ts';
import { unconfirmedSlots } from './keep/positions.ts';
import { record } from './keep/record.ts';
import { type Trace, trace } from './keep/trace.ts';
import { verify } from './keep/verify.ts';
import type { Plan } from './ledger/format.ts';
import { prune } from './ledger/prune.ts';
import type { LedgerSession } from './ledger/session.ts';
import type { LiveCluster } from './live.ts';
import type { Destination } from './lookups.ts';
import { fingerprintLive, replayOf } from './replay.ts';
import type { StableRequest } from './request.ts';
import { Complaint, type Run, type Runner, unlessRefused } from './runner.ts';
import { type Survey, survey } from './survey.ts';

export interface Reconciliation extends StableRequest {
  newRunner: (revisionOf: (file: ChartFile | undefined) => string | undefined) => Runner;
  live: LiveCluster;
  destination: Destination;
  /** An error if there is no ledger to be had, which matters only if the chart draws. */
  session: LedgerSession | PurserError;
  /** A fingerprint of the chart with its values. */
  fingerprint: string;
  /** A repeat without a server has been tried for this very render, and gave another output. */
  needsServer: boolean;
}

/** Each costs a look through the output. */
const PLANS_TRIED = 24;

export async function reconcile(request: Reconciliation): Promise<Guarded> {
  const { helm, render, releaseName, live, destination, session, notify } = request;
  const fresh = freshTemplates(helm.files, render.options.fresh ?? []);
  const revision = render.application.revision ?? request.fingerprint;
  const runner = request.newRunner((file) => (file && fresh.has(file) ? revision : undefined));
  const names = { application: render.application.name ?? '', release: releaseName };
  const supplied = new Supplied(request.supplied, helm.files);
  const guarding = { runner, live, supplied, notify, isNewInstall: render.options.newInstall === true };

  if (session instanceof PurserError) {
    const { run, view } = await survey(runner, () => NO_HINTS, { ...names, own: [], foreign: [] }, destination);
    if (run.calls.length > 0) throw session;
    const guarded = await applyGuards({ ...guarding, hidden: run, view });
    if (guarded.run.calls.length > 0) throw session;
    return guarded;
  }

  const chart = [helm.files[0]?.charts[0] || 'chart', ...(render.options.fresh ?? [])].join(' ');
  const templates = session.fingerprint(...helm.files.filter(isTemplate).map(({ content }) => content));
  const plans = plansFor(chart, templates, request.fingerprint, session);
  const foreign = new Set(plans.flatMap((plan) => plan.foreignObjects));
  const holders = Object.keys(session.ledger.fields).filter((id) => /^(Secret|ConfigMap)\//.test(id));
  const own = [
    ...plans.flatMap((plan) => plan.ownObjects),
    ...holders.map((id) => objectId(parseFieldId(id))).filter((id) => !foreign.has(id)),
  ];
  const surveyWith = (oracle: () => Oracle): Promise<Survey> =>
    survey(runner, oracle, { ...names, own, foreign }, destination);
  // The values of another render may not suit this chart.
  const surveyed = await surveyWith(() => hintsFrom(plans, session)).catch((error) =>
    error instanceof Complaint && Object.keys(session.ledger.values).length > 0
      ? surveyWith(() => NO_HINTS)
      : Promise.reject(error),
  );

  const context: Context = {
    session,
    live,
    render,
    notify,
    chart,
    release: releaseName,
    supplied: session.fingerprint(...request.inputs),
    isLookedUp: (name) => surveyed.run.lookups.ownAsked.has(objectId(name)),
  };
  const { base, traced } = await traceOf(surveyed, plans, runner, supplied, session);
  const lasting = withoutFresh(traced, fresh, notify);
  const keeper = await Keeper.open(lasting, base, context, namingDraws(lasting.fields));
  const { hidden, guarded } = await settle(keeper, base, { ...guarding, view: surveyed.view, session });
  await verify(keeper, guarded.output);
  tellOfReissues(keeper, guarded.output);
  await record(keeper, guarded.output);

  const plan: Plan = {
    chart,
    templates,
    ...planOf(keeper, hidden),
    ownObjects: [...surveyed.view.own],
    foreignObjects: [...surveyed.foreign],
    renders: [],
  };
  const answers = answersOf(plan, session);
  const isAnswered = (call: Call, index: number): boolean =>
    JSON.stringify(call.value) === JSON.stringify(answers[index]);
  const printed = printerOf(guarded, hidden);
  const showsOwn = printed !== hidden;
  const [last] = plans;
  const hasFailed =
    request.needsServer || (!last?.replay && last?.renders.some(({ inputs }) => inputs === request.fingerprint));
  // A repeat would confirm nothing.
  const isSettled = unconfirmedSlots(keeper.trace.fields, keeper.context).length === 0;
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
function printerOf({ output, run, fromCluster }: Guarded, hidden: Run): Run | undefined {
  if (output === hidden.output) return output.isAsWritten ? hidden : undefined;
  const isPrinted = output.manifests.every(
    (manifest, index) => manifest === run.output.manifests[index] && manifest.text !== undefined,
  );
  return isPrinted && run.output.isAsWritten && fromCluster.length === 0 ? run : undefined;
}

/** The plans of this chart, the likeliest first. */
function plansFor(chart: string, templates: string, inputs: string, { ledger }: LedgerSession): Plan[] {
  const rank = (plan: Plan): number =>
    plan.renders.some((each) => each.inputs === inputs) ? 0 : plan.templates === templates ? 1 : 2;
  return ledger.plans.filter((plan) => plan.chart === chart).sort((a, b) => rank(a) - rank(b));
}

async function traceOf(
  { run, view }: Survey,
  plans: readonly Plan[],
  runner: Runner,
  supplied: Supplied,
  session: LedgerSession,
): Promise<{ base: Run; traced: Trace }> {
  for (const plan of plans.slice(0, PLANS_TRIED)) {
    const traced = recognise(run, plan, session, supplied.isWhole);
    if (traced) return { base: run, traced };
  }
  // An adopted value may be anything, and so be hard to find in the output.
  const isOdd = ({ nature, value, fresh }: Call): boolean =>
    nature !== 'time' && typeof fresh === 'string' && value !== fresh && String(value).length !== fresh.length;
  const hasSigns = ({ nature, value, fresh }: Call): boolean =>
    (nature === 'text' || nature === 'shuffle') && /\W/.test(String(value)) && !/\W/.test(String(fresh));
  const unusual = new Set(run.calls.filter((call) => isOdd(call) || hasSigns(call)).map(({ key }) => key));
  const others = new Map(run.calls.map((call) => [call.key, call]));
  const base =
    unusual.size === 0
      ? run
      : await runner.run({ recall: ({ key }) => (unusual.has(key) ? undefined : others.get(key)?.value) }, view);
  if (base !== run) Object.assign(base, { lookups: run.lookups });
  return { base, traced: await trace(base, (oracle) => runner.run(oracle, view)) };
}

/** Runs the chart with its values, then with its own objects, and both again if that gives a Job another name. */
async function settle(
  keeper: Keeper,
  base: Run,
  guarding: Omit<Guarding, 'hidden' | 'keeper'>,
): Promise<{ hidden: Run; guarded: Guarded }> {
  const { runner, view } = guarding;
  keepTrialNames(keeper);
  for (let start: Run | undefined = base; ; start = undefined) {
    const hidden = await apply(keeper, start, (oracle, mayRefuse) =>
      mayRefuse ? unlessRefused(runner.run(oracle, view)) : runner.run(oracle, view),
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
