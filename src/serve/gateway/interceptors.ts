// The calls that the gateway has business with. All others pass through unread.
import type { Settings } from '../../access/settings/schema.ts';
import { DETAILS, HELM, METHODS, SOURCE, UPDATE_REVISION, UPLOAD } from '../../argocd/protocol.ts';
import type { Environment } from '../../lib/process/run.ts';
import type { Call } from '../grpc/call.ts';
import type { Message } from '../grpc/message.ts';
import { Status } from '../grpc/status.ts';
import { ReadCache } from './cache.ts';
import { generate, type Shared } from './generate.ts';
import { Opener } from './handover/opener.ts';
import { Records } from './records.ts';
import { isValuesFrom } from './request/values-from.ts';
import { ManifestFilter } from './response/manifests.ts';
import { SentSources } from './sent-sources.ts';
import type { Metrics } from './telemetry.ts';

/** Turns a request into its response, or throws. */
export type Interceptor = (request: Message, call: Call) => Promise<Message>;

export function interceptors(settings: Settings, env: Environment, metrics: Metrics): Map<string, Interceptor> {
  const shared: Shared = {
    settings,
    env,
    cache: new ReadCache(metrics),
    records: new Records(settings, env),
    sent: new SentSources(),
    opener: new Opener(),
    filter: new ManifestFilter(),
  };
  return new Map<string, Interceptor>([
    [METHODS.generate, (request, call) => generate(request, (changed) => call.forward(changed), call, shared)],
    [METHODS.upload, (first, call) => generateFromUpload(first, call, shared)],
    [METHODS.details, (query, call) => call.forward(withoutValuesFrom(query))],
    [METHODS.updateRevision, (request, call) => call.forward(withSentSource(request, shared.sent))],
  ]);
}

function generateFromUpload(first: Message, call: Call, shared: Shared): Promise<Message> {
  const request = first.message(UPLOAD.request);
  if (!request) throw Status.of('InvalidArgument', 'the upload does not start with its request');
  return generate(request, (changed) => call.forward(first.with(UPLOAD.request, changed)), call, shared);
}

/** The parameter view names no project, so nothing can be read for it, and the repo-server knows only files. */
function withoutValuesFrom(query: Message): Message {
  const source = query.message(DETAILS.source);
  const helm = source?.message(SOURCE.helm);
  const entries = helm?.texts(HELM.valueFiles) ?? [];
  if (!source || !helm || !entries.some(isValuesFrom)) return query;
  const files = entries.filter((entry) => !isValuesFrom(entry));
  return query.with(DETAILS.source, source.with(SOURCE.helm, helm.with(HELM.valueFiles, files)));
}

function withSentSource(request: Message, sent: SentSources): Message {
  const source = request.message(UPDATE_REVISION.source);
  const application = {
    name: request.text(UPDATE_REVISION.appName),
    namespace: request.text(UPDATE_REVISION.namespace),
    isHydrator: request.text(UPDATE_REVISION.kubeVersion) === '',
  };
  const changed = source && sent.recall(application, source);
  return changed ? request.with(UPDATE_REVISION.source, changed) : request;
}
