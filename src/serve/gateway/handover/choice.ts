// Which sources go to the plugin.

import { DETAILS, DETAILS_RESPONSE, METHODS, REQUEST, SOURCE } from '../../../argocd/protocol.ts';
import { BLOCKS, chooseRenderer } from '../../../argocd/renderer.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { Message } from '../../grpc/message.ts';
import { GitFiles, isInGit } from '../git-files.ts';
import type { ManifestCall } from '../manifest-call.ts';

/** Whether `source` is a chart that is to be stable, by its own wish or by its project's default. */
export async function isForPlugin(source: Message, exchange: ManifestCall): Promise<boolean> {
  const { context, request } = exchange;
  const rendersNothing =
    request.flag(REQUEST.hasMultipleSources) && !source.text(SOURCE.path) && !source.text(SOURCE.chart);
  if (rendersNothing) return false;
  if (context.options.stable && (await isChart(source, exchange))) return true;

  const { stable, fresh, resolve } = context.application.options;
  const unmet = (stable && 'stable') || (fresh && 'fresh') || (resolve === 'before' && 'resolve');
  if (!unmet) return false;
  throw new PurserError(
    'input',
    `purser.${unmet} asks for something that only the plugin does`,
    'Remove the parameter, or set purser.stable to "true" in a Helm source: see docs/gateway.md.',
  );
}

async function isChart(source: Message, { call, request }: ManifestCall): Promise<boolean> {
  const blocks = BLOCKS.filter((name) => source.all(SOURCE[name]).length > 0);
  const renderer = chooseRenderer(blocks, undefined);
  if (renderer) return renderer === 'helm';
  // Uploaded files are in no repository that could be asked.
  if (call.isStreaming) return false;
  if (isInGit(source) && !(await new GitFiles(call, request).read('Chart.yaml'))) return false;

  // A kustomization or a plugin's discovery rule may still claim the folder, and only the repo-server knows.
  const revision = request.text(REQUEST.revision) || source.text(SOURCE.targetRevision);
  const query = Message.EMPTY.with(DETAILS.repo, request.all(REQUEST.repo))
    .with(DETAILS.source, source.with(SOURCE.targetRevision, revision))
    .with(DETAILS.repos, request.all(REQUEST.repos))
    .with(DETAILS.kustomizeOptions, request.all(REQUEST.kustomizeOptions))
    .with(DETAILS.appName, request.text(REQUEST.appName))
    .with(DETAILS.noCache, request.flag(REQUEST.noCache))
    .with(DETAILS.enabledSourceTypes, request.all(REQUEST.enabledSourceTypes));
  return (await call.ask(METHODS.details, query)).text(DETAILS_RESPONSE.type) === 'Helm';
}
