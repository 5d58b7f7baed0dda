// Whether an answer from Argo CD's cache may be served. Everything that its render read is read again, as the project,
// and compared. Within `gateway.cacheSeconds` those reads come from memory.

import { lookUp } from '../../access/projects/lookup.ts';
import type { SessionPool } from '../../access/projects/pool.ts';
import type { StateStore } from '../../access/state/store.ts';
import type { ApplicationIdentity } from '../../argocd/identity.ts';
import { failuresOf } from '../../lib/errors/error.ts';
import { noCheckout } from '../../lib/files/repository.ts';
import { RenderContext } from '../../render/context.ts';
import type { OpenRecord } from '../../render/reads/recorder.ts';
import { isRecorded } from '../../render/reads/recorder.ts';
import { LedgerSession } from '../../render/stable/ledger/session.ts';
import type { RecentReads } from '../../render/store-reads.ts';
import { StoreReads } from '../../render/store-reads.ts';
import type { Basis } from '../plugin/basis.ts';
import { markOfAnswer, markOfFile, markOfLedger, markOfObject, NOT_READ } from '../plugin/basis.ts';
import type { ReadCache } from './cache.ts';

/**
 * - `fresh`: nothing has changed.
 * - `stale`: something has changed or is now denied, so the source must be rendered again.
 * - `unknown`: a store or a cluster does not answer, and all else is unchanged. The answer is served.
 */
export type Freshness = 'fresh' | 'stale' | 'unknown';

const NO_CHECKOUT = noCheckout();

export async function freshnessOf(
  basis: Basis,
  context: RenderContext,
  cache: ReadCache,
  record: () => Promise<OpenRecord>,
): Promise<Freshness> {
  if (basis.keyFiles.some(({ path, mark }) => markOfFile(path) !== mark)) return 'stale';
  const application = { ...context.application, options: { cluster: basis.destination?.option } };
  if (basis.destination) {
    // Argo CD's key has no cluster, and an Application can move to another between two calls.
    const name = await cache.sessions.as({ project: application.project }, (session) =>
      new RenderContext(session, application).destinationName(),
    );
    if (name !== basis.destination.name) return 'stale';
    application.cluster = name;
  }

  const compare = (isBypassed: boolean): Promise<Freshness> =>
    compareReads(basis, application, cache.sessions, cache.recentReads(context, record, isBypassed));
  // What is in memory may be older than the render.
  const first = await compare(false);
  const freshness = first === 'stale' ? await compare(true) : first;
  return freshness === 'fresh' && (await isAwaitedByWatch(basis, context, record)) ? 'stale' : freshness;
}

async function compareReads(
  basis: Basis,
  application: ApplicationIdentity,
  sessions: SessionPool,
  recent: RecentReads,
): Promise<Freshness> {
  const { project, name = '', cluster } = application;
  const lately = (key: unknown[], fetch: () => Promise<string>): Promise<string> =>
    basis.holdsProposal ? fetch() : recent({ store: '', key: JSON.stringify(key), isCounted: false }, fetch);

  const secrets = basis.secrets.map(({ store, address, mark }) =>
    compareMark(mark, () =>
      sessions.as({ project, store }, async (session) => {
        const reads = new StoreReads(new RenderContext(session, application), NO_CHECKOUT, { recent });
        const reference = { ...address, text: '', key: [], modifiers: [] };
        return markOfAnswer(await reads.open(store, reference).read(reference));
      }),
    ),
  );
  const lookups = basis.lookups.map(async ({ name: object, mark }): Promise<Freshness> => {
    const freshness = await compareMark(mark, () =>
      lately([cluster, object], () =>
        sessions.as({ project, cluster }, async (session) => {
          const client = await new RenderContext(session, application).client('destination');
          return markOfObject(object, await lookUp(client, session.settings, object));
        }),
      ),
    );
    // Only a render can tell whether a proposal may go out without a look at the cluster.
    return freshness === 'unknown' && basis.holdsProposal ? 'stale' : freshness;
  });
  const readLedger = async (state: StateStore): Promise<string> =>
    markOfLedger((await LedgerSession.load(state, { project: project ?? 'default', application: name })).ledger);
  const ledger =
    basis.ledger === undefined
      ? []
      : [compareMark(basis.ledger, () => lately(['ledger', name], () => sessions.state(readLedger)))];

  const all = await Promise.all([...secrets, ...lookups, ...ledger]);
  return (['stale', 'unknown'] as const).find((each) => all.includes(each)) ?? 'fresh';
}

async function compareMark(before: string, read: () => Promise<string>): Promise<Freshness> {
  try {
    return (await read()) === before ? 'fresh' : 'stale';
  } catch (error) {
    const isOutage = failuresOf(error).every(({ code }) => code === 'unavailable');
    return isOutage ? 'unknown' : before === NOT_READ ? 'fresh' : 'stale';
  }
}

/** `watch` learns what an application reads, and what a refresh has found, only from renders. */
async function isAwaitedByWatch(
  basis: Basis,
  context: RenderContext,
  record: () => Promise<OpenRecord>,
): Promise<boolean> {
  const hasWatchedReads = basis.secrets.length > 0 || basis.lookups.some(({ mark }) => mark !== NOT_READ);
  if (!isRecorded(context) || (!hasWatchedReads && basis.ledger === undefined)) return false;
  const now = (await record().catch(() => undefined))?.loaded.record;
  return now !== undefined && (now.epoch !== basis.epoch || (hasWatchedReads && Object.keys(now.reads).length === 0));
}
