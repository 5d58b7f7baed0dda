import type { Scratch } from '../../files/private.ts';
import { bareEnvironment, type RunResult, run } from '../../process/run.ts';
import type { Tenant } from '../../tenancy/tenant.ts';

export function helmProgram({ settings, env }: Tenant): string {
  return settings.helm?.program ?? (env.PURSER_HELM || 'helm');
}

/** Helm runs briefly, and by default spends a quarter of that time collecting garbage. */
const LAZY_COLLECTOR = { GOGC: '800', GOMEMLIMIT: '256MiB' };

/** Runs Helm with an empty home, so that it finds no plugin, repository, credential or cluster of Purser's. */
export function runHelm(args: readonly string[], tenant: Tenant, scratch: Scratch): Promise<RunResult> {
  const env = {
    ...bareEnvironment(tenant.env),
    HOME: scratch.path,
    TMPDIR: scratch.path,
    TZ: 'UTC',
    ...LAZY_COLLECTOR,
  };
  return run(helmProgram(tenant), args, { env, signal: tenant.signal });
}
