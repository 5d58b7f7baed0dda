// Sends a source to the repo-server, with public values and stand-ins in place of its references.

import { concernsAllObjects } from '../../argocd/options.ts';
import type { Pass } from '../../render/pass.ts';
import { isChildApplication } from '../../syntax/manifests/exempt.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import type { Message } from '../grpc/message.ts';
import { codeOf, StatusError } from '../grpc/status.ts';
import { Inputs } from './request/inputs.ts';
import { rewriteSource } from './request/source.ts';
import { variablesOf } from './request/variables.ts';
import type { ManifestFilter, Selection } from './response/manifests.ts';
import { childReferences } from './response/resolve.ts';
import { StandIns } from './stand-ins.ts';

export interface StandInRender {
  /** As it was sent. */
  source: Message;
  standIns: StandIns;
  /** Whether anything but one stand-in for each reference was sent. */
  carriesData: boolean;
  response: Message;
  selection: Selection;
  manifests: Manifest[];
}

/**
 * Has the repo-server render `written`. A child Application's references are for its own project to read, and only
 * a render with nothing but stand-ins shows which those are.
 */
export async function renderWithStandIns(
  written: Message,
  send: (source: Message) => Promise<Message>,
  filter: ManifestFilter,
  pass: Pass,
): Promise<StandInRender> {
  const { application, options } = pass.context;
  const render = async (isLeftUnread: (reference: string) => boolean): Promise<StandInRender> => {
    const standIns = new StandIns();
    const inputs = new Inputs(pass, standIns, variablesOf(application, written), isLeftUnread);
    const source = await rewriteSource(written, inputs);
    const response = await send(source).catch((error) => {
      // A value that could not be read is the likelier cause of the failure.
      if (isRenderFailure(error)) standIns.throwReadFailures();
      throw error;
    });
    const selection = await filter.select(response, concernsAllObjects(options));
    return { source, standIns, carriesData: inputs.carriesData, response, selection, manifests: [...selection.keys()] };
  };

  const first = await render(() => false);
  if (
    !first.carriesData ||
    !first.manifests.some(({ root }) => isChildApplication(root)) ||
    application.caller === 'upload'
  )
    return first;

  // Jsonnet that refuses stand-ins leaves no way to tell, and then keeps the values.
  const probe = await render(() => true).catch((error) => (isRenderFailure(error) ? undefined : Promise.reject(error)));
  const forChildren = probe ? childReferences(probe.manifests, probe.standIns) : new Set();
  return forChildren.size > 0 ? render((reference) => forChildren.has(reference)) : first;
}

/** Whether the repo-server failed on the source, and not for want of time or a connection. */
export function isRenderFailure(error: unknown): error is StatusError {
  return error instanceof StatusError && ['Unknown', 'FailedPrecondition'].includes(codeOf(error.trailers));
}
