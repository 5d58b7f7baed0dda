// From what is wanted and what was observed to the writes between them. No I/O, and no chance but `draw`.
import type { PurserError } from '../../../lib/errors/error.ts';
import { secretName, secretTitle } from '../names.ts';
import type { Observed } from '../observed.ts';
import type { Goal } from '../options.ts';
import { needsAnonymousPolicy, wantedPolicies } from '../policies.ts';
import { planAuthMethod } from './auth-method.ts';
import { conflict } from './foreign.ts';
import { planPolicy } from './policy.ts';
import { planServers } from './servers.ts';
import type { Finding, Step } from './step.ts';
import { planAnonymous, planComponent } from './tokens.ts';

export interface Plan {
  /** In an order in which the job may be killed after any of them. */
  steps: Step[];
  notices: string[];
  waits: PurserError[];
  conflicts: PurserError[];
}

/** `draw` returns a new SecretID. */
export function plan(goal: Goal, observed: Observed, draw: () => string): Plan {
  const policies = wantedPolicies(goal, observed.datacenter, observed.management.state !== 'given');
  const findings = [
    ...planBootstrap(goal, observed, draw),
    ...policies.flatMap((policy) => planPolicy(policy, observed.policies.get(policy.name))),
    ...planServers(observed),
    ...goal.components.flatMap((component) => planComponent(goal, component, observed, draw)),
    ...(needsAnonymousPolicy(goal) ? planAnonymous(observed.anonymous) : []),
    ...planAuthMethod(goal, observed),
  ];
  return {
    steps: findings.filter((finding) => 'summary' in finding),
    notices: findings.flatMap((finding) => (finding.kind === 'notice' ? finding.message : [])),
    waits: findings.flatMap((finding) => (finding.kind === 'wait' ? finding.failure : [])),
    conflicts: findings.flatMap((finding) => (finding.kind === 'conflict' ? finding.failure : [])),
  };
}

function planBootstrap(goal: Goal, { management }: Observed, draw: () => string): Finding[] {
  const name = secretName(goal, 'bootstrap');
  const title = secretTitle(goal, name);
  if (management.state === 'proposed') {
    const { token, secret } = management;
    return [{ kind: 'confirm-bootstrap', summary: `confirm the token in ${title}`, token, secret }];
  }
  if (management.state !== 'none') return [];

  const { secret } = management;
  if (secret && !secret.isOurs) {
    const next = 'Check -server-address. If the servers are new, save a copy of the Secret and delete it.';
    return [conflict(`Consul does not know the token in ${title}, which Purser did not create`, next)];
  }
  const proposed = secret?.values.token ?? secret?.values.proposed ?? draw();
  const summary = `bootstrap the ACL system, and store its token in ${title}`;
  return [{ kind: 'bootstrap', summary, name, proposed, secret }];
}
