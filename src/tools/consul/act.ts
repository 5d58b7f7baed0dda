import { PurserError } from '../../lib/errors/error.ts';
import { bootstrap, type Means, withToken } from './bootstrap.ts';
import { type ConsulClient, Refusal } from './client.ts';
import type { Step } from './plan/step.ts';

/** Takes one step. After a failure the write may or may not have happened; only a new observation tells. */
export async function act(step: Step, consul: ConsulClient, means: Means): Promise<void> {
  const { secrets } = means;
  if (step.kind === 'bootstrap') await bootstrap(step, consul, means);
  else if (step.kind === 'confirm-bootstrap') await secrets.update(step.secret, withToken(step.secret, step.token));
  else if (step.kind === 'secret') await secrets.create(step.secret);
  else
    await consul
      .at(step.address ?? consul.address)
      .send(step.method, step.path, step.body)
      .catch(blameSelector);
}

/** Only Consul can check a selector, and it answers a fault of syntax with its parser's state. */
function blameSelector(error: unknown): never {
  const words = error instanceof Refusal ? /Selector is invalid: (.*)/i.exec(error.message)?.[1] : undefined;
  if (words === undefined) throw error;
  const offset = /\d+:\d+ \((\d+)\)/.exec(words)?.[1];
  const reason = offset ? `it cannot be read at character ${Number(offset) + 1}` : words;
  const next = 'Write it like serviceaccount.namespace=="my-shop" and serviceaccount.name!="default", with the quotes.';
  throw new PurserError('input', `Consul refuses -acl-binding-rule-selector: ${reason}`, next);
}
