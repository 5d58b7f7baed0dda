// The gateway's answer to GenerateManifest: chooses the renderer, and resolves the references on the way.

import type { Settings } from '../../access/settings/schema.ts';
import type { ApplicationIdentity } from '../../argocd/identity.ts';
import { REQUEST, RESPONSE } from '../../argocd/protocol.ts';
import { noCheckout } from '../../lib/files/repository.ts';
import { memo } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import { sharedController } from '../../lib/time.ts';
import { RenderContext } from '../../render/context.ts';
import type { Pass } from '../../render/pass.ts';
import { render } from '../../render/pipeline.ts';
import { StoreReads } from '../../render/store-reads.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import type { Call } from '../grpc/call.ts';
import { Message } from '../grpc/message.ts';
import type { ReadCache } from './cache.ts';
import { GitFiles } from './git-files.ts';
import { renderWithPlugin } from './handover/plugin.ts';
import { type ManifestCall, StoreClock } from './manifest-call.ts';
import { takeOptions } from './request/options.ts';
import { ManifestFilter, writeResponse } from './response/manifests.ts';
import { resolveManifests } from './response/resolve.ts';
import { SentSources } from './sent-sources.ts';
import { renderWithStandIns, type StandInRender } from './stand-in-render.ts';
import { Unsealer } from './unseal.ts';

const NO_CHECKOUT = noCheckout();

/** What outlives a call. */
export class GatewayState {
  readonly sent = new SentSources();
  readonly filter = new ManifestFilter();
  readonly unsealer = new Unsealer();

  constructor(
    readonly settings: Settings,
    readonly env: Environment,
    readonly cache: ReadCache,
  ) {}
}

export async function generateManifest(
  request: Message,
  forward: ManifestCall['forward'],
  call: Call,
  state: GatewayState,
): Promise<Message> {
  const application = applicationOf(request, call);
  const { project, name, caller } = application;
  Object.assign(call.facts, { project, application: name, caller });
  const written = request.message(REQUEST.source) ?? Message.EMPTY;
  const { source, options } = takeOptions(written);
  const controller = sharedController();
  const context = RenderContext.open(state.settings, { ...application, options }, state.env, controller.signal);
  const clock = new StoreClock(call, controller, context.settings.timeoutSeconds);
  const manifestCall: ManifestCall = { call, request, context, forward, clock };
  const fromPlugin = await renderWithPlugin(source, manifestCall, state);
  if (fromPlugin) return fromPlugin;

  const files = new GitFiles(call, request);
  const { recent, record } = state.cache.forCall(context, request.flag(REQUEST.noCache));
  const reads = new StoreReads(context, NO_CHECKOUT, { readFile: (path) => files.read(path), recent });

  // The pipeline renders again when it generates a value. Stand-ins do not change, so one answer serves.
  const responses = new Map<string, Promise<Message>>();
  const send = (changed: Message): Promise<Message> =>
    memo(responses, changed === written ? '' : changed.toBytes().toString('latin1'), async () => {
      clock.stop();
      const response = await forward(changed === written ? request : request.with(REQUEST.source, changed));
      files.commit = response.text(RESPONSE.revision);
      clock.start();
      return response;
    });

  const renders = new Map<Manifest[], StandInRender>();
  const produce = async (pass: Pass): Promise<Manifest[]> => {
    const rendered = await renderWithStandIns(source, send, state.filter, pass);
    const { manifests, standIns, response } = rendered;
    await resolveManifests(manifests, standIns, response.text(RESPONSE.sourceType) === 'Helm', pass);
    renders.set(manifests, rendered);
    return manifests;
  };
  clock.start();
  const { manifests, notices } = await render({
    source: { type: 'external', produce },
    context,
    repository: NO_CHECKOUT,
    reads,
    origin: async () => ({
      source: written.toBytes(),
      revision: files.commit ?? '',
      isCached: false,
      opened: await record(),
    }),
  });

  // The pipeline may return an earlier render than the last, which can be a trial with values that were never stored.
  const { source: sent, response, selection, standIns } = renders.get(manifests) as StandInRender;
  if (notices.length > 0) call.facts.notices = notices;
  if (sent !== written) state.sent.remember(application, written, sent);
  const resolved = writeResponse(response, selection, standIns);
  clock.stop();
  // The answer may be sealed after all: the repository's `.argocd-source.yaml` can choose the plugin.
  return state.unsealer.unseal(resolved, request.with(REQUEST.source, sent), manifestCall);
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
