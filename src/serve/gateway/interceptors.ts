// The calls that the gateway has business with. All others pass through unread.
import { DETAILS, HELM, METHODS, SOURCE, UPLOAD } from '../../argocd/protocol.ts';
import type { Call } from '../grpc/call.ts';
import type { Message } from '../grpc/message.ts';
import { StatusError } from '../grpc/status.ts';
import { type GatewayState, generateManifest } from './generate.ts';
import { isValuesFrom } from './request/values-from.ts';

/** Turns a request into its response, or throws. */
export type Interceptor = (request: Message, call: Call) => Promise<Message>;

export function interceptors(state: GatewayState): Map<string, Interceptor> {
  return new Map<string, Interceptor>([
    [METHODS.generate, (request, call) => generateManifest(request, (changed) => call.forward(changed), call, state)],
    [METHODS.upload, (first, call) => generateFromUpload(first, call, state)],
    [METHODS.details, (query, call) => call.forward(withoutValuesFrom(query))],
    [METHODS.updateRevision, (request, call) => call.forward(state.sent.applyTo(request))],
  ]);
}

function generateFromUpload(first: Message, call: Call, state: GatewayState): Promise<Message> {
  const request = first.message(UPLOAD.request);
  if (!request) throw StatusError.of('InvalidArgument', 'the upload does not start with its request');
  return generateManifest(request, (changed) => call.forward(first.with(UPLOAD.request, changed)), call, state);
}

/**
 * Leaves out the `valueFiles` that are references. GetAppDetails, which lists a chart's parameters in Argo CD's user
 * interface, names no project to read them as, and the repo-server would take them for files.
 */
function withoutValuesFrom(query: Message): Message {
  const source = query.message(DETAILS.source);
  const helm = source?.message(SOURCE.helm);
  const entries = helm?.texts(HELM.valueFiles) ?? [];
  if (!source || !helm || !entries.some(isValuesFrom)) return query;
  const files = entries.filter((entry) => !isValuesFrom(entry));
  return query.with(DETAILS.source, source.with(SOURCE.helm, helm.with(HELM.valueFiles, files)));
}
