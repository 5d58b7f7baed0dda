import { PurserError } from '../../lib/errors/error.ts';
import { listAt, textAt } from '../../lib/yaml/value.ts';
import { reviewerName } from './names.ts';
import type { Reviewer } from './observed.ts';
import type { Goal } from './options.ts';
import { unlessDenied } from './rbac.ts';
import type { Secret, Secrets } from './secrets.ts';

/** Finds a lasting token of the reviewer's account: in the Secret of its name, or in one that the account lists. */
export async function observeReviewer(goal: Goal, secrets: Secrets): Promise<Reviewer> {
  const name = reviewerName(goal);
  const account = await secrets.serviceAccount(name);
  if (!account) {
    const next = 'Create it before this job runs; see docs/consul.md.';
    throw new PurserError('identity', `the auth method needs the ServiceAccount ${secrets.namespace}/${name}`, next);
  }

  const namesake = await secrets.get(name);
  if (namesake?.values.token) return ready(namesake);
  for (const entry of listAt(account, 'secrets')) {
    // A Role that lists Secrets by name cannot know the ones that Kubernetes names at random.
    const listed = await secrets.get(textAt(entry, 'name') ?? name).catch(unlessDenied);
    if (listed?.values.token) return ready(listed);
  }
  return { state: namesake ? 'unfilled' : 'no-secret' };
}

function ready({ values }: Secret): Reviewer {
  return { state: 'ready', jwt: values.token ?? '', caCert: values['ca.crt'] ?? '' };
}
