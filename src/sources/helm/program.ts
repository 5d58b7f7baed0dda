import type { Scratch } from '../../files/private.ts';
import { bareEnvironment, type RunResult, run } from '../../process/run.ts';
import type { Tenant } from '../../tenancy/tenant.ts';

export function helmProgram({ settings, env }: Tenant): string {
  return settings.helm?.program ?? (env.PURSER_HELM || 'helm');
}

/** Runs Helm with an empty home, so that it finds no plugin, repository, credential or cluster of Purser's. */
export function runHelm(args: readonly string[], tenant: Tenant, scratch: Scratch): Promise<RunResult> {
  const env = { ...bareEnvironment(tenant.env), HOME: scratch.path, TMPDIR: scratch.path, TZ: 'UTC' };
  return run(helmProgram(tenant), args, { env, signal: tenant.signal });
}
