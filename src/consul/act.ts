import { bootstrap, type Means, withToken } from './bootstrap.ts';
import type { ConsulClient } from './client.ts';
import type { Step } from './plan/step.ts';

/** Takes one step. After a failure the write may or may not have happened; only a new observation tells. */
export async function act(step: Step, consul: ConsulClient, means: Means): Promise<void> {
  const { secrets } = means;
  if (step.kind === 'bootstrap') await bootstrap(step, consul, means);
  else if (step.kind === 'confirm-bootstrap') await secrets.update(step.secret, withToken(step.secret, step.token));
  else if (step.kind === 'secret') await secrets.create(step.secret);
  else await consul.at(step.address ?? consul.address).send(step.method, step.path, step.body);
}
