import { temporaryFolderError } from '../../../lib/files/private.ts';
import type { Scratch } from '../../../lib/files/scratch.ts';
import { bareEnvironment, type RunResult, run } from '../../../lib/process/run.ts';
import type { RenderContext } from '../../context.ts';

/** Go's words for a disk that takes no more. */
const DISK_FAULT = /: (no space left on device|disk quota exceeded|file too large|read-only file system)$/m;

export function helmProgram({ settings, env }: RenderContext): string {
  return settings.helm?.program ?? (env.PURSER_HELM || 'helm');
}

/** Helm runs briefly, and by default spends a quarter of that time collecting garbage. */
const LAZY_COLLECTOR = { GOGC: '800', GOMEMLIMIT: '256MiB' };

/** Runs Helm with an empty home, so that it finds no plugin, repository, credential or cluster of Purser's. */
export async function runHelm(args: readonly string[], context: RenderContext, scratch: Scratch): Promise<RunResult> {
  const env = {
    ...bareEnvironment(context.env),
    HOME: scratch.path,
    TMPDIR: scratch.path,
    TZ: 'UTC',
    ...LAZY_COLLECTOR,
  };
  const result = await run(helmProgram(context), args, { env, signal: context.signal });
  // This must not pass for the chart's refusal, from which a stable render draws conclusions.
  const fault = !result.ok && result.stderr.includes(scratch.path) && DISK_FAULT.exec(result.stderr)?.[1];
  if (fault) throw temporaryFolderError(fault);
  return result;
}
