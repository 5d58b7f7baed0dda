import { PurserError } from '../../errors/error.ts';
import type { Tenant } from '../../tenancy/tenant.ts';
import type { Question } from '../calls.ts';
import { isTemplate } from '../chart.ts';
import { objectId, parseFieldId } from '../fields.ts';
import { freshTemplates } from '../fresh.ts';
import type { Plan, Release } from '../ledger/format.ts';
import type { LedgerSession } from '../ledger/session.ts';
import type { LiveCluster } from '../live.ts';
import type { Run, Runner } from '../runner.ts';
import { Draws } from './draws.ts';
import { reconcile } from './reconcile.ts';
import { survey } from './survey.ts';

export interface Anew {
  runner: Runner;
  live: LiveCluster;
  tenant: Tenant;
  releaseName: string;
  /** An error if there is no ledger to be had, which matters only if the chart draws. */
  session: LedgerSession | PurserError;
  release: Release | undefined;
  inputs: string;
  /** The values and flags that `inputs` covers. */
  supplied: readonly (string | Buffer)[];
  notify: (text: string) => void;
}

/** Renders without a plan, and leaves one in the ledger. */
export async function renderAnew(request: Anew): Promise<{ run: Run; plan?: Plan; release?: Release }> {
  const { runner, live, tenant, releaseName, session, inputs, supplied, notify } = request;
  const { files } = runner.helm;
  const fresh = freshTemplates(files, tenant.options.fresh ?? []);
  const release = request.release ?? { draws: {}, landings: {}, loose: {}, plans: [] };
  const fingerprint = (...parts: (string | Buffer)[]): string =>
    session instanceof PurserError ? parts.join() : session.fingerprint(...parts);

  const known = Object.keys(release.landings).filter((id) => /^(Secret|ConfigMap)\//.test(id));
  const guess = [...known.map((id) => objectId(parseFieldId(id))), ...Object.keys(release.plans[0]?.own ?? {})];
  const surveyed = await survey(runner, () => new Draws({}, fingerprint), guess, tenant.application.name ?? '');
  if (session instanceof PurserError) {
    if (surveyed.run.calls.length > 0) throw session;
    return { run: surveyed.run };
  }

  const isFresh = ({ file }: Question): boolean => file !== undefined && fresh.has(file);
  const looseKey = (call: Question): string =>
    fingerprint(call.lastingName, isFresh(call) ? (tenant.application.revision ?? inputs) : '');
  const { ledger } = session;
  const { run, plan, landings } = await reconcile(surveyed, inputs, {
    owner: ledger,
    runner,
    release,
    draws: new Draws({ ...release.draws }, fingerprint),
    live,
    rotated: ledger.rotated,
    templates: fingerprint(...files.filter(isTemplate).map(({ content }) => content)),
    values: fingerprint(...supplied),
    isSupplied: (text) => supplied.some((each) => each.includes(text) || each.includes(JSON.stringify(text))),
    fingerprint,
    fresh,
    isFresh,
    looseKey,
    notify,
  });
  ledger.releases = { ...ledger.releases, [releaseName]: release };
  ledger.rotated = ledger.rotated.filter((id) => !landings.includes(id));
  return { run, plan, release };
}
