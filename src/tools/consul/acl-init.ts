// Observe, plan, act, until the plan is empty.
import { randomUUID } from 'node:crypto';
import { PurserError } from '../../lib/errors/error.ts';
import { act } from './act.ts';
import type { Means } from './bootstrap.ts';
import { ConsulClient } from './client.ts';
import { observe } from './observe.ts';
import type { Access, Goal } from './options.ts';
import { type Plan, plan } from './plan/plan.ts';
import type { Step } from './plan/step.ts';
import { retry } from './retry.ts';
import { anyWithLeader } from './servers.ts';

const ASSUMES_NEW_SERVERS =
  'the plan assumes that the servers are not bootstrapped yet, which only trying shows. ' +
  'If they are, the run fails: check -k8s-namespace and -resource-prefix, or pass -bootstrap-token-file';

export interface Job extends Means {
  goal: Goal;
  access: Access;
  /** The servers as HOST:PORT. Asked again after each failure, since servers move. */
  discover: () => Promise<string[]>;
  givenToken?: string;
}

/** What a run would do now. Writes nothing, so what only a write can show is assumed, in a notice. */
export function preview(job: Job): Promise<Plan> {
  const attempt = async (): Promise<Plan> => {
    const { plan } = await survey(job, await job.discover());
    const has = (kind: Step['kind']): boolean => plan.steps.some((step) => step.kind === kind);
    const notices = [...plan.notices, ...plan.steps.flatMap(({ notice }) => notice ?? [])];
    if ((has('bootstrap') || has('secret')) && !(await job.secrets.confirmNamespace())) {
      notices.push(
        `the plan assumes that the namespace ${job.goal.namespace} exists, which this account may not check`,
      );
    }
    if (has('bootstrap')) notices.push(ASSUMES_NEW_SERVERS);
    return { ...plan, notices };
  };
  return retry(attempt, job.signal, job.log);
}

/** Resolves, with the number of steps taken, once an observation shows that nothing is left to do. */
export async function converge(job: Job): Promise<number> {
  const { signal, log } = job;
  let taken = 0;
  const attempt = async (): Promise<string[]> => {
    const addresses = await job.discover();
    const done = new Set<string>();
    for (;;) {
      const { plan, consul } = await survey(job, addresses);
      const [first] = plan.steps;
      if (!first && plan.waits.length > 0) throw new AggregateError(plan.waits);
      if (!first) return plan.notices;
      // What follows a bootstrap in a plan is a forecast, made without seeing Consul.
      for (const step of first.kind === 'bootstrap' ? [first] : plan.steps) {
        if (done.has(step.summary)) throw withoutEffect(step.summary);
        await act(step, consul, job);
        done.add(step.summary);
        taken++;
        log.info(`done: ${step.summary}`);
        if (step.notice) log.warn(step.notice);
      }
    }
  };
  for (const notice of await retry(attempt, signal, log)) log.warn(notice);
  return taken;
}

async function survey(job: Job, addresses: string[]): Promise<{ plan: Plan; consul: ConsulClient }> {
  const { goal, access, secrets, givenToken, signal } = job;
  const consul = await anyWithLeader(addresses.map((address) => new ConsulClient(address, access, signal)));
  const observed = await observe(goal, { consul, addresses, secrets, givenToken });
  const planned = plan(goal, observed, randomUUID);
  if (planned.conflicts.length > 0) throw new AggregateError(planned.conflicts);
  const { management } = observed;
  return { plan: planned, consul: 'token' in management ? consul.as(management.token) : consul };
}

function withoutEffect(summary: string): PurserError {
  const next = 'Check that ACL replication works, and that no job with other flags runs at the same time.';
  return new PurserError('unavailable', `the step "${summary}" has not taken effect`, next);
}
