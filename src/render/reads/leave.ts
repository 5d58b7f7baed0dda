import { type Owner, type StateStore, stateError } from '../../access/state/store.ts';
import { PurserError } from '../../lib/errors/error.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import type { RenderContext } from '../context.ts';
import type { Ledger } from '../stable/ledger/format.ts';
import type { ReadLog } from '../store-reads.ts';
import { Marks } from './marks.ts';
import { mergeReport, type Report } from './merge.ts';
import { type LoadedRecord, loadRecord, saveRecord } from './records.ts';
import { sightingsOf } from './sightings.ts';

const MAX_ATTEMPTS = 20;

export type Ending = { manifests: readonly Manifest[]; ledger: Ledger | undefined } | { error: unknown };

/** Which of an application's sources was rendered, and by whom. */
export interface Origin {
  /** The source with its parameters, in any form. */
  source: string | Buffer;
  revision: string;
  /** Argo CD caches the output. */
  isCached: boolean;
  /** For a caller that has read the record already. */
  opened?: Opened;
}

export interface Opened {
  withState: <Result>(action: (state: StateStore) => Promise<Result>) => Promise<Result>;
  marks: Marks;
  loaded: LoadedRecord;
}

/** Leaves the record of what a render has read. It is written only if that changes it. */
export async function leaveRecord(
  context: RenderContext,
  log: ReadLog,
  ending: Ending,
  origin = pluginOrigin(context),
): Promise<void> {
  const owner = { project: context.session.project, application: context.application.name ?? '' };
  const { withState, marks, loaded: first } = origin.opened ?? (await open(context, owner));
  const isRendered = 'manifests' in ending;
  const report: Report = {
    sightings: await sightingsOf(log, isRendered ? ending.ledger : undefined, context, marks),
    // Keyed, since a parameter or a variable may hold a secret, as under `purser exec`.
    source: marks.of(origin.source).slice(0, 12),
    revision: origin.revision,
    isCached: origin.isCached,
    outcome: isRendered ? 'rendered' : outcomeOf(ending.error),
    output:
      isRendered && log.lookups.length > 0
        ? marks.of(ending.manifests.map(({ text, root }) => text ?? root))
        : undefined,
  };

  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const loaded = attempt === 0 ? first : await withState((state) => loadRecord(state, owner));
    const before = JSON.stringify(loaded.record);
    mergeReport(loaded.record, report, new Date().toISOString());
    if (JSON.stringify(loaded.record) === before || (await withState((state) => saveRecord(state, loaded)))) return;
  }
  throw stateError('other renders kept changing it', 'Render again.');
}

async function open(context: RenderContext, owner: Owner): Promise<Opened> {
  const state = await context.session.state();
  const marks = await Marks.open(state);
  return { withState: (action) => action(state), marks, loaded: await loadRecord(state, owner) };
}

function pluginOrigin({ env, application }: RenderContext): Origin {
  const variables = Object.entries(env).filter(([name]) =>
    /^ARGOCD_(ENV_|APP_(NAMESPACE|PARAMETERS|SOURCE_(PATH|REPO_URL))$)/.test(name),
  );
  return { source: JSON.stringify(variables.sort()), revision: application.revision ?? '', isCached: true };
}

function outcomeOf(error: unknown): Report['outcome'] {
  const codesOf = (each: unknown): string[] =>
    each instanceof AggregateError ? each.errors.flatMap(codesOf) : [each instanceof PurserError ? each.code : ''];
  const codes = codesOf(error);
  if (codes.some((code) => ['unavailable', 'denied', 'state', 'identity'].includes(code))) return 'interrupted';
  return codes.every((code) => code === 'absent') ? 'missing' : 'failed';
}
