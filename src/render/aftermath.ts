// What follows a render for the sake of rotation. Each part loads its code only when it has work to do.

import { namesState } from '../access/state/open.ts';
import { PurserError } from '../lib/errors/error.ts';
import { formatJson } from '../lib/yaml/json.ts';
import type { Manifest } from '../syntax/manifests/manifest.ts';
import type { RenderContext } from './context.ts';
import type { Ending, Origin } from './reads/leave.ts';
import type { ReadLog } from './store-reads.ts';

const MAY_BE_WORKLOAD = /^(Deployment|StatefulSet|DaemonSet|Rollout|.*List)$/;

export async function applyRestartPolicy(manifests: readonly Manifest[], context: RenderContext): Promise<void> {
  const mayAsk = (manifest: Manifest): boolean =>
    /purser\/on.?change/i.test(manifest.text ?? formatJson(manifest.root));
  const isForAll = context.options.onChange === 'restart';
  if (manifests.some((manifest) => MAY_BE_WORKLOAD.test(manifest.kind) && (isForAll || mayAsk(manifest)))) {
    await (await import('./restart.ts')).stampWorkloads(manifests, context);
  }
}

export function leavesRecord({ application, settings }: RenderContext): boolean {
  return application.caller === 'argocd' && application.name !== undefined && namesState(settings);
}

/** The manifests are right with or without the record, so a failure to write it is only a notice. */
export async function recordReads(
  context: RenderContext,
  log: ReadLog,
  ending: Ending,
  origin?: () => Promise<Origin>,
): Promise<string[]> {
  const hasRead = log.secrets.length > 0 || log.lookups.length > 0 || ('ledger' in ending && ending.ledger);
  if (!hasRead || !leavesRecord(context)) return [];
  try {
    await (await import('./reads/leave.ts')).leaveRecord(context, log, ending, await origin?.());
    return [];
  } catch (error) {
    if (!(error instanceof PurserError)) throw error;
    return [`no record of reads was left, so purser watch may miss changes until the next render: ${error.message}`];
  }
}
