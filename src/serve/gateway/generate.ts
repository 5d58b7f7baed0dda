import type { Settings } from '../../access/settings/schema.ts';
import type { ApplicationIdentity } from '../../argocd/identity.ts';
import { REQUEST, RESPONSE } from '../../argocd/protocol.ts';
import { noCheckout } from '../../lib/files/repository.ts';
import { memo } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import { RenderContext } from '../../render/context.ts';
import type { Pass } from '../../render/pass.ts';
import { render } from '../../render/pipeline.ts';
import { StoreReads } from '../../render/store-reads.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import type { Call } from '../grpc/call.ts';
import { Message } from '../grpc/message.ts';
import { type Attempt, renderSource } from './attempt.ts';
import type { ReadCache } from './cache.ts';
import { GitFiles } from './git-files.ts';
import type { Exchange } from './handover/exchange.ts';
import type { Opener } from './handover/opener.ts';
import { renderWithPlugin } from './handover/plugin.ts';
import type { Records } from './records.ts';
import { takeOptions } from './request/options.ts';
import { type ManifestFilter, writeResponse } from './response/manifests.ts';
import { resolveManifests } from './response/resolve.ts';
import type { SentSources } from './sent-sources.ts';
import { StoreClock } from './store-clock.ts';

/** What outlives a call. */
export interface Shared {
  settings: Settings;
  env: Environment;
  cache: ReadCache;
  records: Records;
  sent: SentSources;
  filter: ManifestFilter;
  opener: Opener;
}

type Forward = (request: Message) => Promise<Message>;

const NO_CHECKOUT = noCheckout();
/** A store that hangs holds up one of the application controller's few workers, so the wait is short. */
const DEFAULT_STORE_SECONDS = 15;

export async function generate(request: Message, forward: Forward, call: Call, shared: Shared): Promise<Message> {
  const application = applicationOf(request, call);
  Object.assign(call.facts, {
    project: application.project,
    application: application.name,
    caller: application.caller,
  });
  const written = request.message(REQUEST.source) ?? Message.EMPTY;
  const { source, options } = takeOptions(written);
  const clock = new StoreClock(call);
  const context = RenderContext.open(shared.settings, { ...application, options }, shared.env, clock.signal);
  const storeSeconds = context.settings.timeoutSeconds ?? DEFAULT_STORE_SECONDS;
  const exchange: Exchange = {
    call,
    request,
    context,
    forward,
    withState: (action) => clock.run(storeSeconds, action),
  };
  const fromPlugin = await renderWithPlugin(source, exchange, shared);
  if (fromPlugin) return fromPlugin;

  const files = new GitFiles(call, request);
  const record = shared.records.of(context);
  const reads = new StoreReads(context, NO_CHECKOUT, {
    readFile: (path) => files.read(path),
    recent: shared.cache.forCall(context, request.flag(REQUEST.noCache), record),
  });

  // The pipeline renders again when it generates a value. Stand-ins do not change, so one answer serves.
  const responses = new Map<string, Promise<Message>>();
  const send = (changed: Message): Promise<Message> =>
    memo(responses, changed === written ? '' : changed.toBytes().toString('latin1'), async () => {
      clock.stop();
      const response = await forward(changed === written ? request : request.with(REQUEST.source, changed));
      files.commit = response.text(RESPONSE.revision);
      clock.start(storeSeconds);
      return response;
    });

  const attempts = new Map<Manifest[], Attempt>();
  const produce = async (pass: Pass): Promise<Manifest[]> => {
    const attempt = await renderSource(source, send, shared.filter, pass);
    const { manifests, standIns, response } = attempt;
    await resolveManifests(manifests, standIns, response.text(RESPONSE.sourceType) === 'Helm', pass);
    attempts.set(manifests, attempt);
    return manifests;
  };
  clock.start(storeSeconds);
  const { manifests, notices } = await render({
    source: { type: 'external', produce },
    context,
    repository: NO_CHECKOUT,
    reads,
    origin: async () => ({
      source: written.toBytes(),
      revision: files.commit ?? '',
      isCached: false,
      opened: await record.open(),
    }),
  });

  // Not always the latest: that may have been a trial, with values that were never stored.
  const { source: sent, response, selection, standIns } = attempts.get(manifests) as Attempt;
  if (notices.length > 0) call.facts.notices = notices;
  if (sent !== written) shared.sent.remember(application, written, sent);
  const resolved = writeResponse(response, selection, standIns);
  // A file in the repository, `.argocd-source.yaml`, may have chosen the plugin.
  clock.stop();
  return shared.opener.open(resolved, request.with(REQUEST.source, sent), exchange);
}

/** Only the hydrator renders for no cluster, and so without a Kubernetes version. */
function applicationOf(request: Message, call: Call): ApplicationIdentity {
  const field = (number: number): string | undefined => request.text(number) || undefined;
  return {
    project: field(REQUEST.projectName),
    name: field(REQUEST.appName),
    namespace: field(REQUEST.namespace),
    revision: field(REQUEST.revision),
    caller: call.isStreaming ? 'upload' : field(REQUEST.kubeVersion) ? 'argocd' : 'hydrator',
    options: {},
  };
}
